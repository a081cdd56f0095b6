package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/catalog"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

// Place says which project a call means.
type Place struct {
	// Project is a name or an absolute path. Left empty, KEEL_REPO is taken, then the first of
	// Roots that is in a repository, then the working directory's repository, then the only project.
	Project string
	Roots   []string `json:"-"`
}

// errNoProject means that a call named no project, and none is the obvious one.
var errNoProject = errors.New("no project")

// Repository opens the repository that a call means.
func (e *Engine) Repository(ctx context.Context, place Place) (*workspace.Repo, error) {
	return e.repository(ctx, place, e.env())
}

func (e *Engine) repository(ctx context.Context, place Place, env []string) (*workspace.Repo, error) {
	if e.Caller.Scoped() {
		name, err := e.scopedPlace(ctx, place)
		if place.Project = name; err != nil {
			return nil, err
		}
	}
	if place.Project = cmp.Or(place.Project, e.named); filepath.IsAbs(place.Project) {
		return e.repos.Open(ctx, place.Project, env)
	}
	if strings.ContainsAny(place.Project, "/~.") {
		return nil, fmt.Errorf("project %q is neither a name nor an absolute path: give the whole path, from /", place.Project)
	}
	if place.Project == "" {
		cwd, _ := os.Getwd()
		for _, dir := range append(slices.Clip(place.Roots), cwd) {
			if repo, err := e.repos.Open(ctx, dir, env); !errors.Is(err, workspace.ErrNotRepository) {
				return repo, err
			}
		}
	}
	if err := e.Ready(ctx); err != nil {
		return nil, err
	}
	name := place.Project
	if name == "" {
		names, err := catalog.Names(ctx, e.Store.Reader, policy.Projects)
		if len(names) != 1 {
			return nil, cmp.Or(err, fmt.Errorf("%w: pass project, the absolute path of a git repository or a known name (%s)", errNoProject, cmp.Or(policy.List(names, 30), "there are none yet")))
		}
		name = names[0]
	}
	project, err := catalog.Get[policy.Project](ctx, e.Store.Reader, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%w; any repository can be named by its absolute path", err)
	} else if err != nil {
		return nil, err
	}
	return e.repos.Open(ctx, project.Path, env)
}

// Project returns the project that a call means, and registers a repository on its first use.
func (e *Engine) Project(ctx context.Context, place Place) (project policy.Project, repo *workspace.Repo, err error) {
	if repo, err = e.Repository(ctx, place); err != nil {
		return project, nil, err
	}
	if err := e.Ready(ctx); err != nil {
		return project, nil, err
	}
	if place.Project != "" && !filepath.IsAbs(place.Project) {
		project, err = catalog.Get[policy.Project](ctx, e.Store.Reader, place.Project)
		return project, repo, err
	}
	project, known, err := projectAt(ctx, e.Store.Reader, repo.Root)
	if known || err != nil {
		return project, repo, err
	}
	err = e.Store.Update(ctx, func(tx store.Tx) error {
		if project, known, err = projectAt(ctx, tx.Reader, repo.Root); known || err != nil {
			return err
		}
		return tx.Put(ctx, project)
	})
	return project, repo, err
}

// projectAt finds the project with that path, or else makes one up under a free name.
func projectAt(ctx context.Context, r store.Reader, root string) (project policy.Project, known bool, err error) {
	projects, err := store.Items[policy.Project](ctx, r.Mentioning(root))
	if i := slices.IndexFunc(projects, func(p policy.Project) bool { return p.Path == root }); i >= 0 {
		return projects[i], true, nil
	}
	taken, namesErr := r.Names(ctx, policy.Projects)
	// A token for a project that was deleted must not come by a namesake.
	tokens, tokensErr := r.Tokens(ctx, "")
	for _, token := range tokens {
		taken = append(taken, token.Projects...)
	}
	stem := cmp.Or(policy.Slug(filepath.Base(root), policy.MaxName-8), "project")
	project = policy.Project{Name: stem, Path: root}
	for n := 2; slices.Contains(taken, project.Name); n++ {
		project.Name = fmt.Sprintf("%s-%d", stem, n)
	}
	return project, false, cmp.Or(err, namesErr, tokensErr)
}

// PutProject creates or patches a project, which is named by name, by its path, or by both.
func (e *Engine) PutProject(ctx context.Context, name, path string, patch func(*policy.Project)) (policy.Project, bool, error) {
	if err := absolute(path); path != "" && err != nil {
		return policy.Project{}, false, err
	}
	var given policy.Project
	if patch(&given); len(given.Setup.Writable) > 0 && e.funder != nil {
		return given, false, errors.New("keelai cannot widen the sandbox: ask the supervisor to set writable")
	}
	if name = policy.Name(name); path != "" || name == "" {
		repo, err := e.Repository(ctx, Place{Project: path})
		if err != nil {
			return policy.Project{}, false, err
		}
		path = repo.Root
		same, known, err := projectAt(ctx, e.Store.Reader, path)
		if err != nil {
			return same, false, err
		}
		if name = cmp.Or(name, same.Name); known && name != same.Name {
			return same, false, fmt.Errorf("%s is already the project %q: pass that name, or delete %s first", path, same.Name, same.Ref().URI())
		}
	}
	return catalog.Put(ctx, e.Store, e.actor(), name, func(p *policy.Project) {
		p.Name, p.Path = name, cmp.Or(path, p.Path)
		patch(p)
	})
}

// ProjectName returns the name of a project that is given by name or by path. It registers nothing.
func (e *Engine) ProjectName(ctx context.Context, given string) (string, error) {
	if e.Caller.Scoped() {
		return e.scopedPlace(ctx, Place{Project: given})
	} else if !filepath.IsAbs(given) {
		project, err := catalog.Get[policy.Project](ctx, e.Store.Reader, given)
		return project.Name, err
	}
	repo, err := workspace.Open(ctx, given, e.env())
	if err != nil {
		return "", err
	}
	project, _, err := projectAt(ctx, e.Store.Reader, repo.Root)
	return project.Name, err
}
