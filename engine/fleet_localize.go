package engine

import (
	"context"
	"slices"

	"keel/policy"
	"keel/turn"
	"keel/turn/process"
)

// localize gives a fleet's session this machine's environment, confinement, clone, files and CLI, for one run.
// If it cannot, it returns the event that ends the run.
func (e *Engine) localize(ctx context.Context, s *policy.Session, node *policy.Node) *policy.Event {
	s.Env, s.Withheld, s.Confinement = e.env(), process.Withheld(e.environ()), e.confinementSettings()
	failed := func(ending policy.Ending, err error) *policy.Event {
		if !node.Run.Duty.IsTurn() || ctx.Err() != nil {
			return new(orLost(ctx, policy.Event{}, err))
		}
		return &policy.Event{Kind: policy.TurnEnded, Result: &policy.TurnResult{Ending: ending, Detail: "On the worker " + e.offer.Name + ": " + err.Error()}}
	}
	if s.Fleet.URL != "" {
		repo, err := e.repoOf(ctx, *s)
		if err != nil {
			return failed(policy.NoWorktree, err)
		}
		s.Project.Path = repo.Root
	}
	if !node.Run.Duty.IsTurn() {
		return nil
	} else if err := e.fetchFiles(ctx, s.ID, "files/"); err != nil {
		return failed(policy.NoWorktree, err)
	}
	runners, index := s.Member(node.Run.Agent).Runners(), node.Run.Runner.Index
	local, err := e.localMember(ctx, runners[index].Agent)
	if err == nil && index > 0 {
		err = policy.VetFallback(local)
	}
	if err != nil {
		return failed(policy.NotInstalled, err)
	}
	runners[index] = local
	runners[0].Fallbacks = runners[1:]
	s.Team, s.Secrets = slices.Concat(runners[:1], s.Team), local.Access.Secrets
	return nil
}

// localMember finds an agent's CLI and login on this machine. Asking a CLI takes long, so what is found is kept.
func (e *Engine) localMember(ctx context.Context, agent policy.Agent) (policy.Member, error) {
	e.mu.Lock()
	found := e.reached
	e.mu.Unlock()
	member, err := e.reachOne(ctx, agent, found)
	if err == nil && slices.Contains(turn.CLIs(), agent.Provider) && !slices.ContainsFunc(found, func(m policy.Member) bool { return m.Agent.Provider == agent.Provider }) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.reached = append(slices.Clip(e.reached), member)
	}
	return member, err
}
