package plain

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/policy"
)

func TestItemsSurviveTheirFiles(t *testing.T) {
	awkward := rapid.Custom(func(t *rapid.T) string {
		pieces := []string{"a", " ", "\n", "\t", "\r", "---", ": ", "#", "- ", "|", "'", `"`, `\`, "null", "yes", "010", "é", "😀", "\u0085", "\u2028", "\ufeff", "\x1b", "<<", "*", "...", "~"}
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6).Draw(t, "pieces"), "")
	})
	rapid.Check(t, func(t *rapid.T) {
		text := func() string { return awkward.Draw(t, "text") }
		body := func() string { return tidy(text() + "z" + text()) }
		want := Catalog{Items: []policy.Item{
			policy.Agent{Handle: "a", Role: text(), Prompt: tidy(text())},
			policy.Extension{Name: "x", Kind: policy.Script, Description: "d" + text(), Code: text() + "z" + text(), Env: map[string]string{"A": text()}},
			policy.Guidance{Name: "r", Kind: policy.Rule, Description: text(), Text: body()},
			policy.Guidance{Name: "s", Kind: policy.Skill, Description: "d" + text() + "d", Text: body(), Global: rapid.Bool().Draw(t, "global")},
			policy.Workflow{Name: "w", Kind: policy.Code, Description: text(), Checks: []string{text() + "z" + text()}},
		}}
		files, err := want.Files()
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Read(files); err != nil || !reflect.DeepEqual(got.Items, want.Items) {
			t.Fatalf("%v\n got %#v\nwant %#v", err, got.Items, want.Items)
		}
	})
}
