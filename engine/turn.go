package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"keel/config/scrub"
	"keel/policy"
	"keel/store"
	"keel/turn"
	"keel/turn/prompt"
)

// runTurn runs one turn, and commits its edits however it ends.
func (e *Engine) runTurn(ctx context.Context, s policy.Session, node *policy.Node, task store.Task) policy.Event {
	event := policy.Event{Kind: policy.TurnEnded}
	failed := func(ending policy.Ending, err error) policy.Event {
		event.Result = cmp.Or(event.Result, &policy.TurnResult{})
		event.Result.Ending, event.Result.Detail = ending, err.Error()
		if ctx.Err() != nil {
			event.Result.Ending = policy.Interrupted
		}
		return event
	}
	member, ready := memberOf(s, node), e.spares.take(s.ID, node)
	defer ready.release()
	if _, missing := secretValues(member.Access.Secrets); len(missing) > 0 {
		return failed(policy.NotLoggedIn, fmt.Errorf("the session needs %s, which is not set where it was resumed", strings.Join(missing, " and ")))
	}
	place, err := e.workplace(ctx, s, node, task, ready)
	defer place.leave()
	if err != nil {
		return failed(policy.NoWorktree, err)
	}
	place.kit, place.printed, err = e.equip(ctx, s, node, task, member.Agent, place)
	defer place.kit.Close()
	if err != nil {
		return failed(policy.Blocked, err)
	}
	sent, err := e.prompt(ctx, s, node, member.Agent, place)
	if err != nil {
		return failed(policy.Crashed, err)
	}

	var declared *policy.Outcome
	if member.Agent.Provider == policy.Manual {
		event.Result = handOut(s, node, place)
	} else if event.Result, declared, err = e.runAgent(ctx, s, node, task, member, place, sent, ready); err != nil {
		return failed(policy.Crashed, err)
	}
	place.kit.Close()
	endHooks(ctx, place.kit, event.Result, declared)
	if place.worktree != nil {
		if on := place.worktree.Branch(); on != "" && on != Branch(s, node.Slot) {
			event.Text = fmt.Sprintf("In turn %d the agent switched to the branch %s, and may have made or moved it: see `git reflog %[2]s`.", node.Run.Turn, on)
		}
		outcome := cmp.Or(declared, event.Result.Outcome, &policy.Outcome{})
		if node.Task() != "" && outcome.Status == policy.OutcomeDone {
			if err := e.markDone(context.WithoutCancel(ctx), s, node, place.dir); err != nil {
				event = failed(policy.Crashed, err)
			}
		}
		if event.Head, event.Leak, err = e.checkpoint(context.WithoutCancel(ctx), s, node, place.worktree, outcome.Summary); err != nil {
			if _, gone := os.Stat(place.dir); gone != nil {
				return failed(policy.NoWorktree, errors.New("the worktree was deleted during the turn, and that turn's edits with it"))
			}
			return failed(policy.NoWorktree, fmt.Errorf("the edits are in %s, but could not be committed: %w", place.dir, err))
		}
		if s.Upgrade != nil && outcome.Status == policy.OutcomeDone && !s.Rules.Unrecorded {
			if head, err := e.rememberRepair(context.WithoutCancel(ctx), s, event.Head, outcome.Summary); err == nil {
				event.Head = head
			} else {
				event.Text += " The repair could not be recorded: " + err.Error()
			}
		}
	}
	return event
}

// memberOf is who runs the node's turn, and on what.
func memberOf(s policy.Session, node *policy.Node) policy.Member {
	member := s.Runner(node.Run.Agent, node.Run.Runner)
	if node.Run.Duty == policy.Work && node.Run.Runner.Index == 0 {
		member.Agent.Model = cmp.Or(node.Model, member.Agent.Model)
	}
	return member
}

// runAgent runs the member's CLI, and also returns what it declared through its tools.
func (e *Engine) runAgent(ctx context.Context, s policy.Session, node *policy.Node, task store.Task, member policy.Member, place workplace, sent prompt.Prompt, ready *provisions) (_ *policy.TurnResult, _ *policy.Outcome, err error) {
	spec := e.specOf(s, node, member, place, sent)
	if spec.Key, err = e.storedKey(ctx, member); err != nil {
		return &policy.TurnResult{Ending: policy.NotLoggedIn, Detail: err.Error()}, nil, nil
	}
	if place.worktree != nil && turn.Waits(member.Agent.Provider) {
		e.spares.noteEnv(place.dir, place.env)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	recorder := e.newRecorder(s.ID, task.Run, stop)
	t := Turn{Session: s, Node: node, Dir: place.dir, Kit: place.kit, recorder: recorder}
	run, name, door := e.RunAgent, tag(task), ready.door
	if e.takeOver(ctx, ready, t, place, spec, task) {
		defer os.Remove(e.path("run", name))
		run, name = ready.cli.Run, ready.tag
	} else if door, err = e.endpoint.Open(t); err != nil {
		return nil, nil, err
	}
	result := run(ctx, e.entering(spec, name, door), recorder.observe)
	door.Close()
	return &result, recorder.close(), nil
}

// entering gives a spec the tag of its processes, and its way to keel's tools.
func (e *Engine) entering(spec turn.Spec, tag string, door Door) turn.Spec {
	spec.ID, spec.PrivateDir, spec.MCPURL, spec.MCPToken = tag, e.path("run", tag), door.URL, door.Token
	return spec
}

func (e *Engine) specOf(s policy.Session, node *policy.Node, member policy.Member, place workplace, sent prompt.Prompt) turn.Spec {
	secrets, _ := secretValues(member.Access.Secrets)
	spec := turn.Spec{
		Agent: member.Agent, Access: member.Access, Dir: place.dir, StateDir: e.path("sessions", s.ID, "conversations"),
		Env: slices.Concat(s.Env, place.env, secrets), System: sent.System, Prompt: sent.Message, Attachments: sent.Attachments,
		ReadOnly: place.worktree == nil, Confine: place.confine.Reading(sent.Folders...),
		BudgetUSD: node.Run.BudgetUSD, BudgetTokens: node.Run.Tokens, Prices: s.Prices, Timeout: s.Limits.TurnTimeout, Silence: s.Limits.Silence,
	}
	if node.Run.Duty == policy.Work {
		spec.Conversation, spec.Subagents = node.Conversation, max(0, s.Workflow.Subagents-node.Subagents)
	}
	if place.kit.WatchesOwnTools() {
		spec.Hooks = place.kit.OnTool
	}
	if !spec.ReadOnly {
		spec.Allow = s.Granted()
	}
	if member.Agent.Provider == policy.Claude && !node.Spent.Unpriced {
		// claude holds to the budget itself, and names its price only at the end.
		spec.BudgetTokens = max(spec.BudgetTokens, s.Limits.Ceiling.Tokens)
	}
	return spec
}

// handOut is a turn of the manual provider. Its first run asks for the answer, and its second takes it.
func handOut(s policy.Session, node *policy.Node, place workplace) *policy.TurnResult {
	if answer := node.Run.Submitted; answer != "" {
		return &policy.TurnResult{Ending: policy.Completed, Answer: answer, Outcome: turn.ParseOutcome(answer), Usage: policy.Usage{Unpriced: true}}
	}
	return &policy.TurnResult{Ending: policy.HandedOut, Detail: fmt.Sprintf(
		"Do this turn of node %s yourself, as @%s. Read its prompt at keel://sessions/%s/turns/%d, work in %s, and call submit_result with your answer.",
		node.ID, node.Run.Agent, s.ID, node.Run.Turn, place.dir)}
}

// prompt builds what the turn is sent, and keeps it.
func (e *Engine) prompt(ctx context.Context, s policy.Session, node *policy.Node, agent policy.Agent, place workplace) (sent prompt.Prompt, err error) {
	t := e.promptOf(s, node, agent)
	t.SetupError, t.Hooks, t.Diff = place.setupError, place.printed, place.diff
	if place.seeds != nil {
		t.Session.Matrix = place.seeds
	}
	if t.Guide, err = e.guide(ctx, s, node, agent); err != nil {
		return sent, err
	}
	t.Brief = e.brief(ctx, s, node, place.dir)
	if t.Requirements, err = e.awaiting(ctx, s, node); err != nil {
		return sent, err
	}
	if s.Supervises() {
		if t.SystemMap, err = e.systemMap(s); err != nil {
			return sent, err
		}
	}
	if s.Upgrade != nil && node.Run.Duty == policy.Work && (t.Fresh || len(t.Failures()) > 0) {
		if t.Upgrade, err = e.upgradeBrief(ctx, s, t.Failures()); err != nil {
			return sent, err
		}
	}
	if t.Fresh && node.Turns > 1 && node.Run.Duty == policy.Work {
		kinds := []policy.EventKind{policy.Said, policy.Asked, policy.Answered, policy.Found, policy.TurnEnded}
		entries, err := e.Store.Events(ctx, s.ID, store.Selection{Node: node.ID, Kinds: kinds})
		if err != nil {
			return sent, err
		}
		for _, entry := range entries {
			t.History = append(t.History, entry.Event)
		}
	}
	if sent, err = render(t); err != nil {
		return sent, err
	}
	return sent, e.Store.KeepPrompt(ctx, store.Prompt{Session: s.ID, Turn: node.Run.Turn, System: []byte(sent.System), Message: []byte(sent.Message)})
}

func (e *Engine) promptOf(s policy.Session, node *policy.Node, agent policy.Agent) prompt.Turn {
	fresh := node.Conversation.ID == "" || !turn.Resumes(agent.Provider)
	return prompt.Turn{Files: e.path("sessions", s.ID, "files"), Session: s, Node: node, Agent: agent, Fresh: fresh}
}

func render(t prompt.Turn) (prompt.Prompt, error) {
	sent, err := prompt.Build(t)
	scrub.Value(&sent)
	return sent, err
}
