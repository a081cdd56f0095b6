package golang

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/engine/code/oracletest"
)

func TestDirectivesAreFoundAmongAnyStringsAndComments(t *testing.T) {
	inside := rapid.SliceOf(rapid.SampledFrom([]string{"//go:embed no", "\n", `"`, "'", `\`, "/*", "//", "os.No"}))
	rapid.Check(t, func(t *rapid.T) {
		text, want := "package a\nimport \"os\"\n", []string{"os"}
		for i := range rapid.IntRange(1, 10).Draw(t, "declarations") {
			noise := strings.Join(inside.Draw(t, "noise"), " ")
			text += "var _ = " + rapid.SampledFrom([]string{
				strconv.Quote(noise), "`" + noise + "`", "1 /* " + noise + " */ / 2", `'"'`, `'\''`, "'`'",
			}).Draw(t, "value") + fmt.Sprintf("\n//go:embed a%d \"b %[1]d\"\nvar _ = os.Args\n", i)
			want = append(want, fmt.Sprint("a", i), fmt.Sprint("b ", i))
		}
		text = strings.ReplaceAll(text, "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end"))
		refs := scanSource([]byte(text), false).Refs
		var got []string
		for _, ref := range refs {
			got = append(got, ref.Text)
		}
		if !slices.Equal(got, want) || !slices.Equal(refs[0].Names, []string{"Args"}) {
			t.Fatalf("%s\n got %v\nwant %q", text, refs, want)
		}
	})
}

func TestAnyText(t *testing.T) {
	oracletest.AnyText(t, Language{}, []string{"a.go", "a/a_test.go", "go.mod", "a/go.mod", "go.work"}, []string{
		"package a\n", "import ", `"os/exec"`, `"a"`, `"../.."`, `""`, "(", ")", `"`, "`", "'", "\\", "/", "*", ".", "..", "\n", " ", "a", "A", "\x00",
		"//go:embed ", "//go:linkname a ", "//go:build ", "ignore", "exec.Command(", "module ", "replace ", " => ", "func ", "[",
	})
}
