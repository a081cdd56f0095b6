package mention_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/policy/mention"
)

func team() []string { return []string{"dba", "dba-lead", "Test"} }

// calls each mention dba once.
func calls() []string {
	return []string{
		"@dba", "Ask @DBA.", "(@dba) or @dba?", "**@dba**: why", "_@dba_", "¿@dba, sí?", "@dba's view", "@dba...",
		"a stray ` and @dba", "`code` @dba `code`", "- one\n    - ask @dba", "1. one\n   @dba", "> @dba", "@dba\nplease look",
		"```\ncode\n```\n@dba", "```one line``` @dba", "@nobody,@dba", "@dba public or private?",
	}
}

func decoys() []string {
	return []string{
		"`@dba`", "``a ` @dba``", "`a\n@dba b`", "```go\n@dba\n\n@dba\n```", "~~~\n```\n@dba\n~~~", "````\n```\n@dba\n````",
		"> ```\n> @dba\n> ```", "- ```\n  @dba\n  ```", "Code:\n        @dba", "me@dba", "me@dba.com", "me+@dba", "@dba.com", "https://host/@dba",
		"https://host?a=1,@dba", "host.io/@dba", "@dba/client", "pkg@dba", "@dba@1.2", "@dba(1)", "@Test\npublic void x() {}", "@Test void x() {}",
		"@dba\n@other\ndef x():", "@dbas", "@dba-x", "@dbaé", "@@dba", `\@dba`, "@ dba", "dba", "@nobody",
	}
}

func TestMentionsAreFoundOnlyInProse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		blocks := rapid.SliceOf(rapid.SampledFrom(slices.Concat(calls(), decoys()))).Draw(t, "paragraphs")
		ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line ending")
		write := func(blocks []string) string { return strings.ReplaceAll(strings.Join(blocks, "\n\n"), "\n", ending) }
		var want []mention.Mention
		for i, block := range blocks {
			if slices.Contains(calls(), block) {
				want = append(want, mention.Mention{Handle: "dba", Context: write(blocks[max(i-1, 0) : i+1])})
			}
		}
		if got := mention.Find(write(blocks), team()); !slices.Equal(got, want) {
			t.Fatalf("got %q\nwant %q", got, want)
		}
	})
}

func TestFind(t *testing.T) {
	for prose, want := range map[string]string{
		"\ufeff@test and @dba-lead, then @dba": "Test dba-lead dba",
		"text\n\n    @dba\n\n\t@dba":           "",
		"- item\n\n    @dba":                   "dba",
		"- item\n\n      @dba":                 "",
		"- item\n\ntext\n\n    @dba":           "",
		"```\nnever closed\n\n@dba":            "",
	} {
		var got []string
		for _, m := range mention.Find(prose, team()) {
			got = append(got, m.Handle)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", prose, got, want)
		}
	}
}

func TestAnyTextGivesOnlyListedHandlesAndItsOwnWords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		piece := rapid.SampledFrom([]string{"@dba", "@", "`", "```", "~~~", "\n", " ", "\t", "- ", "1.", ">", "é", "\xff", "://"})
		prose := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		for _, m := range mention.Find(prose, team()) {
			if m.Handle != "dba" || !strings.Contains(prose, m.Context) || !strings.Contains(m.Context, "@dba") {
				t.Fatalf("got %q", m)
			}
		}
	})
}
