package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"keel/engine/planning"
	"keel/policy"
	"keel/policy/plan"
	"keel/policy/plan/planfile"
)

// maxArtifacts is how many files one checker is shown.
const maxArtifacts = 100

// opinion makes a session one second opinion, on something that no session made: a pre-mortem of a plan, or the checker on a node's files.
type opinion struct {
	duty  policy.Duty
	plan  *plan.Plan
	node  *plan.Node
	files map[string][]byte
}

// Await follows a session until it has ended or waits for a decision.
type Await func(ctx context.Context, session string) error

// seat gives the duty to a new chat's one node, and to the agent that the caller chose.
func (o opinion) seat(s *policy.Session) {
	s.Nodes[0].Duty, s.Nodes[0].Spec, s.Draft, s.Roster = o.duty, o.node, o.plan, s.Roster[:1]
}

// artifactDir keeps the files of a checker's session as they were when it was opened.
func (e *Engine) artifactDir(session string) string { return e.path("sessions", session, "artifact") }

func (e *Engine) keepArtifact(s policy.Session, o opinion) error {
	if s.Workflow.Kind != policy.Talk {
		return errors.New("the workflow chat has been replaced by one that changes files: delete it to get keel's own back")
	} else if s.Agent.Provider == policy.Manual {
		return errors.New("a second opinion needs a fresh context, which the manual provider is not: pass another provider")
	}
	for name, content := range o.files {
		path := filepath.Join(e.artifactDir(s.ID), name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// opine runs the session to its end. Nobody will come back to it, so a decision cancels it.
func (i Inspection) opine(ctx context.Context, by policy.Actor, req Request, o opinion, await Await) (policy.Session, error) {
	e := i.engine
	req.Project, req.Workflow, req.opinion = i.Repo.Root, "chat", &o
	if err := e.maySupervise(ctx); err != nil {
		return policy.Session{}, err
	}
	s, err := e.Open(ctx, by, "", req)
	if err == nil {
		err = await(ctx, s.ID)
	}
	if err == nil {
		s, err = e.Session(ctx, s.ID)
	}
	if err != nil || s.Opinion != nil {
		return s, err
	}
	why := s.Reason
	if pending := s.Pending(); len(pending) > 0 {
		why = pending[0].Question
		_, err = e.Cancel(ctx, by, s.ID, "The command that asked for it has ended.")
	}
	return s, errors.Join(fmt.Errorf("session %s gave no opinion: %s", s.ID, why), err)
}

func (i Inspection) readPlan() (planfile.File, error) {
	return planning.Read(filepath.Join(i.Repo.Root, planfile.PlanName))
}

// Premortem has a fresh context say how the checkout's PLAN.md will fail, and adds that to the file.
func (i Inspection) Premortem(ctx context.Context, by policy.Actor, req Request, await Await) (s policy.Session, err error) {
	f, err := i.readPlan()
	if err != nil {
		return s, err
	} else if faults := f.Check().Errors; faults != nil {
		return s, faults
	}
	req.Goal = "Pre-mortem of " + planfile.PlanName
	if s, err = i.opine(ctx, by, req, opinion{duty: policy.Premortem, plan: new(f.AsWritten())}, await); err != nil {
		return s, err
	}
	return s, planning.Folder(i.Repo.Root).AddRisks(time.Now(), s.Opinion.Risks)
}

// Checker has a fresh context judge copies of a task's files, and seals the verdict with their hashes.
// The paths are absolute, or count from the checkout's root. The files of the task's contract are always among them.
func (i Inspection) Checker(ctx context.Context, by policy.Actor, req Request, task string, paths []string, await Await) (s policy.Session, seal planfile.Seal, err error) {
	f, err := i.readPlan()
	if err != nil {
		return s, seal, err
	}
	row, ok := f.Row(task)
	if !ok || row.Removed {
		return s, seal, fmt.Errorf("%s has no task %q: pass a number from its table", f.Name, task)
	}
	if row.Node.Contract != nil {
		paths = slices.Concat(paths, row.Node.Contract.Out)
	}
	o := opinion{duty: policy.Checker, node: &plan.Node{ID: row.Node.ID, Title: row.Node.Title}}
	if o.files, err = i.readArtifact(paths); err != nil {
		return s, seal, err
	}
	req.Goal = fmt.Sprintf("Check task %s of %s: %s", row.Number, planfile.PlanName, row.Node.Title)
	if s, err = i.opine(ctx, by, req, o, await); err != nil {
		return s, seal, err
	}
	seal = planfile.Sealed(row.Number, time.Now(), string(s.Agent.Provider), o.files, *s.Opinion)
	return s, seal, planning.Folder(i.Repo.Root).WriteSeal(seal)
}

// readArtifact reads each file once, so that the copy and the hash are of the same bytes.
func (i Inspection) readArtifact(paths []string) (map[string][]byte, error) {
	if len(paths) == 0 || len(paths) > maxArtifacts {
		return nil, fmt.Errorf("the checker takes 1 to %d files, and was given %d: name those that the task made", maxArtifacts, len(paths))
	}
	files := map[string][]byte{}
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(i.Repo.Root, path)
		}
		target, err := filepath.EvalSymlinks(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s does not exist, so the task is not ready for the checker", path)
		} else if err != nil {
			return nil, err
		}
		name, _ := filepath.Rel(i.Repo.Root, target)
		if !filepath.IsLocal(name) || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return nil, fmt.Errorf("a seal cannot name %q: copy it into the repository, under a plain name", path)
		}
		if files[name], err = i.engine.contentOf(Attachment{Path: target}); err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
	}
	return files, nil
}
