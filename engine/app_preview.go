package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"keel/config/progress"
	"keel/engine/app"
	"keel/engine/catalog"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

func (e *Engine) newPreviews() *app.Previews {
	c := e.Config.Preview
	return &app.Previews{Dir: e.path("cache", "previews"), Chromium: c.Chromium, Hosts: c.AllowHosts, Idle: c.Idle, Max: c.Max, Meter: e.meterPreview, Backend: e.draftBackend}
}

// Preview shows a checkout as it stands, or a plain folder. It registers no project.
func (e *Engine) Preview(ctx context.Context, place Place, request app.Request) (app.Result, error) {
	defer progress.Begin(ctx, "Building the app and loading it").End()
	var project policy.Project
	repo, err := e.Repository(ctx, place)
	if info, _ := os.Stat(place.Project); errors.Is(err, workspace.ErrNotRepository) && info != nil && info.IsDir() {
		project.Path, err = place.Project, nil
	} else if err == nil {
		project, err = e.knownProject(ctx, repo.Root)
		// A path into a repository means the app that is there.
		if dir, _ := filepath.EvalSymlinks(place.Project); filepath.IsAbs(dir) && request.Dir == "" && app.IsAt(dir) {
			request.Dir, _ = filepath.Rel(repo.Root, dir)
		}
	}
	if err != nil {
		return app.Result{}, err
	}
	return e.previews.Folder(ctx, app.Source{
		Key: project.Path, Project: project.Path, Root: project.Path, Env: e.env(), Confine: e.Confinement(project), Timeout: e.Config.Limits.CheckTimeout,
	}, request)
}

// knownProject is the saved project of a repository, if there is a store that has one.
func (e *Engine) knownProject(ctx context.Context, root string) (project policy.Project, err error) {
	if project.Path = root; !e.HasStore() {
		return project, nil
	} else if err = e.Ready(ctx); err == nil {
		project, _, err = projectAt(ctx, e.Store.Reader, root)
	}
	return project, err
}

// PreviewSession shows the latest commit of a session.
func (e *Engine) PreviewSession(ctx context.Context, id string, request app.Request) (r app.Result, err error) {
	if err := e.Ready(ctx); err != nil {
		return r, err
	}
	s, err := e.Session(ctx, id)
	if err != nil {
		return r, err
	} else if s.Head.ID == "" {
		return r, fmt.Errorf("session %s has no repository: pass project", s.ID)
	}
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return r, err
	}
	tree, err := repo.Scratch(ctx, e.path("scratch", "shown"), s.Head.ID)
	if err != nil {
		return r, err
	}
	defer tree.Close()
	return e.previews.Folder(ctx, e.sourceOf(s, tree.Path), request)
}

// PreviewTurn shows a turn's working folder as it stands.
func (e *Engine) PreviewTurn(ctx context.Context, turn Turn, request app.Request) (app.Result, error) {
	return e.previews.Folder(ctx, e.sourceOf(turn.Session, turn.Dir), request)
}

func (e *Engine) sourceOf(s policy.Session, dir string) app.Source {
	return app.Source{Key: s.ID + dir, Project: s.Project.Path, Root: dir, Env: sessionEnv(s), Confine: e.confinementOf(s), Timeout: s.Limits.CheckTimeout}
}

// AwaitPreviews returns when this process's previews have stopped, or ctx ends.
func (e *Engine) AwaitPreviews(ctx context.Context) { e.previews.Wait(ctx) }

// foundApp makes the repository and the project of a new app, where the request asks for one in a vacant folder.
func (e *Engine) foundApp(ctx context.Context, req *Request) error {
	if req.Workflow == "" || e.Caller.Scoped() {
		return nil
	}
	workflow, err := catalog.Get[policy.Workflow](ctx, e.Store.Reader, req.Workflow)
	if err != nil || workflow.Kind != policy.App {
		return err
	}
	cwd, _ := os.Getwd()
	dir := cmp.Or(req.Project, e.named, cmp.Or(req.Roots...), cwd)
	if !filepath.IsAbs(dir) {
		if _, err = e.Repository(ctx, req.Place); errors.Is(err, store.ErrNotFound) {
			return fmt.Errorf("%w. For a new app, give a folder's path in place of a name", err)
		}
		return err
	}
	if req.Project = dir; !app.Vacant(ctx, dir, e.env()) {
		repo, err := e.Repository(ctx, req.Place)
		if resolved, _ := filepath.EvalSymlinks(dir); errors.Is(err, workspace.ErrNotRepository) || err == nil && repo.Root != resolved {
			return fmt.Errorf("%s is not empty, and keel overwrites nothing: pass project, an empty or new folder for a new app, or the top of an app's git repository", dir)
		}
		return err
	}
	// All that can be refused without a repository is refused before the folder is touched.
	rules := workflow.Rules()
	rules.Ensemble, err = attempts(req.Ensemble, rules, workflow.Kind)
	if err := cmp.Or(err, req.valid(), e.previews.Ready(e.env())); err != nil {
		return err
	} else if _, err := e.staff(ctx, *req, policy.Project{}, workflow, rules); err != nil {
		return err
	}
	if err := app.Create(ctx, dir, e.env()); err != nil {
		return fmt.Errorf("make the app in %s: %w", dir, err)
	}
	_, _, err = e.PutProject(ctx, "", dir, func(p *policy.Project) { p.Workflow = policy.AppWorkflow })
	return err
}

// admitApp refuses an app session that no browser could ever pass.
func (e *Engine) admitApp(s policy.Session) error {
	if s.Workflow.Kind != policy.App {
		return nil
	} else if slices.Contains(s.Checks, policy.NamedCheck(policy.BrowserCheck)) && !app.IsAt(s.Project.Path) {
		return fmt.Errorf("%s holds no web app at its top: for a new one pass project, an empty or new folder; for one in a subfolder, the check `keel preview --dir FOLDER`", s.Project.Path)
	}
	return e.previews.Ready(s.Env)
}

// settle moves an app's folder to the work that has just been proved.
func (e *Engine) settle(ctx context.Context, repo *workspace.Repo, s policy.Session, tip policy.Commit) {
	if !s.Settles() || s.End != policy.Done || tip != s.Head {
		return
	}
	event := policy.Event{Kind: policy.Delivered, Delivery: &policy.Delivery{As: AsFastForward, Commit: tip.ID, Where: s.Target}}
	if _, err := e.handOver(ctx, repo, s, Handover{As: AsFastForward, Target: s.Target}); err != nil {
		event = policy.Event{Kind: policy.Noted, Text: "The project's folder is left as it is: " + err.Error()}
	}
	_, _ = e.apply(ctx, s.ID, event) // Without it, the report asks for deliver, which does the same.
}
