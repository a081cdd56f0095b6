package python

import (
	"testing"

	"keel/engine/code/oracletest"
)

func TestSymbolsAndPackagesAreKept(t *testing.T) {
	d := oracletest.Load(t, oracletest.Write(t, `
-- shop/__init__.py --
-- shop/rates.py --
-- shop/json/__init__.py --
-- docs/requests/notes.txt --
-- shop/price.py --
import json, numpy.linalg, requests
from .rates import RATE as R, FEE
from .gone import x
def gross(): pass
class _Hidden:
    def method(self): pass
`), Language{}).Details("shop/price.py")
	if len(d.Imports) != 1 || d.Imports[0].Path != "shop/rates.py" {
		t.Fatalf("imports: %v", d.Imports)
	}
	oracletest.Equal(t, "symbols", d.Imports[0].Symbols, "FEE RATE")
	oracletest.Equal(t, "external", d.External, "numpy requests")
	oracletest.Equal(t, "unresolved", d.Unresolved, ".gone")
	oracletest.Equal(t, "exports", d.Facts.Exports, "gross")
}

func TestEachProjectImportsItsOwnNamesake(t *testing.T) {
	repo := oracletest.Load(t, oracletest.Write(t, `
-- a/pyproject.toml --
-- a/app/__init__.py --
-- a/tests/test_a.py --
import app
-- b/pyproject.toml --
-- b/src/app/__init__.py --
-- b/tests/test_b.py --
import app
`), Language{})
	oracletest.Equal(t, "a's code", repo.Selected("a/app/__init__.py"), "a/tests/test_a.py")
	oracletest.Equal(t, "b's code", repo.Selected("b/src/app/__init__.py"), "b/tests/test_b.py")
	oracletest.Equal(t, "b's manifest", repo.Selected("b/pyproject.toml"), "b/tests/test_b.py")
}

func TestWhatIsATest(t *testing.T) {
	const files = `
-- tests/test_a.py --
-- tests/check_b.py --
-- tests/conftest.py --
-- app/tests.py --
class Rates(unittest.TestCase): pass
-- tools/test_connection.py --
-- integration_tests/c_test.py --
`
	for settings, want := range map[string]string{
		"": "app/tests.py integration_tests/c_test.py tests/test_a.py tools/test_connection.py",
		"-- tox.ini --\n[pytest]\r\ntestpaths = tests\r\n":                          "integration_tests/c_test.py tests/test_a.py",
		"-- setup.cfg --\n[tool:pytest]\npython_files:\n  check_*.py\n  tests.py\n": "app/tests.py tests/check_b.py",
		"-- pyproject.toml --\n[tool.pytest]\npython_files = ['check_*.py']\n":      "tests/check_b.py",
	} {
		oracletest.Equal(t, settings, oracletest.Load(t, oracletest.Write(t, files+settings), Language{}).Tests(), want)
	}
}
