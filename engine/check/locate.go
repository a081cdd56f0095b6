package check

import (
	"path"
	"slices"
	"strings"

	"keel/engine/check/report"
	"keel/engine/check/suite"
)

// locate turns each failure's hint into a file of the tree. Runners name files by
// import path, by class, or from a folder of their own choice.
func locate(failures []report.Failure, names []string, dir string) {
	if len(failures) == 0 {
		return
	}
	byBase := map[string][]string{}
	for _, name := range names {
		byBase[path.Base(name)] = append(byBase[path.Base(name)], name)
	}
	for i := range failures {
		hint := path.Clean(failures[i].File)
		candidates := byBase[path.Base(hint)]
		if failures[i].File = ""; len(candidates) > 0 {
			failures[i].File = slices.MaxFunc(candidates, func(a, b string) int {
				return slices.Compare(likeness(a, hint, dir), likeness(b, hint, dir))
			})
		}
	}
}

// likeness ranks a file as the one that hint means, for a runner that ran in dir.
func likeness(name, hint, dir string) []int {
	exact, inside, shared := 0, 0, 0
	if name == path.Join(dir, hint) || name == hint && suite.Under(name, dir) {
		exact = 1
	}
	if suite.Under(name, dir) {
		inside = 1
	}
	a, b := strings.Split(name, "/"), strings.Split(hint, "/")
	for shared < min(len(a), len(b)) && a[len(a)-1-shared] == b[len(b)-1-shared] {
		shared++
	}
	return []int{exact, inside, shared, -len(a)}
}
