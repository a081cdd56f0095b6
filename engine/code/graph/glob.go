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

// matching lists the paths of a sorted list that fit a pattern.
func matching(sorted []string, pattern string) []string {
	start, rest, _ := strings.Cut(pattern, "*")
	from, _ := slices.BinarySearch(sorted, start)
	count := sort.Search(len(sorted)-from, func(i int) bool { return !strings.HasPrefix(sorted[from+i], start) })
	candidates := sorted[from : from+count : from+count]
	if rest == "*" {
		return candidates
	}
	// Nearly every pattern is a start, "**" and an ending, which needs no general match.
	last := pattern[strings.LastIndexByte(pattern, '*')+1:]
	ending := strings.TrimPrefix(last, "/")
	plain := last == ending && (rest == "*"+ending || rest == "*/*"+ending && start == join(fixedFolder(pattern), ""))
	middle := slices.MaxFunc(strings.Split(rest, "*"), func(a, b string) int { return len(a) - len(b) })
	var matches []string
	for _, path := range candidates {
		if strings.HasSuffix(path, ending) && (plain && len(path) >= len(start)+len(ending) ||
			strings.Contains(path[len(start):], strings.TrimPrefix(middle, "/")) && source.Match(pattern, path)) {
			matches = append(matches, path)
		}
	}
	return matches
}

func (n *node) isGlob() bool { return n.kind == group && n.name[0] == globGroup }

func (s *fileSet) edgesTo(paths []string) []edge {
	edges := make([]edge, len(paths))
	for i, path := range paths {
		edges[i] = newEdge(s.ids[path], source.Imports, false)
	}
	return edges
}

// patchGlob returns a glob's node after some files have come and gone, which are sorted.
// A glob has no probes, since linking it again would cost as much as its folder is large.
func (s *fileSet) patchGlob(n *node, added, removed []string) *node {
	come, gone := s.edgesTo(matching(added, n.name[1:])), s.edgesTo(matching(removed, n.name[1:]))
	if len(come)+len(gone) == 0 {
		return n
	}
	patched := *n
	patched.edges = toggled(n.edges, append(come, gone...))
	return &patched
}
