package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	kt "keel/cmd/keel/keeltest"
)

// page is one Markdown file, by its path in the repository.
type page struct {
	path, text            string
	blocks                []block
	spans, links, anchors []string
}

// block is fenced code. Its fence may name a file after the language.
type block struct{ language, file, text string }

// command is one line of a block of shell.
type command struct{ line, comment string }

func pages(t *testing.T) (all []page) {
	t.Helper()
	for _, pattern := range []string{"README.md", "examples/README.md", "docs/*.md", "docs/*/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(kt.Root(), pattern))
		if len(paths) == 0 {
			t.Fatal("there is no ", pattern)
		}
		for _, path := range paths {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, parse(strings.TrimPrefix(path, kt.Root()+"/"), source))
		}
	}
	return all
}

func parse(path string, source []byte) page {
	p := page{path: path, text: string(source)}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // The visitor gives no error.
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.FencedCodeBlock:
			b := block{text: string(n.Lines().Value(source))}
			if n.Info != nil {
				b.language, b.file, _ = strings.Cut(string(n.Info.Value(source)), " ")
			}
			p.blocks = append(p.blocks, b)
		case *ast.CodeBlock:
			p.blocks = append(p.blocks, block{text: string(n.Lines().Value(source))})
		case *ast.CodeSpan:
			p.spans = append(p.spans, words(n, source))
		case *ast.Link:
			p.links = append(p.links, string(n.Destination))
		case *ast.Image:
			p.links = append(p.links, string(n.Destination))
		case *ast.Heading:
			p.anchors = append(p.anchors, anchor(words(n, source)))
		}
		return ast.WalkContinue, nil
	})
	return p
}

func words(node ast.Node, source []byte) string {
	if leaf, ok := node.(*ast.Text); ok {
		return strings.ReplaceAll(string(leaf.Value(source)), "\n", " ")
	}
	var all strings.Builder
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		all.WriteString(words(child, source))
	}
	return all.String()
}

// anchor names a heading as GitHub does.
func anchor(heading string) string {
	return strings.ReplaceAll(regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func (b block) commands() (all []command) {
	if b.language != "sh" {
		return nil
	}
	for line := range strings.Lines(b.text) {
		if line, comment, _ := strings.Cut(" "+line, " # "); strings.TrimSpace(line) != "" {
			all = append(all, command{strings.TrimSpace(line), comment})
		}
	}
	return all
}

func (p page) commands() (all []command) {
	for _, b := range p.blocks {
		all = append(all, b.commands()...)
	}
	return all
}

// exit is the code that the comment promises, as in "exit 2".
func (c command) exit() int {
	if match := regexp.MustCompile(`\bexit (\d)`).FindStringSubmatch(c.comment); match != nil {
		code, _ := strconv.Atoi(match[1])
		return code
	}
	return 0
}

func TestLinksResolve(t *testing.T) {
	t.Parallel()
	all, anchors, linked := pages(t), map[string]bool{}, map[string]bool{"README.md": true, "examples/README.md": true}
	for _, p := range all {
		for _, name := range p.anchors {
			anchors[p.path+"#"+name] = true
		}
	}
	for _, p := range all {
		for _, link := range p.links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			file, name, _ := strings.Cut(link, "#")
			path := p.path
			if file != "" {
				path = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(filepath.Join(kt.Root(), path)); err != nil || name != "" && !anchors[fmt.Sprint(path, "#", name)] {
				t.Errorf("%s: %s leads nowhere", p.path, link)
			}
			linked[path] = linked[path] || p.path == "README.md"
		}
	}
	for _, p := range all {
		if !linked[p.path] {
			t.Errorf("the README does not list %s", p.path)
		}
	}
}
