package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"keel/engine/catalog"
	"keel/policy"
	"keel/store"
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
	view, err := e.views.Get(ctx, e.whole.Store, fmt.Sprintf("%q %q", caller.Projects, also), func() (catalog.View, error) {
		all, err := catalog.Stored(ctx, e.whole.Store.Reader)
		return all.View(caller.Projects, also), err
	})
	if err != nil {
		return nil, err
	}
	own.Store, own.named, own.view = e.Store.Within(store.Scope{Projects: caller.Projects, Items: view.Items}), "", view
	return &own, nil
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

// scopedPlace turns a scoped caller's place into a project's name. The refusal is the same whatever is at a path.
func (e *Engine) scopedPlace(ctx context.Context, place Place) (string, error) {
	projects, err := catalog.List[policy.Project](ctx, e.Store.Reader)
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
