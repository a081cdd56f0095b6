package golang

import (
	"bytes"
	"go/ast"
	"go/build/constraint"
	"go/parser"
	"go/token"
	"strconv"
	"strings"

	"keel/engine/code/source"
)

// header reads the constraints, the package clause and the imports, and gives the place after them.
// Of a file with a syntax error it keeps what the parser could make out.
func (s *scanner) header() int {
	file, _ := parser.ParseFile(token.NewFileSet(), "", s.src, parser.ImportsOnly|parser.SkipObjectResolution)
	if file == nil || !file.Package.IsValid() {
		return 0
	}
	if ignored(s.src[:file.Package-file.FileStart]) {
		s.facts.Declares = append(s.facts.Declares, declIgnored)
	}
	if file.Name.Name == "main" {
		s.facts.Flags |= isMain
		s.facts.Declares = append(s.facts.Declares, declProgram)
	}
	end := file.Package
	for _, spec := range file.Imports {
		s.addImport(spec)
		end = spec.End()
	}
	return min(int(end-file.FileStart), len(s.src))
}

func ignored(header []byte) bool {
	for line := range bytes.Lines(header) {
		if bytes.Contains(line, []byte("/*")) { // The line may be commented out, and taking the file in is safe.
			return false
		}
		if bytes.HasPrefix(line, []byte("//go:build")) {
			expr, err := constraint.Parse(strings.TrimSpace(string(line)))
			return err == nil && needsIgnore(expr)
		}
	}
	return false
}

func needsIgnore(expr constraint.Expr) bool {
	switch e := expr.(type) {
	case *constraint.TagExpr:
		return e.Tag == "ignore"
	case *constraint.AndExpr:
		return needsIgnore(e.X) || needsIgnore(e.Y)
	}
	return false
}

func (s *scanner) addImport(spec *ast.ImportSpec) {
	imported, err := strconv.Unquote(spec.Path.Value)
	if err != nil || imported == "" {
		return
	}
	switch {
	case imported == "C":
		s.facts.Flags |= usesC
		return
	case imported == "testing":
		s.facts.Flags |= helpsTests
	case imported == "os/exec", strings.HasSuffix(imported, "/execabs"):
		s.facts.Flags |= spawns
	case imported == "plugin", strings.HasSuffix(imported, "/testscript"), strings.HasSuffix(imported, "/gexec"),
		strings.HasSuffix(imported, "/icmd"):
		s.facts.Flags |= spawns | runsOthers
	case imported == "go/build", imported == "go/importer", strings.HasSuffix(imported, "/go/packages"),
		strings.HasSuffix(imported, "/go/loader"):
		s.facts.Flags |= loadsPackages
	}
	ref, name := source.Ref{Kind: refImport, Text: imported}, likelyName(imported)
	if spec.Name != nil {
		name = spec.Name.Name
	}
	if name == "." {
		ref.Names = []string{"*"}
	}
	s.facts.Refs = append(s.facts.Refs, ref)
	s.packages = append(s.packages, name)
}

// likelyName guesses a package's name from its path. A wrong guess only hides symbols from display.
func likelyName(imported string) string {
	dir, name := splitLast(imported)
	if len(name) > 1 && name[0] == 'v' && strings.Trim(name[1:], "0123456789") == "" && dir != "" {
		_, name = splitLast(dir)
	}
	name, _, _ = strings.Cut(name, ".")
	return strings.TrimSuffix(strings.TrimPrefix(name, "go-"), "-go")
}

func splitLast(imported string) (dir, name string) {
	slash := strings.LastIndexByte(imported, '/')
	return imported[:max(slash, 0)], imported[slash+1:]
}
