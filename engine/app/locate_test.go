package app

import (
	"os"
	"testing"
)

// The messages are Vite 8's and tsc's. Vite's lines count in the code that it has already transformed.
func TestBuildErrorsNameTheSourceLine(t *testing.T) {
	tree, err := os.OpenRoot(t.TempDir())
	if err == nil {
		err = tree.WriteFile("App.jsx", []byte("// List and Row\r\n\r\nimport List from './List.jsx'\r\nimport {\r\n  Row,\r\n} from './rows'\r\nimport pad from \"left-pad\"\r\n"), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	defer tree.Close()
	file := tree.Name() + "/App.jsx"
	for e, want := range map[buildError]int{
		{`[UNRESOLVED_IMPORT] Could not resolve './List.jsx' in App.jsx`, file, 1, true}:           3,
		{`[MISSING_EXPORT] "default" is not exported by "List.jsx".`, file, 1, true}:               3,
		{`[MISSING_EXPORT] "Row" is not exported by "rows.js".`, file, 2, true}:                    5,
		{`[vite]: Rolldown failed to resolve import "left-pad" from "` + file + `".`, "", 0, true}: 7,
		{"`npm run build` exited with 1.\nApp.jsx(4,8): error TS2322", "", 0, false}:               4,
	} {
		if got := (job{stage: &stage{tree: tree}}).problem(e); got.File != "App.jsx" || got.Line != want {
			t.Errorf("got %s, want line %d", got.Headline(), want)
		}
	}
}
