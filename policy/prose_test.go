package policy

import "testing"

func TestProse(t *testing.T) {
	for text, want := range map[string]string{
		"Done.\n```keel-outcome\nstatus: done\n```":                    "Done.",
		"Before\r\n~~~ Keel-Outcome\r\nstatus: done\r\n~~~\r\nAfter":   "Before\r\nAfter",
		"\uFEFF```keel-outcome\nstatus: done":                          "",
		"````keel-outcome\nsummary: a\n```\nb\n```\n````\nAfter":       "After",
		"End with a keel-outcome block.\n```go\nfunc main() {}\n```\n": "End with a keel-outcome block.\n```go\nfunc main() {}\n```",
	} {
		if got := Prose(text); got != want {
			t.Errorf("Prose(%q) = %q, want %q", text, got, want)
		}
	}
}
