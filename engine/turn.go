package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"keel/engine/check"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
	"keel/turn"
	"keel/turn/prompt"
)

// runTurn runs one turn in the session's worktree, and commits its edits however it ends.
func (e *Engine) runTurn(ctx context.Context, s policy.Session, node policy.Node, task store.Task) policy.Event {
	event := policy.Event{Kind: policy.TurnEnded}
	failed := func(ending policy.Ending, err error) policy.Event {
		event.Result = cmp.Or(event.Result, &policy.TurnResult{})
		event.Result.Ending, event.Result.Detail = ending, err.Error()
		if ctx.Err() != nil {
			event.Result.Ending = policy.Interrupted
		}
		return event
	}
	secrets, missing := secretValues(s.Access.Secrets)
	if len(missing) > 0 {
		return failed(policy.NotLoggedIn, fmt.Errorf("the session needs %s, which is not set where it was resumed", strings.Join(missing, " and ")))
	}
	place, err := e.workplace(ctx, s, node, task)
	if err != nil {
		return failed(policy.NoWorktree, err)
	}
	sent, err := e.prompt(ctx, s, node, place.setupError)
	if err != nil {
		return failed(policy.Crashed, err)
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	recorder := e.newRecorder(s.ID, task.Run, stop)
	url, token, closeEndpoint, err := e.endpoint.Open(Turn{s, node, recorder})
	if err != nil {
		return failed(policy.Crashed, err)
	}
	tokens := s.Limits.Tokens
	if s.Agent.Provider == policy.Claude && !s.Spent.Unpriced {
		tokens = max(tokens, s.Limits.Ceiling.Tokens) // claude holds to the budget itself, and names its price only at the end.
	}
	spec := turn.Spec{
		ID: tag(task), Agent: s.Agent, Access: s.Access, Dir: e.Worktree(s.ID), PrivateDir: e.path("run", tag(task)),
		Env: slices.Concat(s.Env, place.env, secrets), System: sent.System, Prompt: sent.Message, Attachments: sent.Attachments,
		Conversation: node.Conversation, ReadOnly: node.Kind == policy.Chat, Allow: s.Granted(), MCPURL: url, MCPToken: token,
		BudgetUSD: s.Limits.BudgetUSD - s.Spent.CostUSD, BudgetTokens: max(1, tokens-s.Spent.Uncached()), Prices: s.Prices,
		Timeout: s.Limits.TurnTimeout, Silence: s.Limits.Silence,
	}
	event.Result = new(turn.Run(running, spec, recorder.observe))
	closeEndpoint()
	declared := recorder.close()

	if place.worktree != nil {
		message := commitMessage(s, cmp.Or(declared, event.Result.Outcome))
		if event.Head, err = place.worktree.Checkpoint(context.WithoutCancel(ctx), message); err != nil {
			return failed(policy.NoWorktree, fmt.Errorf("the edits are in %s, but could not be committed: %w", place.worktree.Path, err))
		}
	}
	return event
}

// workplace is a worktree made ready for a turn.
type workplace struct {
	// worktree is nil for a chat with no repository.
	worktree   *workspace.Worktree
	env        []string
	setupError string
}

func (e *Engine) workplace(ctx context.Context, s policy.Session, node policy.Node, task store.Task) (workplace, error) {
	if s.Branch == "" {
		return workplace{}, os.MkdirAll(e.Worktree(s.ID), 0o700)
	}
	repo, worktree, err := e.checkout(ctx, s)
	place := workplace{worktree: worktree}
	if err != nil || node.Kind == policy.Chat {
		return place, err
	}
	// The goal may be to mend the set-up, so its failure is told and the turn goes ahead.
	if place.env, err = check.Prepare(ctx, repo, worktree, s.Project.Setup, check.Options{Timeout: s.Limits.CheckTimeout, Tag: tag(task)}); err != nil && ctx.Err() == nil {
		place.setupError = policy.Clip(err.Error(), 4000)
		_, err = e.apply(ctx, s.ID, policy.Event{Kind: policy.Noted, Text: "The dependencies could not be installed: " + place.setupError})
	}
	return place, err
}

// prompt builds what the turn is sent, and keeps it.
func (e *Engine) prompt(ctx context.Context, s policy.Session, node policy.Node, setupError string) (sent prompt.Prompt, err error) {
	t := prompt.Turn{Session: s, Node: node, SetupError: setupError}
	if t.Guidance, err = e.guidanceFor(ctx, s); err != nil {
		return sent, err
	}
	if t.Fresh = node.Run.Turn > 1 && (node.Conversation.ID == "" || !turn.Resumes(s.Agent.Provider)); t.Fresh {
		entries, err := e.Store.Events(ctx, s.ID, 0, 0, policy.Said, policy.Asked, policy.Answered, policy.Found, policy.TurnEnded)
		if err != nil {
			return sent, err
		}
		for _, entry := range entries {
			t.History = append(t.History, entry.Event)
		}
	}
	if sent, err = prompt.Build(t); err != nil {
		return sent, err
	}
	return sent, e.Store.KeepPrompt(ctx, store.Prompt{Session: s.ID, Turn: node.Run.Turn, System: []byte(sent.System), Message: []byte(sent.Message)})
}
