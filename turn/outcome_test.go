package turn

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/policy"
)

func TestParseOutcome(t *testing.T) {
	done := &policy.Outcome{Status: policy.OutcomeDone}
	// A ' stands for a backquote.
	for text, want := range map[string]*policy.Outcome{
		"All done. status: done":                                                     nil,
		"'''\nstatus: done\n'''":                                                     nil,
		"'''keel-outcome\nstatus: not done\n'''":                                     nil,
		"'''keel-outcome\nstatus: done | failed\n'''":                                nil,
		"'''keel-outcome\n'''\nstatus: done":                                         nil,
		"''''md\n'''keel-outcome\nstatus: done\n'''\n''''":                           nil,
		"> '''keel-outcome\n> status: done\n> '''":                                   nil,
		"\uFEFF'''Keel-Outcome\r\nStatus : DONE\r\n'''\r\n":                          done,
		"  ~~~ keel-outcome\n  status: \"done\"\n  ~~~":                              done,
		"'''go\nleft open\n'''keel-outcome\nstatus: done":                            done,
		"'''keel-outcome\nstatus: failed\n'''\n'''keel-outcome\nstatus: done\n'''":   done,
		"'''keel-outcome\nstatus: done\n'''\n'''keel-outcome\nstatus: whatever\n'''": done,
		"'''keel-outcome\nstatus: needs_user\nsummary: one\nNote: two\nfiles: a, b c\n- d\nnotes: none\nquestion: Which: x?\noptions:\n- yes, now\n- no\n'''": {
			Status: policy.OutcomeNeedsUser, Summary: "one\nNote: two", Files: []string{"a", "b c", "d"},
			Question: "Which: x?", Options: []string{"yes, now", "no"},
		},
	} {
		if got := ParseOutcome(strings.ReplaceAll(text, "'", "`")); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

func TestTheLastOutcomeWins(t *testing.T) {
	noise := rapid.SliceOf(rapid.OneOf(
		rapid.StringMatching("[^`~]*"),
		rapid.SampledFrom([]string{"```", "```go", "status: failed", "```keel-outcome\nstatus: blocked\n```"}),
	))
	rapid.Check(t, func(t *rapid.T) {
		want := policy.Outcome{
			Status:  rapid.SampledFrom([]policy.OutcomeStatus{policy.OutcomeDone, policy.OutcomeInProgress}).Draw(t, "status"),
			Summary: rapid.StringMatching(`\pL[\pL:, ]*\.`).Draw(t, "summary"),
			Files:   rapid.SliceOfN(rapid.StringMatching(`\w[\w./]*`), 1, 5).Draw(t, "files"),
		}
		text := fmt.Sprintf("%s\n```keel-outcome\nstatus: %s\nsummary: %s\nfiles: %s\n```\nstatus: failed",
			strings.Join(noise.Draw(t, "before"), "\n"), want.Status, want.Summary,
			strings.Join(want.Files, rapid.SampledFrom([]string{",", ", ", "\n", "\r\n  - "}).Draw(t, "separator")))
		if got := ParseOutcome(text); !reflect.DeepEqual(got, &want) {
			t.Fatalf("%q: got %+v", text, got)
		}
	})
}
