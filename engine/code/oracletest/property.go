package oracletest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/engine/code/graph"
	"keel/engine/code/source"
)

// AnyText checks that files made of pieces in any order, cut off anywhere, can be scanned
// and linked, and that their facts outlive the buffer that they came from.
func AnyText(t *testing.T, language source.Language, files, pieces []string) {
	rapid.Check(t, func(t *rapid.T) {
		texts := map[string][]byte{}
		var edits []graph.Edit
		for _, file := range files {
			text := []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60).Draw(t, file), ""))
			text = slices.Clip(text[:len(text)-rapid.IntRange(0, min(len(text), 3)).Draw(t, "cut")])
			texts[file], edits = slices.Clone(text), append(edits, graph.Edit{Path: file, Type: graph.Regular})

			facts := language.Scan(file, text)
			before := fmt.Sprint(facts)
			clear(text)
			if after := fmt.Sprint(facts); after != before {
				t.Fatalf("the facts of %s changed with the buffer:\n%q\n%q", file, before, after)
			}
		}
		graph.New([]source.Language{language}).Update(edits, func(file string, _ graph.Type, _ []byte) ([]byte, error) {
			return texts[file], nil
		})
	})
}

// Equal fails unless a list holds the space-separated words, in order.
func Equal(t testing.TB, what string, got []string, want string) {
	t.Helper()
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}
