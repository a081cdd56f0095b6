package golang

import (
	"testing"

	"keel/engine/code/oracletest"
)

func TestSymbolsAndPackagesAreKept(t *testing.T) {
	d := oracletest.Load(t, oracletest.Write(t, `
-- go.mod --
module app
-- rate/v2/rate.go --
package rate
-- rate/v2/generate.go --
//go:build ignore

package main
-- price.go --
package price

import ("fmt"; "app/rate/v2"; "app/gone"; y "example.org/yaml")

func Gross() { fmt.Println(rate.Percent(), rate.Flat, x.rate.Other, y.Marshal) }
`), Language{}).Details("price.go")
	if len(d.Imports) != 1 || d.Imports[0].Path != "rate/v2/rate.go" {
		t.Fatalf("imports: %v", d.Imports)
	}
	oracletest.Equal(t, "symbols", d.Imports[0].Symbols, "Flat Percent")
	oracletest.Equal(t, "external", d.External, "example.org/yaml")
	oracletest.Equal(t, "unresolved", d.Unresolved, "app/gone")
	oracletest.Equal(t, "exports", d.Facts.Exports, "Gross")
}

func TestModulesAreApartUnlessAWorkspaceJoinsThem(t *testing.T) {
	const files = `
-- a/go.mod --
module example.com/a
-- a/a_test.go --
package a
-- a/_old/old_test.go --
-- a/testdata/in_test.go --
-- a/vendor/example.org/x/x_test.go --
-- b/go.mod --
module example.com/b
-- b/b_test.go --
package b
`
	apart := oracletest.Load(t, oracletest.Write(t, files), Language{})
	oracletest.Equal(t, "tests", apart.Tests(), "a/a_test.go b/b_test.go")
	oracletest.Equal(t, "apart", apart.Selected("b/go.mod"), "b/b_test.go")
	joined := oracletest.Load(t, oracletest.Write(t, files+"-- go.work --\nuse (\n./a\n./b\n)\n"), Language{})
	oracletest.Equal(t, "joined", joined.Selected("b/go.mod"), "a/a_test.go b/b_test.go")
}

func TestOnlyTestsThatUseAReaderOfSourceDependOnAllOfIt(t *testing.T) {
	repo := oracletest.Load(t, oracletest.Write(t, `
-- go.mod --
module app
-- rate/rate.go --
package rate
-- lint/lint.go --
package lint
import "go/build"
-- lint/lint_test.go --
package lint
-- style/style_test.go --
package style
import "app/lint"
var root = "../"
-- user/user_test.go --
package user
import "app/lint"
`), Language{})
	oracletest.Equal(t, "selected", repo.Selected("rate/rate.go"), "lint/lint_test.go style/style_test.go")
}
