package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/roadmap"
)

// planRoadmap gives a request the plan of its base commit's free tasks, and says which it leaves out.
func (e *Engine) planRoadmap(ctx context.Context, req *Request) (unplanned string, err error) {
	if !req.Roadmap {
		return "", nil
	} else if req.Plan != nil {
		return "", errors.New("the roadmap is the session's plan: pass roadmap or a plan, not both")
	}
	repo, err := e.Repository(ctx, req.Place)
	if err != nil {
		return "", err
	}
	r, err := roadmapAt(ctx, repo, cmp.Or(req.Base, "HEAD"))
	if err != nil {
		return "", fmt.Errorf("%w. A session reads the tasks from its base commit, so commit them first", err)
	}
	claims, err := claimsOf(ctx, e.Store.Reader, repo)
	if err != nil {
		return "", err
	}
	held := map[string]*roadmap.Claim{}
	for _, t := range r.Tasks {
		if t.Status == roadmap.Done {
			continue
		} else if held[t.ID], err = claims.Held(ctx, t); err != nil {
			return "", err
		}
	}
	p, left := r.Plan(held)
	if len(left) > 0 {
		unplanned = "These tasks are left out. " + policy.Visible(policy.List(left, 5)) + "."
	}
	if len(p.Nodes) == 0 {
		return "", errors.New(strings.TrimSpace("the base commit's roadmap has no task that is free to do. " + unplanned))
	}
	req.Plan, req.Goal = &p, cmp.Or(strings.TrimSpace(req.Goal), "Work through the roadmap")
	return unplanned, nil
}

func roadmapAt(ctx context.Context, repo *workspace.Repo, ref string) (*roadmap.Roadmap, error) {
	commit, err := repo.Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	files, err := repo.Files(ctx, commit.ID)
	if err != nil {
		return nil, err
	}
	contents, err := files.ReadAll(slices.DeleteFunc(slices.Clone(files.Names()), func(name string) bool {
		return !strings.HasPrefix(name, roadmap.Folder+"/") || !strings.HasSuffix(name, ".md")
	}))
	if err != nil {
		return nil, err
	}
	return roadmap.Read(preloaded{files, contents})
}

// preloaded spares a start of git for each of the files that were read together.
type preloaded struct {
	*workspace.Files
	contents map[string][]byte
}

func (p preloaded) ReadFile(name string) ([]byte, error) {
	if data, ok := p.contents[name]; ok {
		return data, nil
	}
	return p.Files.ReadFile(name)
}

// holdTask claims a node's task in the transaction that starts its run, and says why if it cannot.
// It does so for every run, since a claim lapses while its session is cancelled. The graph sees to the blockers.
func (e *Engine) holdTask(ctx context.Context, c *change, node *policy.Node) error {
	repo, err := e.repoOf(ctx, c.session)
	if err != nil {
		return err
	}
	claims, err := claimsOf(ctx, c.Reader, repo)
	if err != nil {
		return err
	}
	task := roadmap.Task{ID: roadmap.IDOf(node.Task()), Status: roadmap.Free}
	if doneIn(repo.Root, node.Task()) {
		task.Status = roadmap.Done
	}
	held, err := claims.Held(ctx, task)
	if err != nil {
		return err
	}
	claim, err := task.Claim(held, roadmap.Holder{Name: node.Spec.ID, Session: c.session.ID}, time.Now())
	if err != nil {
		return err
	}
	return c.PutClaim(ctx, repo.CommonDir, claim)
}

// markDone sets a task's status in its node's worktree, so that the tree that is proved is the one that lands.
// Any other task that the agent called done is set back, since nothing has judged it.
func (e *Engine) markDone(ctx context.Context, s policy.Session, node *policy.Node, dir string) error {
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return err
	}
	before, err := roadmapAt(ctx, repo, node.Start.ID)
	if errors.Is(err, roadmap.ErrNone) {
		return nil
	} else if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, t := range before.Tasks {
		if t.File == node.Task() {
			err = setStatus(root, t.File, roadmap.Done)
		} else if t.Status != roadmap.Done && t.Status != "" && roadmap.ReadTask(root.FS(), t.File).Status == roadmap.Done {
			err = setStatus(root, t.File, t.Status)
		}
		// A file that the agent has moved away has left the roadmap.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("set the status in %s: %w", t.File, err)
		}
	}
	return nil
}

func setStatus(root *os.Root, file string, status roadmap.Status) error {
	data, err := root.ReadFile(file)
	if err == nil {
		data, err = roadmap.SetStatus(data, status)
	}
	if err != nil {
		return err
	}
	return root.WriteFile(file, data, 0o644)
}
