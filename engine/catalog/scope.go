package catalog

import (
	"cmp"
	"path/filepath"
	"slices"

	"keel/config/safefs"
	"keel/policy"
)

// Visible finds what a project's sessions can come to use: its own items, and those that are for everyone.
func (s Items) Visible(projects []string, also []policy.Ref) map[policy.Ref]bool {
	seen, others := map[policy.Ref]bool{}, s.OthersBases(projects)
	var see func(policy.Ref)
	see = func(ref policy.Ref) {
		if item, stored := s[ref]; stored && !seen[ref] && !others[ref] {
			seen[ref] = true
			for _, used := range item.Uses() {
				see(used)
			}
		}
	}
	for _, builtin := range policy.Builtins() {
		see(builtin.Ref())
	}
	for _, ref := range also {
		see(ref)
	}
	for ref, item := range s {
		guidance, _ := item.(policy.Guidance)
		extension, _ := item.(policy.Extension)
		if guidance.Global || extension.Global || ref.Shelf == policy.Projects && slices.Contains(projects, ref.Name) {
			see(ref)
		}
	}
	return seen
}

// OthersBases finds the knowledge bases that only other projects declare, which are theirs whatever else names them.
func (s Items) OthersBases(projects []string) map[policy.Ref]bool {
	others := map[policy.Ref]bool{}
	for _, item := range s {
		project, _ := item.(policy.Project)
		for _, ref := range project.Uses() {
			if g, _ := s[ref].(policy.Guidance); g.Kind == policy.Knowledge {
				soFar, met := others[ref]
				others[ref] = (soFar || !met) && !slices.Contains(projects, project.Name)
			}
		}
	}
	return others
}

// Unseen lists the checkouts and knowledge bases that are not seen, but for any that holds one that is.
func (s Items) Unseen(seen map[policy.Ref]bool) (paths []string) {
	var own []string
	for ref, item := range s {
		project, _ := item.(policy.Project)
		guidance, _ := item.(policy.Guidance)
		if path := cmp.Or(project.Path, guidance.Source); filepath.IsAbs(path) && seen[ref] {
			own = append(own, safefs.Resolved(path))
		} else if filepath.IsAbs(path) {
			paths = append(paths, safefs.Resolved(path))
		}
	}
	slices.Sort(paths) // A warm preview is found by its confinement.
	return slices.DeleteFunc(paths, func(path string) bool {
		return slices.ContainsFunc(own, func(inside string) bool { return safefs.Within(path, inside) })
	})
}
