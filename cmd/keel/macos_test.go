package main

import (
	"os"
	"testing"

	"golang.org/x/tools/go/packages"
)

// Checking the types takes a tenth of the time of compiling every library a second time.
func TestAllCodeIsValidOnMacOS(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes, Tests: true,
		Env: append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0"),
	}, "keel/...")
	if err != nil || len(loaded) == 0 {
		t.Fatal("no package was loaded: ", err)
	}
	for p := range packages.Postorder(loaded) {
		for _, err := range p.Errors {
			t.Error(err)
		}
	}
}
