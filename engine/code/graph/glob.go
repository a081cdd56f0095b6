package graph

import (
	"slices"
	"sort"
	"strings"

	"keel/engine/code/source"
)

// fixedFolder is the deepest folder that holds every match of a pattern.
func fixedFolder(pattern string) string {
	fixed, _, _ := strings.Cut(pattern, "*")
	return source.Dir(fixed)
}

// matching lists the paths of a sorted list that fit a pattern, each as item gives it for its index.
func matching[T any](sorted []string, pattern string, item func(i int) T) (matches []T) {
	start, rest, _ := strings.Cut(pattern, "*")
	from, _ := slices.BinarySearch(sorted, start)
	count := sort.Search(len(sorted)-from, func(i int) bool { return !strings.HasPrefix(sorted[from+i], start) })
	// Nearly every pattern is a start, "**" and an ending, which needs no general match.
	last := pattern[strings.LastIndexByte(pattern, '*')+1:]
	ending := strings.TrimPrefix(last, "/")
	plain := last == ending && (rest == "*"+ending || rest == "*/*"+ending && start == join(fixedFolder(pattern), ""))
	middle := slices.MaxFunc(strings.Split(rest, "*"), func(a, b string) int { return len(a) - len(b) })
	for i, path := range sorted[from : from+count] {
		if rest == "*" || strings.HasSuffix(path, ending) && (plain && len(path) >= len(start)+len(ending) ||
			strings.Contains(path[len(start):], strings.TrimPrefix(middle, "/")) && source.Match(pattern, path)) {
			matches = append(matches, item(from+i))
		}
	}
	return matches
}

func (n *node) isGlob() bool { return n.kind == group && n.name[0] == globGroup }

func importOf(file id) edge { return newEdge(file, source.Imports, false) }

// glob gives an edge to each file that fits a pattern.
func (s *fileSet) glob(pattern string) []edge {
	numbers := s.numbers()
	return matching(s.sorted, pattern, func(i int) edge { return importOf(numbers[i]) })
}

// patchGlob returns a glob's node after some files have come and gone, which are sorted.
// A glob has no probes, since linking it again would cost as much as its folder is large.
func (s *fileSet) patchGlob(n *node, added, removed []string) *node {
	if len(added)+len(removed) == 0 {
		return n
	}
	come := matching(added, n.name[1:], func(i int) edge { return importOf(s.ids[added[i]]) })
	gone := matching(removed, n.name[1:], func(i int) edge { return importOf(s.ids[removed[i]]) })
	if len(come)+len(gone) == 0 {
		return n
	}
	patched := *n
	patched.edges = toggled(n.edges, append(come, gone...))
	return &patched
}
