package python

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/engine/code/oracletest"
)

func TestImportsAreFoundAmongAnyStringsAndComments(t *testing.T) {
	inside := rapid.SliceOf(rapid.SampledFrom([]string{"import no", "from no import no", "#", `\\`, `\'`, `\"`, "\\\n", "; ", "é"}))
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		var want []string
		for range rapid.IntRange(1, 12).Draw(t, "statements") {
			noise := strings.Join(inside.Draw(t, "noise"), "")
			quote := rapid.SampledFrom([]string{`'`, `"`, `'''`, `"""`}).Draw(t, "quote")
			prefix := rapid.SampledFrom([]string{"", "r", "b", "f", "Rf", "t"}).Draw(t, "prefix")
			if strings.ContainsAny(prefix, "ft") {
				noise += rapid.SampledFrom([]string{"", "{{", `{d["'"]}`, `{x:#>{y:#x}}`, `{f'{"#"}'}`}).Draw(t, "field")
			}
			text.WriteString("x = " + prefix + quote + noise + quote + rapid.SampledFrom([]string{"; ", "\n", " # ' import no\n"}).Draw(t, "end"))
			gap := rapid.SampledFrom([]string{" ", "\t", " \\\n  "}).Draw(t, "gap")
			form := rapid.SampledFrom([][]string{
				{"import a.b as c, d", "a.b:", "d:"},
				{"from .. import (a,#)\nb as c,)", "..:a,b"},
				{"from . a . b import *", ".a.b:*"},
				{"yield from important"},
			}).Draw(t, "form")
			text.WriteString(strings.ReplaceAll(form[0], " ", gap) + "\n")
			want = append(want, form[1:]...)
		}
		src := strings.ReplaceAll(text.String(), "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end"))
		slices.Sort(want)
		if got := statements(scanModule([]byte(src))); !slices.Equal(got, want) {
			t.Fatalf("%s\n got %q\nwant %q", src, got, want)
		}
	})
}

func TestAnyText(t *testing.T) {
	oracletest.AnyText(t, Language{}, []string{"a/__init__.py", "test_a.py", "setup.py", "test.txt", "pyproject.toml", "setup.cfg"}, []string{
		"import ", "from ", "a", ".", "..", "'", `"`, `"""`, "f", "{", "}", ":", "\\", "\n", "\r", " ", "(", ")", ",", "#", "*", "%s", "/",
		">>> ", "import_module(", "def ", "package_dir={", "open(", "patch", "-m ", "\x00", "\xff", "=", "[", "]",
		"[tool.pytest]\n", "[tool:pytest]\n", "addopts = ", "-p", "pythonpath = ", "[options]\npackage_dir =", "filterwarnings=",
	})
}

func TestComputedImportsAreBoundedByWhatIsFixed(t *testing.T) {
	for call, want := range map[string]string{
		`import_module("shop.rates")`:             "",
		`import_module(f"shop.plugins.{name}")`:   "<shop.plugins>",
		`import_module("shop.plugins.x_" + name)`: "<shop.plugins>",
		`import_module("shop.%s" % name)`:         "<shop>",
		`import_module("." + name, __package__)`:  "<.>",
		`import_module(name, package="shop")`:     "<shop>",
		`import_module(f"{__name__}.{name}")`:     "<.>",
		`__import__("shop", fromlist=[name])`:     "<shop>",
		`exec(f"from shop.{name} import RATE")`:   "<shop>",
		`pkgutil.iter_modules(__path__)`:          "<.>",
		`import_module(name)`:                     "<>",
		`import_module("." + name, anchor)`:       "<>",
		`map(import_module, names)`:               "<>",
		`def import_module(name): pass`:           "",
	} {
		var got []string
		for _, ref := range scanModule([]byte(call)).Refs {
			if ref.Kind == refPrefix {
				got = append(got, "<"+ref.Text+">")
			}
		}
		oracletest.Equal(t, call, got, want)
	}
}
