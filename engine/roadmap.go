package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/roadmap"
	"keel/store"
)

// Desk is where someone reads a roadmap and claims its tasks: the user's checkout, or a turn's worktree.
type Desk struct {
	engine *Engine
	repo   *workspace.Repo
	dir    string
}

// Desk opens the checkout that a call means.
func (e *Engine) Desk(ctx context.Context, place Place) (Desk, error) {
	repo, err := e.Repository(ctx, place)
	if err != nil {
		return Desk{}, err
	}
	return Desk{e, repo, repo.Root}, e.Ready(ctx)
}

// Desk opens the turn's own worktree.
func (t Turn) Desk(ctx context.Context) (Desk, error) {
	e := t.Engine()
	repo, err := e.repoOf(ctx, t.Session)
	return Desk{e, repo, t.Dir}, err
}

// HasRoadmap reports whether the turn's worktree has one.
func (t Turn) HasRoadmap() bool { return roadmap.Exists(os.DirFS(t.Dir)) }

// Writes reports whether the turn may change anything.
func (t Turn) Writes() bool { return t.Node.Writes() && t.Node.Run.Duty == policy.Work }

// Holder is who the turn claims tasks as.
func (t Turn) Holder() roadmap.Holder {
	return roadmap.Holder{Name: cmp.Or(t.Node.Parent, t.Node.ID), Session: t.Session.ID}
}

// readRoadmap follows no link out of the folder.
func readRoadmap(dir string) (*roadmap.Roadmap, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return roadmap.Read(root.FS())
}

// TaskList is a roadmap with its claims.
type TaskList struct {
	*roadmap.Roadmap
	*claims
}

// Tasks reads the roadmap as it stands.
func (d Desk) Tasks(ctx context.Context) (TaskList, error) {
	return d.tasks(ctx, d.engine.Store.Reader)
}

func (d Desk) tasks(ctx context.Context, r store.Reader) (b TaskList, err error) {
	if b.claims, err = claimsOf(ctx, r, d.repo); err != nil {
		return b, err
	}
	if b.Roadmap, err = readRoadmap(d.dir); err != nil || d.dir == d.repo.Root {
		return b, err
	}
	// A worktree lags behind the checkout, and what was finished there since must not be redone.
	for i, t := range b.Tasks {
		if t.Status != roadmap.Done && doneIn(d.repo.Root, t.File) {
			b.Tasks[i].Status = roadmap.Done
		}
	}
	return b, nil
}

func doneIn(dir, file string) bool {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false
	}
	defer root.Close()
	return roadmap.ReadTask(root.FS(), file).Status == roadmap.Done
}

// Claim takes or renews a hold on a task, or with no task takes the first that is ready.
func (d Desk) Claim(ctx context.Context, task string, by roadmap.Holder) (claimed roadmap.Task, claim roadmap.Claim, err error) {
	if err := roadmap.ValidHolder(by.Name); err != nil {
		return claimed, claim, err
	}
	// The files are read inside the transaction, or a task could be finished and released between the two.
	err = d.engine.Store.Update(ctx, func(tx store.Tx) error {
		b, err := d.tasks(ctx, tx.Reader)
		if err != nil {
			return err
		}
		if claimed, err = b.pick(ctx, task); err != nil {
			return err
		}
		held, err := b.Held(ctx, claimed)
		if err != nil {
			return err
		}
		if claim, err = claimed.Claim(held, by, time.Now()); err != nil {
			return err
		}
		return tx.PutClaim(ctx, d.repo.CommonDir, claim)
	})
	return claimed, claim, err
}

func (b TaskList) pick(ctx context.Context, task string) (roadmap.Task, error) {
	if task != "" {
		return b.Find(task)
	}
	for _, t := range b.ByPriority() {
		if state, _ := t.Standing(nil); state == roadmap.Ready {
			if held, err := b.Held(ctx, t); held == nil || err != nil {
				return t, err
			}
		}
	}
	return roadmap.Task{}, fmt.Errorf("a task %w: none of the %d is ready. List the roadmap to see why", roadmap.ErrUnavailable, len(b.Tasks))
}

// Release ends the holder's own claim, and returns the task's id. A task that nobody holds is no error.
func (d Desk) Release(ctx context.Context, task string, by roadmap.Holder) (id string, err error) {
	err = d.engine.Store.Update(ctx, func(tx store.Tx) error {
		b, err := d.tasks(ctx, tx.Reader)
		if err != nil {
			return err
		}
		t, err := b.Find(task)
		if err != nil {
			return err
		}
		id = t.ID
		switch held, err := b.Held(ctx, t); {
		case err != nil:
			return err
		case b.rows[id].Holder == by:
			return tx.DeleteClaim(ctx, d.repo.CommonDir, id)
		case held == nil:
			return nil
		case held.Session != "":
			return fmt.Errorf("%s holds task %s until its work is merged or given up: cancel the session if it runs, and else delete its branch", held.Holder, id)
		default:
			return fmt.Errorf("%s holds task %s until %s, and only its holder releases it", held.Holder, id, held.Expires.Format(time.RFC3339))
		}
	})
	return id, err
}

// claims tells a repository's live claims from the lapsed ones. It asks about each session once.
type claims struct {
	store.Reader
	repo    *workspace.Repo
	rows    map[string]roadmap.Claim
	holders map[string][]string
}

func claimsOf(ctx context.Context, r store.Reader, repo *workspace.Repo) (*claims, error) {
	rows, err := r.Claims(ctx, repo.CommonDir)
	return &claims{r, repo, rows, map[string][]string{}}, err
}

// Held returns the task's live claim, or nil.
func (c *claims) Held(ctx context.Context, t roadmap.Task) (live *roadmap.Claim, err error) {
	claim := c.rows[t.ID]
	nodes, asked := c.holders[claim.Session]
	if claim.Session != "" && !asked {
		if nodes, err = c.holdersIn(ctx, claim.Session); err != nil {
			return nil, fmt.Errorf("see whether session %s still holds task %s: %w", claim.Session, t.ID, err)
		}
		c.holders[claim.Session] = nodes
	}
	if time.Now().Before(claim.Expires) || slices.Contains(nodes, claim.Name) {
		live = &claim
	}
	return live, nil
}

// holdersIn lists a session's nodes whose claims stand: while it lives, all that are in its graph,
// and after that those whose finished work is on a branch that waits to be merged.
func (c *claims) holdersIn(ctx context.Context, session string) (nodes []string, err error) {
	s, err := c.Session(ctx, session)
	if err != nil {
		return nil, err
	}
	state := s.State()
	for _, n := range s.Nodes {
		finished := n.Landings > 0 || n.Spec == nil && (state == policy.Done || state == policy.Unproven)
		if finished || !state.Ended() && n.State != policy.NodeDropped {
			nodes = append(nodes, n.ID)
		}
	}
	if !state.Ended() || len(nodes) == 0 {
		return nodes, nil
	}
	if _, err := c.repo.BranchTip(ctx, s.Branch); s.Archived || errors.Is(err, workspace.ErrUnknownRef) {
		return nil, nil
	}
	// It is this checkout's history that counts: where that lacks the work, the task still reads as free.
	if unmerged, err := c.repo.Git(ctx, "rev-list", "-1", s.Head.ID, "--not", "HEAD"); len(unmerged) == 0 {
		return nil, err
	}
	return nodes, nil
}
