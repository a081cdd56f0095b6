package javascript

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/engine/code/source"
)

func refs(file, src string, kind uint8) []string {
	var texts []string
	for _, ref := range New().Scan(file, []byte(src)).Refs {
		if ref.Kind == kind {
			texts = append(texts, ref.Text)
		}
	}
	return texts
}

func TestScan(t *testing.T) {
	for _, c := range []struct {
		file, src string
		kind      uint8
		want      string
	}{
		{"a.js", "require(`./l/${x}.js`); import('./m/' + x); require(path.join(__dirname, '..', 'n', x)); import(x)", computedRef, "./l/*.js ./m/* ./../n/* *"},
		{"a.js", "require(a ? './b' : './c'); require('./d' + (x || 'y'))", computedRef, "* ./d*"},
		{"a.js", "const name = 'node:os'; import(name); import(`./a.js?t=${now}`); require(__dirname + '/b')", importRef, "node:os ./a.js ./b"},
		{"a.js", "const name = './a'; function f(name) { require(name) }", computedRef, "*"},
		{"a.ts", "import.meta.glob<T>(['./a/*.ts', '!./a/b.ts']); require.context('./c', true)", globRef, "./a/*.ts ./c/**"},
		{"a.ts", "vi.mock(import('./a')); jest.requireActual<B>('./b')", mockRef, "./a ./b"},
		{"a.js", "\u00a0import\u00a0'./a';\rimport './b' // c\rimport './d'", importRef, "./a ./b ./d"},
		{"a.js", "x = `never closed;\nimport {\n a\n} from './a';", importRef, "./a"},
		{"a.vue", "<template><a :b=\"import('./a')\">don't</a></template><script setup lang='ts' generic=\"T extends A<B>\">import './b'</script><script src='./c'/>", importRef, "./a ./b ./c"},
		{"a.svelte", "<script module>import './a'</script>{#await import('./b') then m}it's{/await}<script>import './c'</script>", importRef, "./a ./b ./c"},
		{"a.astro", "---\nimport './a'\n---\n<p>it's</p>", importRef, "./a"},
		{"a.vue", "<style lang=scss>/* @import 'x'; */ @use 'a' as b; @import 'c', \"d\"; p { e: url( f.png ); g: url(data:h) }</style>", styleRef, "a c d f.png"},
		{"bin/tool", "#!/usr/bin/env node\nrequire('../a')", importRef, "../a"},
	} {
		if got := strings.Join(refs(c.file, c.src, c.kind), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.src, got, c.want)
		}
	}
}

// Whatever comes before it, even nonsense, an import on a line of its own is found unless a comment or a template holds it.
func TestScanSurvivesAnyText(t *testing.T) {
	pieces := strings.Fields(`import export from require type as { } ( ) [ ] < > </ /> <a <a> </a> = => , ; . : ? + * / \ ' " 'a' ${ ! a if
		vi.mock import.meta.glob path.join alias find const exports function @import url( <script> </script> <style> /** */ /// é`)
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(append(pieces, " ", "\n", "`", "\x00", "\xff")), 0, 24).Draw(t, "pieces"), "")
			for _, file := range []string{"a.js", "a.vue", "a.scss", "a.mdx", "vite.config.ts", "package.json", "deno.json"} {
				New().Scan(file, []byte(text))
			}
			New().ChangedSymbols("a.js", []byte("export function "+text), []byte("export const "+text))
			if got := refs("a.ts", text+"\n;\nimport './found';\n", importRef); !slices.Contains(got, "./found") {
				t.Fatalf("%q hides the import: %q", text, got)
			}
		}
	})
}

// Each of these takes hours if any part of the scanner is quadratic.
func TestScanIsLinear(t *testing.T) {
	for _, unit := range []string{"<a>", "<a b={", "`${", "(", "=/[", "join(", "require(a);", "import {", "export {", "test(", "alias:[", "/** import ", "url(", "@use a", "<a src ", "import(", "a+"} {
		for _, file := range []string{"a.jsx", "a.vue", "a.css", "vite.config.js"} {
			New().Scan(file, []byte(strings.Repeat(unit, 400_000/len(unit))))
		}
	}
	long := strings.Repeat("a(b, `c${d}`);", 100_000) + "import './end'"
	if got := refs("a.js", long, importRef); !slices.Equal(got, []string{"./end"}) {
		t.Errorf("after many windows of tokens: %q", got)
	}
}

func TestChangedSymbols(t *testing.T) {
	var language source.Narrower = New()
	for _, c := range []struct{ name, src, want string }{
		{"a function's body", "export function a(): number { return X }\nexport const b = 1", "a"},
		{"two arrow functions", "export const a = async (n) => { X }\nexport const b = () => { X }", "a b"},
		{"a function that calls itself", "export function a() { a(X) }", "a"},
		{"a function that another calls", "export function a() { X }\nexport function b() { a() }", ""},
		{"a component that another renders", "export function A() { X }\nexport const b = <A/>", ""},
		{"a private function", "function a() { X }\nexport const b = 1", ""},
		{"a value", "export const a = { b: X }", ""},
		{"a default argument", "export function a(b = X) {}", ""},
		{"a function that is run at once", "export const a = (() => { X })()", ""},
		{"a body and a statement", "export function a() { X }\nf(X)", ""},
		{"what a body imports", "export function a() { import('./X') }", ""},
		{"a body that no longer closes", "export function a() { X }\nexport function b() { `", ""},
	} {
		got := language.ChangedSymbols("a.tsx", []byte(strings.ReplaceAll(c.src, "X", "1")), []byte(strings.ReplaceAll(c.src, "X", "2")))
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
