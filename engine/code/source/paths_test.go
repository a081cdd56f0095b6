package source

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pattern, expression strings.Builder
		segments := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "*", "a*", "*b", "**", "**b", "a*b"}), 1, 4).Draw(t, "segments")
		for i, segment := range segments {
			if i < len(segments)-1 {
				segment += "/"
			}
			if pattern.WriteString(segment); segment == "**/" {
				expression.WriteString("(.*/)?")
			} else {
				expression.WriteString(strings.NewReplacer("**", ".*", "*", "[^/]*").Replace(segment))
			}
		}
		want := regexp.MustCompile("^" + expression.String() + "$")
		for _, path := range rapid.SliceOfN(rapid.StringMatching(`[ab]{1,2}(/[ab]{1,2}){0,4}`), 40, 40).Draw(t, "paths") {
			if got := Match(pattern.String(), path); got != want.MatchString(path) {
				t.Fatalf("Match(%q, %q) = %t", pattern.String(), path, got)
			}
		}
	})
}
