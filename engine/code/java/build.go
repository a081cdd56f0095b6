package java

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// scanBuildFile notes the modules, classes and files that a pom.xml or a Gradle script names.
func scanBuildFile(file string, src []byte) source.Facts {
	s := scanner{src: src, facts: source.Facts{Declares: []string{declBuild}}}
	if strings.HasSuffix(file, ".xml") {
		s.artifacts()
	} else {
		s.projects()
	}
	for line := range bytes.Lines(src) {
		// Tests do not run the main class, and a report's filters load nothing.
		if lower := bytes.ToLower(line); !slices.ContainsFunc([]string{"class", "clude", "import ", "<annotation"}, func(word string) bool {
			return bytes.Contains(lower, []byte(word))
		}) {
			s.dottedNames(line)
		}
		for token := range bytes.FieldsFuncSeq(line, isSeparator) {
			s.fileName(token)
		}
	}
	return s.facts
}

// artifacts reads a pom's artifactIds: its own is the first outside <parent>.
// One that is only managed is no dependency, unless it is an imported table of versions.
func (s *scanner) artifacts() {
	inParent, managed, named := false, false, false
	var latest []byte
	for element := range bytes.SplitSeq(s.src, []byte("<")) {
		tag, text, _ := bytes.Cut(element, []byte(">"))
		switch text = bytes.TrimSpace(text); string(tag) {
		case "parent", "/parent":
			inParent = tag[0] != '/'
		case "dependencyManagement", "/dependencyManagement":
			managed = tag[0] != '/'
		case "scope":
			if string(text) == "import" {
				s.add(refRequirement, latest)
			}
		case "artifactId":
			if latest = text; !named && !inParent {
				named = true
				s.add(refArtifact, text)
			}
			if !managed {
				s.add(refRequirement, text)
			}
		}
	}
}

// projects reads project(":a:b") and projects.a.b. What it cannot read stands for any module.
func (s *scanner) projects() {
	for rest := s.src; len(rest) > 0; {
		_, rest, _ = bytes.Cut(rest, []byte("project"))
		if text, isCall := source.Arguments(rest, 0); isCall {
			name := bytes.Trim(text[bytes.LastIndexByte(text, ':')+1:], `"' `)
			s.add(refProject, name)
		} else if bytes.HasPrefix(rest, []byte("s.")) {
			s.add(refProject, rest[2:wordEnd(rest, 2)])
		}
	}
}

// location is where a file lies in a build.
type location struct {
	// module is the folder of the Maven module or Gradle project.
	module string
	// forTests says that the file lies in a source set of tests or of their fixtures.
	forTests bool
	// standard says that the file lies beneath src/SET/.
	standard bool
	// resource says that the file is copied, not compiled.
	resource bool
}

func locate(t source.Tree, file string) location {
	for start, end := 0, 0; end >= 0; start += end + 1 {
		end = strings.IndexByte(file[start:], '/')
		if end != len("src") || file[start:start+end] != "src" {
			continue
		}
		set, rest, _ := strings.Cut(file[start+end+1:], "/")
		switch kind, _, _ := strings.Cut(rest, "/"); kind {
		case "java", "kotlin", "groovy", "scala", "resources", "webapp":
			return location{
				module: source.Dir(file[:start]), forTests: set != "main" && !strings.HasSuffix(set, "Main"),
				standard: true, resource: kind == "resources",
			}
		}
	}
	dir := source.Dir(file)
	return location{module: nearestModule(t, dir), forTests: strings.Contains(strings.ToLower(dir), "test")}
}

func nearestModule(t source.Tree, dir string) string {
	for ; dir != "."; dir = source.Dir(dir) {
		if len(modules(t).files[dir]) > 0 {
			break
		}
	}
	return dir
}

// moduleTable says which modules the repository has, and which each one needs.
type moduleTable struct {
	files map[string][]string
	needs map[string][]string
	// needsAll holds the modules whose needs could not be read.
	needsAll map[string]bool
}

func modules(t source.Tree) *moduleTable {
	return source.Memo(t, "java modules", func(t source.Tree) *moduleTable {
		m := &moduleTable{files: map[string][]string{}, needs: map[string][]string{}, needsAll: map[string]bool{}}
		named := map[string][]string{}
		for _, file := range t.Declaring(declBuild) {
			dir := source.Dir(file)
			m.files[dir] = append(m.files[dir], file)
			for _, name := range append(texts(t.Facts(file), refArtifact), plain(path.Base(dir))) {
				named[name] = append(named[name], dir)
			}
		}
		for dir, files := range m.files {
			for _, file := range files {
				m.read(dir, file, t.Facts(file), named)
			}
		}
		return m
	})
}

// plain makes "shop-core" and "shopCore" one name.
func plain(name string) string {
	return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(name))
}

func (m *moduleTable) read(dir, file string, facts source.Facts, named map[string][]string) {
	if strings.HasPrefix(path.Base(file), "settings.") {
		return
	}
	// A script that other scripts apply may add its dependencies to any project.
	if base := path.Base(file); base != "pom.xml" && !strings.HasPrefix(base, "build.") && !strings.HasPrefix(base, path.Base(dir)+".") {
		dir = "."
	}
	for _, ref := range facts.Refs {
		switch ref.Kind {
		case refRequirement:
			m.needs[dir] = append(m.needs[dir], named[ref.Text]...)
			m.needsAll[dir] = m.needsAll[dir] || strings.HasPrefix(ref.Text, "${project.") || strings.Contains(ref.Text, "-${")
		case refProject:
			found := named[plain(ref.Text)]
			m.needs[dir] = append(m.needs[dir], found...)
			m.needsAll[dir] = m.needsAll[dir] || len(found) == 0
		}
	}
}

// scope is a set of modules. The nil scope holds all.
type scope map[string]bool

func (s scope) holds(module string) bool { return s == nil || s[module] }

// classPath gives the modules that a module's tests can see, with the parents whose settings it inherits.
func classPath(t source.Tree, module string) scope {
	return source.Memo(t, "java class path "+module, func(t source.Tree) scope {
		m, found := modules(t), scope{}
		if len(m.files[module]) == 0 {
			return nil
		}
		for open := []string{module}; len(open) > 0; open = open[1:] {
			if dir := open[0]; m.needsAll[dir] {
				return nil
			} else if !found[dir] {
				found[dir] = true
				open = append(append(open, m.needs[dir]...), source.Dir(dir))
				if slices.ContainsFunc(m.files[dir], func(file string) bool { return !strings.HasSuffix(file, "pom.xml") }) {
					open = append(open, m.beneath(path.Join(dir, "buildSrc"), path.Join(dir, "build-logic"))...)
				}
			}
		}
		return found
	})
}

func (m *moduleTable) beneath(dirs ...string) []string {
	var found []string
	for module := range m.files {
		if slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(module+"/", dir+"/") }) {
			found = append(found, module)
		}
	}
	return found
}

// anyClassPath gives the modules that may share a class path with a module: its own, and those of its users.
func anyClassPath(t source.Tree, module string) scope {
	return source.Memo(t, "java any class path "+module, func(t source.Tree) scope {
		found := maps.Clone(classPath(t, module))
		for user := range modules(t).files {
			if found == nil {
				break
			}
			if theirs := classPath(t, user); theirs == nil {
				return nil
			} else if theirs[module] {
				maps.Copy(found, theirs)
			}
		}
		return found
	})
}
