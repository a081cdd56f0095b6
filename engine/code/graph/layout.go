package graph

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// manifests lists the files that make their folder a project.
func manifests() []string {
	return []string{"package.json", "pyproject.toml", "setup.py", "go.mod", "pom.xml", "build.gradle", "build.gradle.kts"}
}

func isManifest(base string) bool { return slices.Contains(manifests(), base) }

func isProject(dir string, has func(path string) bool) bool {
	return dir == "." || slices.ContainsFunc(manifests(), func(name string) bool { return has(join(dir, name)) })
}

// project is the nearest folder above a file that has a manifest, or else the root.
func (t *tree) project(file string) string {
	dir := source.Dir(file)
	return source.Memo(t, "project "+dir, func(t source.Tree) string {
		if isProject(dir, t.Has) {
			return dir
		}
		return t.(*tree).project(dir)
	})
}

func (g *Graph) project(file string) string {
	for dir := range source.Ancestors(file) {
		if isProject(dir, g.Has) {
			return dir
		}
	}
	return "."
}

// isScript says whether a file that no language claims is a program, which may run anything in its project.
func isScript(file string) bool {
	base := baseName(file)
	switch path.Ext(base) {
	case ".sh", ".bash", ".zsh", ".bat", ".cmd", ".ps1", ".mk":
		return true
	case "":
		folder := baseName(source.Dir(file))
		return folder == "bin" || folder == "scripts" || base == "Makefile" || base == "makefile" || base == "justfile"
	}
	return false
}

// amongTests says whether a file lies in a folder of tests or their material.
func amongTests(file string) bool {
	return source.InTestFolder(file) || source.InFixtureFolder(file)
}

func isProse(extension string) bool {
	return slices.Contains([]string{".md", ".markdown", ".mdx", ".rst", ".adoc"}, extension)
}

// isInert says whether a file is for people or for tools other than test runners,
// so that it affects only the tests that name it.
func isInert(file string) bool {
	if amongTests(file) {
		return false
	}
	base := strings.ToLower(baseName(file))
	extension := path.Ext(base)
	prose := isProse(extension)
	switch strings.TrimSuffix(base, extension) {
	case "readme", "changelog", "changes", "license", "licence", "copying", "notice", "authors", "contributing", "codeowners":
		if prose || extension == "" || extension == ".txt" {
			return true
		}
	}
	switch base {
	case ".gitignore", ".editorconfig", ".mailmap", ".git-blame-ignore-revs", "keel.policy.json", "keel.workspace.json", ".keel-decisions.jsonl":
		return true
	}
	top, _, nested := strings.Cut(file, "/")
	switch top {
	case ".github", ".gitlab", ".circleci", ".vscode", ".idea", ".changeset", ".devcontainer", ".keel", ".claude":
		return true
	}
	picture := slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"}, extension)
	return prose && !nested || (prose || picture) && source.InFolder(file, "docs", "doc", "documentation")
}

// canInclude says whether a data file is of a format in which one file can include another, as templates and schemas do.
func canInclude(file string) bool {
	switch path.Ext(file) {
	case ".html", ".htm", ".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".gohtml", ".hbs", ".ejs", ".pug", ".njk", ".mustache", ".liquid",
		".ftl", ".vm", ".jsp", ".graphql", ".gql", ".proto", ".glsl", ".wgsl", ".xml", ".xsd", ".xsl", ".yaml", ".yml", ".sql", ".conf":
		return true
	}
	return false
}
