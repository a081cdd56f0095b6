package plan

import (
	"path"
	"slices"
	"strings"
)

// pathIndex spares comparing every node with every other. It files a glob under the folder that holds all its matches.
type pathIndex struct {
	// at lists the nodes that name a path, and within those that name something beneath it.
	at, within map[string][]int
}

// add files a node's paths, and returns in order the earlier nodes that may share one with it.
func (x pathIndex) add(node int, paths []string) (near []int) {
	for _, file := range paths {
		if strings.ContainsAny(file, "*?") {
			file = parent(file[:strings.IndexAny(file, `*?[\`)])
		}
		near = append(append(near, x.at[file]...), x.within[file]...)
		x.at[file] = including(x.at[file], node)
		for file != "." {
			file = parent(file)
			near, x.within[file] = append(near, x.at[file]...), including(x.within[file], node)
		}
	}
	slices.Sort(near)
	return slices.DeleteFunc(slices.Compact(near), func(other int) bool { return other == node })
}

// including appends the latest node, unless it is there.
func including(nodes []int, latest int) []int {
	if len(nodes) > 0 && nodes[len(nodes)-1] == latest {
		return nodes
	}
	return append(nodes, latest)
}

// parent ends at "." even for a path that leaves the repository.
func parent(file string) string {
	if i := strings.LastIndexByte(file, '/'); i > 0 {
		return file[:i]
	}
	return "."
}

// shared returns a path that both lists cover, as a file, a folder or a glob.
func shared(a, b []string) string {
	covers := func(outer, inner string) bool {
		if rest, inside := strings.CutPrefix(inner, outer); outer == "." || inside && (rest == "" || rest[0] == '/') {
			return true
		} else if !strings.ContainsAny(outer, "*?") {
			return false
		}
		matched, _ := path.Match(outer, inner)
		folder, everything := strings.CutSuffix(outer, "**")
		return matched || everything && strings.HasPrefix(inner, folder)
	}
	for _, x := range a {
		for _, y := range b {
			if covers(x, y) {
				return y
			} else if covers(y, x) {
				return x
			}
		}
	}
	return ""
}
