package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"keel/engine/catalog"
	"keel/policy"
	"keel/policy/requirement"
	"keel/policy/roadmap"
	"keel/store"
)

const (
	// requirementGroup is the roadmap's group for the tasks that were requirements.
	requirementGroup = "90-requirements"
	// mostRequirements bounds what one project may have open with another.
	mostRequirements = 200
)

// Party is someone who opens and moves requirements.
type Party struct {
	engine *Engine
	by     string
	// A turn has a session and a project, which fixes its side, and writes only in dir.
	session, project, dir string
}

// Party is the supervisor or a person, who acts for either side.
func (e *Engine) Party(by policy.Actor) Party { return Party{engine: e, by: string(by)} }

// Party is the turn's agent, who acts for the session's project.
func (t Turn) Party() Party {
	return Party{t.Engine(), "@" + t.Session.Agent.Handle, t.Session.ID, t.Session.Project.Name, t.Dir}
}

// Neighbours lists the projects that the turn can ask for something.
func (t Turn) Neighbours(ctx context.Context) ([]string, error) {
	names, err := t.Engine().Store.Names(ctx, policy.Projects)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return name == t.Session.Project.Name }), err
}

// HasRequirements reports whether the turn has a requirement to read, or a project to open one with.
func (t Turn) HasRequirements(ctx context.Context) bool {
	if t.Session.Project.Name == "" {
		return false
	}
	if others, _ := t.Neighbours(ctx); len(others) > 0 { // A failing store ends the turn by other means.
		return true
	}
	live, _ := t.Engine().Store.Requirements(ctx, t.Session.Project.Name, true)
	return len(live) > 0
}

func (p Party) sign(m requirement.Move) requirement.Move {
	m.By, m.Session, m.At = p.by, p.session, time.Now().UTC()
	return m
}

// Open opens a requirement. Asking again for one that is live returns it.
func (p Party) Open(ctx context.Context, r requirement.Requirement, m requirement.Move) (requirement.Requirement, error) {
	if r.ID = newID(); p.project != "" {
		r.Origin, m.Side = p.project, requirement.Origin
	}
	for _, name := range []*string{&r.Origin, &r.Target} {
		if *name == "" {
			return r, errors.New("a new requirement needs both its projects: the origin that asks, and the target")
		} else if p.project != "" && strings.Contains(*name, "/") {
			return r, fmt.Errorf("%q is no project's name: call list_requirements for the names", *name)
		}
		project, _, err := p.engine.Project(ctx, Place{Project: *name})
		if *name = project.Name; err != nil {
			return r, err
		}
	}
	r, err := requirement.New(r, p.sign(m))
	if err != nil {
		return r, err
	}
	err = p.engine.Store.Update(ctx, func(tx store.Tx) error {
		live, err := tx.Requirements(ctx, r.Origin, true)
		live = slices.DeleteFunc(live, func(other requirement.Requirement) bool { return other.Origin != r.Origin || other.Target != r.Target })
		if i := slices.IndexFunc(live, func(other requirement.Requirement) bool { return other.Title == r.Title }); i >= 0 {
			same, err := tx.Requirement(ctx, live[i].ID)
			if err == nil && same.Details != r.Details {
				err = fmt.Errorf("requirement %s has that title and other details: add to it with the action comment, or give a new title", same.ID)
			}
			r = same
			return err
		} else if err != nil || len(live) >= mostRequirements {
			return cmp.Or(err, fmt.Errorf("%s has %d live requirements of %s, which is the limit: close or cancel some", r.Origin, len(live), r.Target))
		}
		return tx.PutRequirement(ctx, r)
	})
	return r, err
}

// Requirement reads one requirement. To a turn, those between other projects do not exist.
func (p Party) Requirement(ctx context.Context, id string) (requirement.Requirement, error) {
	return p.find(ctx, p.engine.Store.Reader, id)
}

func (p Party) find(ctx context.Context, reader store.Reader, id string) (requirement.Requirement, error) {
	r, err := reader.Requirement(ctx, policy.Name(id))
	if errors.Is(err, store.ErrNotFound) && p.project == "" {
		return r, fmt.Errorf("requirement %.80q %w: read keel://requirements", id, err)
	} else if errors.Is(err, store.ErrNotFound) || err == nil && p.project != "" && r.SideOf(p.project) == "" {
		return requirement.Requirement{}, fmt.Errorf("requirement %.80q %w: call list_requirements", id, store.ErrNotFound)
	}
	return r, err
}

// Move moves a requirement. A turn's side is its project's, whatever the move says.
func (p Party) Move(ctx context.Context, id string, m requirement.Move) (r requirement.Requirement, err error) {
	err = p.engine.Store.Update(ctx, func(tx store.Tx) error {
		if r, err = p.find(ctx, tx.Reader, id); err != nil {
			return err
		}
		if p.project != "" {
			m.Side = r.SideOf(p.project)
		}
		if r, err = r.Step(p.sign(m)); err != nil {
			return err
		}
		if m.Action == requirement.MakeTask {
			if r.Task, err = p.makeTask(ctx, tx.Reader, r); err != nil {
				return err
			}
		}
		return tx.PutRequirement(ctx, r)
	})
	return r, err
}

// makeTask adds the requirement to the roadmap in the turn's worktree, or else in the target's
// checkout, unless it is there already. It overwrites nothing.
func (p Party) makeTask(ctx context.Context, reader store.Reader, r requirement.Requirement) (id string, err error) {
	dir := p.dir
	if dir == "" {
		target, err := catalog.Get[policy.Project](ctx, reader, r.Target)
		if dir = target.Path; err != nil {
			return "", err
		} else if target.ReadOnly {
			return "", fmt.Errorf("project %s is read-only, so keel adds no task to it: write the task there yourself", r.Target)
		}
	}
	existing, err := readRoadmap(dir)
	if err != nil && !errors.Is(err, roadmap.ErrNone) {
		return "", err
	} else if err == nil {
		if i := slices.IndexFunc(existing.Tasks, func(t roadmap.Task) bool { return t.ID == r.Task && strings.Contains(t.Text(), r.ID) }); i >= 0 {
			return r.Task, nil
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	files := existing.Add(requirementGroup, r.Title, r.TaskText())
	for i, file := range files {
		if err := create(root, file); err != nil && (i == 0 || !errors.Is(err, fs.ErrExist)) {
			return "", fmt.Errorf("add the task to %s: %w", dir, err)
		}
	}
	return roadmap.Parse(files[0].Path, nil).ID, nil
}

func create(root *os.Root, file roadmap.File) error {
	if err := root.MkdirAll(path.Dir(file.Path), 0o755); err != nil {
		return err
	}
	f, err := root.OpenFile(file.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(file.Text)
	return errors.Join(err, f.Close())
}

// SideOf is a turn's side of a requirement.
func (p Party) SideOf(r requirement.Requirement) requirement.Side { return r.SideOf(p.project) }

// awaiting lists the requirements that wait for a turn's project. A second opinion is told none.
func (e *Engine) awaiting(ctx context.Context, s policy.Session, node *policy.Node) ([]requirement.Requirement, error) {
	if s.Project.Name == "" || node.Run.Duty != policy.Work || node.Kind == policy.Consultation || s.Supervises() {
		return nil, nil
	}
	live, err := e.Store.Requirements(ctx, s.Project.Name, true)
	return slices.DeleteFunc(live, func(r requirement.Requirement) bool { return r.Awaits() != r.SideOf(s.Project.Name) }), err
}
