package catalog

import (
	"cmp"
	"path/filepath"
	"slices"

	"keel/config/safefs"
	"keel/policy"
)

// View is the catalog as a caller for some projects has it. The zero value hides no folder.
type View struct {
	Items map[policy.Ref]bool
	// own are the checkouts and knowledge bases of those items, and foreign those of the rest.
	own, foreign []string
}

// View returns what the projects' callers see, with some more items.
func (s Items) View(projects []string, also []policy.Ref) View {
	v := View{Items: s.visible(projects, also)}
	for ref, item := range s {
		project, _ := item.(policy.Project)
		guidance, _ := item.(policy.Guidance)
		if path := cmp.Or(project.Path, guidance.Source); filepath.IsAbs(path) && v.Items[ref] {
			v.own = append(v.own, path)
		} else if filepath.IsAbs(path) {
			v.foreign = append(v.foreign, path)
		}
	}
	return v
}

// Hidden lists the foreign folders by where their links lead now, but for any that holds one of the caller's own.
func (v View) Hidden() (paths []string) {
	var own []string
	for _, path := range v.own {
		own = append(own, safefs.Resolved(path))
	}
	for _, path := range v.foreign {
		if path = safefs.Resolved(path); !slices.ContainsFunc(own, func(inside string) bool { return safefs.Within(path, inside) }) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths) // A warm preview is found by its confinement.
	return paths
}

// visible finds what a project's sessions can come to use: its own items, and those that are for everyone.
func (s Items) visible(projects []string, also []policy.Ref) map[policy.Ref]bool {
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
