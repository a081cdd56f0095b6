package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/plan"
	"keel/policy/plan/planfile"
	"keel/store"
)

// ReadPlan reads the work that is left in a PLAN.md. With no path, there is no plan.
func (e *Engine) ReadPlan(ctx context.Context, place Place, path string) (*plan.Plan, error) {
	if path == "" {
		return nil, nil
	}
	if !filepath.IsAbs(path) || e.Caller.Scoped() {
		repo, err := e.Repository(ctx, place)
		if err != nil {
			return nil, err
		}
		if _, err := fs.Stat(workspace.Inside(repo.Root), filepath.Clean(path)); err != nil && e.Caller.Scoped() {
			return nil, fmt.Errorf("%w: give the path of a plan from the repository's top", errNoPaths)
		}
		path = filepath.Join(repo.Root, path)
	}
	text, err := e.contentOf(Attachment{Path: path})
	if err != nil {
		return nil, fmt.Errorf("read the plan %s: %w", path, err)
	}
	file, err := planfile.Parse(path, text)
	if err != nil {
		return nil, err
	}
	p, err := file.Runnable()
	return &p, err
}

// Revise puts a new plan before the gate. Finished work stays.
func (e *Engine) Revise(ctx context.Context, by policy.Actor, key, session string, p plan.Plan) (policy.Session, error) {
	return e.steer(ctx, e.callOf(key, []string{session, p.Hash()}), session, policy.Event{Kind: policy.Revised, By: by, Plan: &p})
}

// Retry runs one node again.
func (e *Engine) Retry(ctx context.Context, by policy.Actor, key, session, node string) (policy.Session, error) {
	return e.steer(ctx, e.callOf(key, []string{session, node}), session, policy.Event{Kind: policy.Retried, By: by, Node: node})
}

// Swap gives a session another workflow, which it can take only before its first turn.
func (e *Engine) Swap(ctx context.Context, by policy.Actor, id, workflow string) (policy.Session, error) {
	old, err := e.Session(ctx, id)
	started := fmt.Errorf("session %s has begun, so its workflow is fixed: open another, with hold if you want to choose later", id)
	if err != nil {
		return old, err
	} else if old.Turns > 0 || old.End != "" {
		return old, started
	} else if err := old.Workflow.Reserved(by); err != nil {
		return old, err
	}
	var req Request
	if err := json.Unmarshal(old.Request, &req); err != nil {
		return old, err
	}
	req.Goal, req.Workflow = old.Goal, workflow
	if old.Rules.Has(policy.GatePlan) {
		req.Plan = old.CurrentPlan()
	}
	s, err := e.draft(ctx, by, old.ID, req)
	if err != nil {
		return old, err
	} else if by == policy.Keelai && s.Limits.BudgetUSD > old.Limits.BudgetUSD {
		return old, policy.ErrKeelaiRaises
	}
	return e.command(ctx, store.Call{}, func(c *change) error {
		if err := c.load(ctx, id); err != nil {
			return err
		} else if c.session.Turns > 0 || c.session.End != "" {
			return started
		}
		// Numbers go on where they were, so that the old graph's jobs and questions fit nothing in the new.
		old = c.session
		s.Seq, s.Runs, s.Decisions = old.Seq, old.Runs, old.Decisions
		for i := range s.Decisions {
			s.Decisions[i].Withdrawn = s.Decisions[i].Answer == nil
		}
		s.Created, s.TraceID, s.TraceParent, s.Attachments, s.Queue = old.Created, old.TraceID, old.TraceParent, old.Attachments, e.ownQueue(s)
		s.Token, s.Sealed = old.Token, old.Sealed
		c.session = s
		if err := c.Rebrief(ctx, s); err != nil {
			return err
		}
		if err := c.begin(ctx, by, req); err != nil {
			return err
		}
		err := c.step(ctx, policy.Event{Kind: policy.Noted, By: by, Text: fmt.Sprintf("The workflow is now %s, in place of %s.", s.Workflow.Name, old.Workflow.Name)})
		for _, input := range slices.Concat(inboxes(old)...) {
			if input.Kind == policy.InputMessage && err == nil {
				err = c.step(ctx, policy.Event{Kind: policy.Said, By: by, Input: &input})
			}
		}
		return err
	})
}

func inboxes(s policy.Session) (all [][]policy.Input) {
	for _, n := range s.Nodes {
		all = append(all, n.Inbox)
	}
	return all
}

// Submission is the result of a turn of the manual provider.
type Submission struct {
	Session string
	// Node is needed only when several turns are out.
	Node   string
	Answer string
	// Patch is a unified diff, for a worker who cannot reach the worktree.
	Patch string
}

// Submit ends a manual turn. Its edits go through the same checks and gates as any agent's.
func (e *Engine) Submit(ctx context.Context, by policy.Actor, sub Submission) (policy.Session, error) {
	s, err := e.Session(ctx, sub.Session)
	if err != nil {
		return s, err
	}
	var nodes []string
	out := slices.DeleteFunc(s.Pending(), func(d policy.Decision) bool {
		return d.Kind != policy.DecideManual || sub.Node != "" && d.Node != policy.Name(sub.Node)
	})
	for _, d := range out {
		nodes = append(nodes, d.Node)
	}
	switch {
	case len(out) == 0:
		return s, fmt.Errorf("session %s has no such manual turn out: call wait", s.ID)
	case len(out) > 1:
		return s, fmt.Errorf("several turns are out: pass node, one of %s", policy.List(nodes, 20))
	}
	if sub.Patch != "" {
		if err := e.applyPatch(ctx, s, s.Node(out[0].Node), sub.Patch); err != nil {
			return s, err
		}
	}
	return e.Answer(ctx, by, policy.Answer{Decision: out[0].ID, Text: cmp.Or(sub.Answer, "(no answer)")})
}

func (e *Engine) applyPatch(ctx context.Context, s policy.Session, node *policy.Node, patch string) error {
	if !node.Writes() || node.Duty != policy.Work {
		return errors.New("this turn is read-only, so it takes no patch")
	}
	repo, worktree, err := e.checkout(ctx, s, node, nil)
	if err != nil {
		return err
	}
	head, err := worktree.Checkpoint(ctx, commitMessage(s, ""))
	if err != nil {
		return err
	}
	if head, err = repo.Apply(ctx, head.ID, []byte(patch)); err != nil {
		return err
	}
	return repo.Advance(ctx, Branch(s, node.Slot), head.ID)
}
