package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"keel/policy"
	"keel/store"
	"keel/turn/process"
)

// For returns the engine as a caller has it. A scoped one finds in the store only its projects and what they
// use, and the other projects' checkouts and knowledge bases are hidden from whatever it runs.
func (e *Engine) For(ctx context.Context, caller policy.Caller, also ...policy.Ref) (*Engine, error) {
	if caller.Name == "" && !caller.Scoped() {
		return e, nil
	} else if err := e.openStore(ctx); err != nil {
		return nil, err
	}
	own := *e
	own.Caller, own.Config.ReadOnly = caller, e.Config.ReadOnly || caller.Role == policy.RoleRead
	if !caller.Scoped() {
		return &own, nil
	}
	catalog, err := stored(ctx, e.whole.Store.Reader)
	if err != nil {
		return nil, err
	}
	scope := store.Scope{Projects: caller.Projects, Items: visible(catalog, caller.Projects, also)}
	own.Store, own.named, own.hidden = e.Store.Within(scope), "", foreignFolders(catalog, scope.Items)
	return &own, nil
}

// visible finds what a project's sessions can come to use: its own items, and those that are for everyone.
func visible(catalog shelved, projects []string, also []policy.Ref) map[policy.Ref]bool {
	seen, others := map[policy.Ref]bool{}, othersBases(catalog, projects)
	var see func(policy.Ref)
	see = func(ref policy.Ref) {
		if item, stored := catalog[ref]; stored && !seen[ref] && !others[ref] {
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
	for ref, item := range catalog {
		guidance, _ := item.(policy.Guidance)
		extension, _ := item.(policy.Extension)
		if guidance.Global || extension.Global || ref.Shelf == policy.Projects && slices.Contains(projects, ref.Name) {
			see(ref)
		}
	}
	return seen
}

// othersBases finds the knowledge bases that only other projects declare, which are theirs whatever else names them.
func othersBases(catalog shelved, projects []string) map[policy.Ref]bool {
	others := map[policy.Ref]bool{}
	for _, item := range catalog {
		project, _ := item.(policy.Project)
		for _, ref := range project.Uses() {
			if g, _ := catalog[ref].(policy.Guidance); g.Kind == policy.Knowledge {
				soFar, met := others[ref]
				others[ref] = (soFar || !met) && !slices.Contains(projects, project.Name)
			}
		}
	}
	return others
}

// foreignFolders lists the checkouts and knowledge bases that are not seen, but for any that holds one that is.
func foreignFolders(catalog shelved, seen map[policy.Ref]bool) (paths []string) {
	var own []string
	for ref, item := range catalog {
		project, _ := item.(policy.Project)
		guidance, _ := item.(policy.Guidance)
		if path := cmp.Or(project.Path, guidance.Source); filepath.IsAbs(path) && seen[ref] {
			own = append(own, resolved(path))
		} else if filepath.IsAbs(path) {
			paths = append(paths, resolved(path))
		}
	}
	slices.Sort(paths) // A warm preview is found by its confinement.
	return slices.DeleteFunc(paths, func(path string) bool {
		return slices.ContainsFunc(own, func(inside string) bool { return process.Within(path, inside) })
	})
}

// Confinable refuses a scoped caller where there is no sandbox. Its choice to go without would hold for every project.
func (e *Engine) Confinable() error {
	if !e.Caller.Scoped() || e.unacceptedGap() == "" {
		return nil
	}
	return errors.New("this server has no sandbox, so a token for some projects can only read: ask its owner to run `keel doctor`")
}

// errNoPaths refuses a path of the server's to a scoped caller.
var errNoPaths = errors.New("this token is for some projects only, and cannot name the server's files")

// liesIn reports whether a path leads from root to a file, and never out of it.
func liesIn(root, path string) bool {
	file, err := os.OpenInRoot(root, filepath.Clean(path))
	return err == nil && file.Close() == nil
}

// scopedPlace turns a scoped caller's place into a project's name. The refusal is the same whatever is at a path.
func (e *Engine) scopedPlace(ctx context.Context, place Place) (string, error) {
	projects, err := List[policy.Project](ctx, e.Store.Reader)
	var names []string
	for _, project := range projects {
		if project.Path == place.Project || project.Name == policy.Name(place.Project) || place.Project == "" && len(projects) == 1 {
			return project.Name, nil
		}
		names = append(names, project.Name)
	}
	if err != nil {
		return "", err
	}
	return "", fmt.Errorf("pass project, one of this token's: %s", policy.List(names, 30))
}

// sealed is the engine of a session's jobs. Once a scoped caller has steered it, they see its project alone.
func (e *Engine) sealed(ctx context.Context, s policy.Session) (*Engine, error) {
	if !s.Sealed {
		return e, nil
	}
	used := slices.Concat(s.Workflow.Uses(), s.Project.Uses(), s.Agent.Uses())
	for _, member := range s.Team {
		used = append(used, member.Agent.Uses()...)
	}
	return e.For(ctx, policy.Caller{Name: s.Token, Role: policy.RoleSupervise, Projects: []string{s.Project.Name}}, used...)
}
