package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/engine/check"
	"keel/engine/planning"
	"keel/policy"
	"keel/policy/plan"
	"keel/policy/plan/planfile"
	"keel/store"
)

// Verify runs the commands, or else the project's checks, on the checkout as it stands, and checks its PLAN.md.
func (i Inspection) Verify(ctx context.Context, commands []string) (planning.Verification, error) {
	var q check.Query
	runner, err := i.runner(ctx, &q)
	if err != nil {
		return planning.Verification{}, err
	}
	if len(commands) > 0 {
		q.Checks = nil
	}
	for _, command := range commands {
		if strings.TrimSpace(command) == "" {
			return planning.Verification{}, errors.New("a check is blank, and so would always pass: give it a command")
		}
		q.Checks = append(q.Checks, policy.NamedCheck(command))
	}
	return planning.Verify(ctx, runner, q.Checks), nil
}

// FanOut opens a session for the ready tasks of the checkout's approved PLAN.md: those of one parallel group or, given "", all.
func (i Inspection) FanOut(ctx context.Context, by policy.Actor, req Request, group string) (s policy.Session, err error) {
	f, err := i.readPlan()
	if err != nil {
		return s, err
	} else if !f.Approved {
		return s, fmt.Errorf("%s is a draft: once a person approves it, write **Plan status: APPROVED** in it", f.Name)
	}
	ready, err := f.Ready(group)
	if err == nil {
		err = i.engine.maySupervise(ctx)
	}
	if err != nil {
		return s, err
	}
	req.Project, req.Goal, req.Plan, req.SkipGate = i.Repo.Root, ready.Objective, &ready, planfile.PlanName+" says that it is approved"
	return i.engine.Open(ctx, by, "", req)
}

// PlanFile is a session's plan as a file has to hold it, complete in itself, and how far each node is. It is nil if there is no plan.
func PlanFile(s policy.Session) (*plan.Plan, map[string]planfile.Mark) {
	current := s.CurrentPlan()
	if current == nil {
		return nil, nil
	}
	p, marks, listed := *current, map[string]planfile.Mark{}, map[string]string{}
	for _, spec := range p.Nodes {
		listed[spec.ID] = spec.Hash()
	}
	var finished []plan.Node
	for _, n := range s.Nodes {
		// A draft may leave out a finished node that others need, or give it new work.
		if leftOut := listed[n.ID] == ""; !n.Planned() || leftOut && n.State != policy.NodeDone || !leftOut && listed[n.ID] != n.Spec.Hash() {
			continue
		} else if leftOut {
			finished = append(finished, *n.Spec)
		}
		marks[n.ID] = map[policy.NodeState]planfile.Mark{policy.NodeDone: planfile.Done, policy.NodeRunning: planfile.Doing, policy.NodePaused: planfile.Blocked}[n.State]
	}
	p.Nodes = slices.Concat(finished, p.Nodes)
	for i, n := range p.Nodes {
		if len(n.Verify)+len(n.Rubric) == 0 {
			for _, c := range s.Checks {
				p.Nodes[i].Verify = append(p.Nodes[i].Verify, c.Command)
			}
		}
	}
	return &p, marks
}

// Progress tells a session's checkpoints. Each depends on its own event alone, so a longer log only adds entries.
func (e *Engine) Progress(ctx context.Context, session string) (entries []planfile.Entry, err error) {
	kinds := []policy.EventKind{policy.Planned, policy.Closed, policy.Found, policy.Asked, policy.Answered, policy.Ended, policy.Delivered}
	log, err := e.Store.Events(ctx, session, store.Selection{Kinds: kinds})
	for _, logged := range log {
		entry := planfile.Entry{At: logged.At, Next: "Session " + session + " goes on with the tasks that are not done."}
		switch event := logged.Event; event.Kind {
		case policy.Planned:
			entry.Decided = event.Text
		case policy.Closed:
			entry.Did = event.Text
		case policy.Found:
			entry.Blocked, entry.Next = event.Text, "Repair node "+event.Node+"."
		case policy.Asked:
			entry.Blocked, entry.Next = event.Decision.Question, "Answer decision "+event.Decision.ID+"."
		case policy.Answered:
			entry.Decided = fmt.Sprintf("The %s answered %s: %s %s", event.Answer.By, event.Answer.Decision, event.Answer.Text, event.Answer.Note)
		case policy.Delivered:
			entry.Did, entry.Next = fmt.Sprintf("Session %s was delivered as %s.", session, event.Delivery.As), ""
		case policy.Ended:
			if entry.Did, entry.Next = fmt.Sprintf("Session %s ended as %s.", session, event.State), "Take its result."; event.State != policy.Done {
				entry.Blocked, entry.Next = event.Text, "Resume it with a message, or do the rest another way."
			}
		}
		entries = append(entries, entry)
	}
	return entries, err
}

// ExportPlan writes a session's plan, seals and progress into its repository, and lists the files.
func (e *Engine) ExportPlan(ctx context.Context, s policy.Session, force bool) (names []string, err error) {
	if err := e.maySupervise(ctx); err != nil {
		return nil, err
	} else if s.Project.Path == "" {
		return nil, fmt.Errorf("session %s has no repository to write to: read keel://sessions/%[1]s/progress.md", s.ID)
	}
	folder := planning.Folder(s.Project.Path)
	if p, marks := PlanFile(s); p != nil {
		numbers := planfile.Numbers(*p)
		if err := folder.WritePlan(*p, s.Draft == nil, marks, force); err != nil {
			return nil, err
		}
		names = append(names, planfile.PlanName)
		for _, n := range s.Nodes {
			if marks[n.ID] != planfile.Done {
				continue
			}
			seal, err := e.sealOf(ctx, s, n, numbers[n.ID])
			if err == nil && seal.Artifacts != nil {
				names, err = append(names, planfile.SealName(seal.Task)), folder.WriteSeal(seal)
			}
			if err != nil {
				return names, err
			}
		}
	}
	entries, err := e.Progress(ctx, s.ID)
	if err != nil {
		return names, err
	}
	return append(names, planfile.ProgressName), folder.AddProgress(entries)
}

// sealOf puts a node's checker verdict in a file's terms. It has no artifacts unless that verdict still holds for the session's head.
func (e *Engine) sealOf(ctx context.Context, s policy.Session, n *policy.Node, task string) (seal planfile.Seal, err error) {
	if !slices.ContainsFunc(n.Seals, func(seal policy.Seal) bool { return seal.Duty == policy.Checker && !seal.Lapsed }) {
		return seal, nil
	}
	turns, err := e.Store.Events(ctx, s.ID, store.Selection{Node: n.ID, Kinds: []policy.EventKind{policy.TurnEnded}})
	if err != nil {
		return seal, err
	}
	for _, turn := range slices.Backward(turns) {
		if turn.Duty != policy.Checker || turn.Result.Outcome == nil {
			continue
		}
		repo, err := e.repoOf(ctx, s)
		if err != nil {
			return seal, err
		}
		tree, err := repo.Files(ctx, s.Head.ID)
		if err != nil {
			return seal, err
		}
		files, err := tree.ReadAll(n.Files)
		return planfile.Sealed(task, turn.At, "session "+s.ID, files, *turn.Result.Outcome), err
	}
	return seal, nil
}
