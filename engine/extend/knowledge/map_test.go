package knowledge

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAMapIsBoundedStableAndCountsEveryDocument(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fans := rapid.SliceOfN(rapid.IntRange(1, 200), 0, 4).Draw(t, "folders at each depth")
		documents := make([]string, rapid.SampledFrom([]int{0, 1, 60, 900}).Draw(t, "documents"))
		for i := range documents {
			for _, fan := range fans[:i%(len(fans)+1)] {
				documents[i] += fmt.Sprint("folder-", i%fan, "/")
			}
			documents[i] += fmt.Sprint(i, ".md")
		}
		outline := Map(documents)
		if slices.Reverse(documents); len(outline) > MapBytes || Map(documents) != outline {
			t.Fatalf("%d bytes, or it depends on the order:\n%s", len(outline), outline)
		}
		counted := 0
		for line := range strings.Lines(outline) {
			n, name := 1, ""
			_, _ = fmt.Sscanf(line, "%s (%d)", &name, &n)
			counted += n
		}
		if counted != len(documents) && !strings.HasSuffix(outline, " more\n") {
			t.Fatalf("it counts %d of %d:\n%s", counted, len(documents), outline)
		}
	})
}
