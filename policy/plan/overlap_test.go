package plan

import (
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTheIndexMissesNoSharedPath(t *testing.T) {
	segment := rapid.SampledFrom([]string{"a", "b", "ab", "a*", "*", "**", "a**", "?", "[ab]", "[ab]*", `\a*`, ".", "..", ""})
	file := rapid.Map(rapid.SliceOfN(segment, 1, 3), func(parts []string) string { return path.Clean(strings.Join(parts, "/")) })
	rapid.Check(t, func(t *rapid.T) {
		nodes, index := rapid.SliceOfN(rapid.SliceOfN(file, 0, 2), 8, 16).Draw(t, "nodes"), pathIndex{map[string][]int{}, map[string][]int{}}
		for i, paths := range nodes {
			near := index.add(i, paths)
			for j, earlier := range nodes[:i] {
				if shared(paths, earlier) != "" && !slices.Contains(near, j) {
					t.Fatalf("%q shares a path with %q", paths, earlier)
				}
			}
		}
	})
}
