package graph

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"keel/engine/code/golang"
	"keel/engine/code/java"
	"keel/engine/code/javascript"
	"keel/engine/code/python"
	"keel/engine/code/source"
	"keel/engine/code/wire"
)

// files is a repository in memory. Content that starts with "->" is a symbolic link.
type files map[string]string

func (f files) read(path string, _ Type, buf []byte) ([]byte, error) {
	content, ok := f[path]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return append(buf, strings.TrimPrefix(content, "->")...), nil
}

func (f files) update(g *Graph, paths ...string) *Graph {
	var edits []Edit
	for _, path := range paths {
		edit := Edit{Path: path}
		if content, ok := f[path]; strings.HasPrefix(content, "->") {
			edit.Type = Symlink
		} else if ok {
			edit.Type = Regular
		}
		edits = append(edits, edit)
	}
	return g.Update(edits, f.read)
}

func (f files) build(languages ...source.Language) *Graph {
	return f.update(New(languages), slices.Collect(maps.Keys(f))...)
}

// describe lists every edge that a file leads to, by name.
func (g *Graph) describe() []string {
	var lines []string
	seen := map[id]bool{}
	var open []id
	for _, path := range g.Files() {
		open = append(open, g.files.ids[path])
	}
	for ; len(open) > 0; open = open[1:] {
		if n := g.nodes[open[0]]; !seen[open[0]] {
			seen[open[0]] = true
			lines = append(lines, fmt.Sprintf("%q is %d", n.name, n.role))
			for _, e := range n.edges {
				lines = append(lines, fmt.Sprintf("%q -%d%t-> %q", n.name, e.kind(), e.typeOnly(), g.nodes[e.node()].name))
				open = append(open, e.node())
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// versions gives the contents that each path may have, chosen so that each changes what others mean.
func versions() map[string][]string {
	script := []string{
		"", "import './b'", "import '@/b'; import 'lib'", "require(`./b/${x}`)", "import('lib/x')", "import '../link/b'",
		"import fs from 'fs'; fs.readFileSync('data/x.json'); f('x.json', 'b/')", "test('a', f); import '../lib/dist/index.js'", "import(x)",
	}
	module := []string{"", "import pkg.a", "from . import b", "from pkg import *", "open('data/x.json')"}
	return map[string][]string{
		"src/a.ts": script, "src/a.test.ts": script, "test/c.js": script, "src/b.ts": script, "src/b.js": {"", "->b.ts", "->b.js"},
		"src/b/index.ts": script, "lib/src/index.ts": script, "lib/x.js": script, "link": {"->src", "->lib", "->link", "->."},
		"src/data/x.json": {"1", "2"}, "data/x.json": {"1"}, "src/__mocks__/lib.js": {""},
		"package.json":     {"{}", `{"scripts": {"test": "node --test -r ./src/b.js"}}`, `{"jest": {"moduleNameMapper": {"^@/(.*)": "<rootDir>/lib/$1"}}}`},
		"lib/package.json": {`{"name": "lib", "main": "dist/index.js"}`, `{"name": "other"}`, `{"name": "lib", "exports": {"./*": "./*.js"}}`},
		"tsconfig.json":    {`{"extends": "./base.json"}`, `{"compilerOptions": {"baseUrl": "."}}`},
		"base.json":        {`{"compilerOptions": {"paths": {"@/*": ["src/*"]}}}`, "{}"},
		"vitest.config.ts": {"export default {alias: {lib: './src/b'}}", "export default {setupFiles: './src/a'}"},

		"pkg/__init__.py": module, "pkg/a.py": module, "pkg/b.py": module, "tests/test_a.py": module, "conftest.py": module,
		"go.mod": {"module m", "module n"}, "p/p.go": {"package p", `package p; import "m/q"`}, "q/q.go": {"package q"}, "p/p_test.go": {"package p"},
		"j/A.java": {"package j; class A { B b; }", "package k; class A {}"}, "j/B.java": {"package j; class B {}", "package j; class C {}"},
	}
}

func TestUpdateAgreesWithBuildingAfresh(t *testing.T) {
	languages := []source.Language{javascript.New(), python.Language{}, golang.Language{}, java.Language{}}
	choices := versions()
	paths := slices.Sorted(maps.Keys(choices))
	rapid.Check(t, func(t *rapid.T) {
		f := files{}
		for _, path := range paths {
			if rapid.Bool().Draw(t, "has "+path) {
				f[path] = rapid.SampledFrom(choices[path]).Draw(t, path)
			}
		}
		g := f.build(languages...)
		for range 12 {
			edited := rapid.SliceOfNDistinct(rapid.SampledFrom(paths), 1, 3, rapid.ID).Draw(t, "edited")
			for _, path := range edited {
				if delete(f, path); rapid.IntRange(0, 2).Draw(t, "kept") > 0 {
					f[path] = rapid.SampledFrom(choices[path]).Draw(t, path)
				}
			}
			old, before := g, g.describe()
			g = f.update(g, edited...)
			if rapid.Bool().Draw(t, "cached") {
				var w wire.Writer
				g.Encode(&w)
				g = Decode(&wire.Reader{Rest: string(w.Bytes)}, languages)
			}
			if got, want := g.describe(), f.build(languages...).describe(); !slices.Equal(got, want) {
				t.Fatalf("stale: %q\nmissing: %q", without(got, want), without(want, got))
			}
			if !slices.Equal(old.describe(), before) {
				t.Fatal("the update changed the graph that it started from")
			}
		}
	})
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(others, s) })
}

type counting struct {
	source.Language
	scans, links atomic.Int32
}

func (c *counting) Scan(path string, src []byte) source.Facts {
	c.scans.Add(1)
	return c.Language.Scan(path, src)
}

func (c *counting) Link(t source.Tree, path string, facts source.Facts) source.Links {
	c.links.Add(1)
	return c.Language.Link(t, path, facts)
}

func TestAnEditCostsOnlyWhatItTouches(t *testing.T) {
	f := files{"package.json": "{}", "tsconfig.json": "{}"}
	for i := range 200 {
		f[fmt.Sprintf("src/m%d.ts", i)] = fmt.Sprintf("import './m%d'; import 'react'", i+1)
	}
	language := &counting{Language: javascript.New()}
	g := f.build(language)
	for _, step := range []struct {
		name         string
		set          files
		remove       string
		scans, links int32
	}{
		{name: "the same content", set: files{"src/m1.ts": f["src/m1.ts"]}},
		{name: "the same imports", set: files{"src/m1.ts": f["src/m1.ts"] + "; f()"}, scans: 1},
		{name: "a new file at the root", set: files{"new.ts": ""}, scans: 1, links: 1},
		{name: "a file that one import waits for", set: files{"src/m200.ts": ""}, scans: 1, links: 2},
		{name: "a rename", set: files{"src/other/m.ts": f["src/m9.ts"]}, remove: "src/m9.ts", scans: 1, links: 2},
	} {
		language.scans.Store(0)
		language.links.Store(0)
		maps.Copy(f, step.set)
		delete(f, step.remove)
		g = f.update(g, append(slices.Collect(maps.Keys(step.set)), step.remove)...)
		if scans, links := language.scans.Load(), language.links.Load(); scans != step.scans || links != step.links {
			t.Errorf("%s: %d scans and %d links, want %d and %d", step.name, scans, links, step.scans, step.links)
		}
	}
}

func TestMatchingAgreesWithMatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		paths := distinct(rapid.SliceOfN(rapid.StringMatching(`[ab]{1,2}(/[ab]{1,2}){0,3}`), 60, 60).Draw(t, "paths"))
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "/", "*", "**", "**/"}), 1, 4), 30, 30).Draw(t, "patterns") {
			pattern := strings.Join(parts, "")
			want := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !source.Match(pattern, path) })
			if got := matching(paths, pattern, func(i int) string { return paths[i] }); !slices.Equal(got, want) {
				t.Fatalf("%q: got %q, want %q", pattern, got, want)
			}
		}
	})
}
