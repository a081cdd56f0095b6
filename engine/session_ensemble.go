package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/engine/catalog"
	"keel/policy"
	"keel/policy/plan"
	"keel/store"
)

// maxEnsemble is how many attempts a plan's node may have.
const maxEnsemble = 8

// attempts reads an ensemble, each of which is an agent or a provider, and may end in :MODEL.
func attempts(ensemble []string, r policy.Rules, kind policy.WorkKind) (all []plan.Attempt, err error) {
	switch {
	case len(ensemble) == 0:
		return nil, nil
	case len(ensemble) < 2 || len(ensemble) > maxEnsemble:
		return nil, fmt.Errorf("an ensemble has 2 to %d members: for one, pass agent", maxEnsemble)
	case r.Has(policy.GatePlan) || kind == policy.Talk:
		return nil, errors.New("an ensemble does one piece of work: use the app or quick workflow, or give a plan's node attempts")
	}
	for _, entry := range ensemble {
		name, model, _ := strings.Cut(entry, ":")
		if name = policy.Name(name); name == "" || name == policy.Keelai {
			return nil, fmt.Errorf("%q cannot be in an ensemble: name an agent or a provider, such as coder or codex:MODEL", entry)
		}
		all = append(all, plan.Attempt{Agent: name, Model: strings.TrimSpace(model)})
	}
	return all, nil
}

// rival is the agent of that handle, or else the owner on the provider of that name.
func rival(ctx context.Context, r store.Reader, name string, owner policy.Agent) (policy.Agent, error) {
	agent, err := catalog.Get[policy.Agent](ctx, r, name)
	if errors.Is(err, store.ErrNotFound) {
		standIn := overridden(owner, Request{Provider: policy.Provider(name)})
		if standIn.Handle = name; standIn.Validate() == nil {
			return standIn, nil
		}
		err = fmt.Errorf("%w. An ensemble also takes a provider that needs no command, such as claude or codex", err)
	}
	return agent, err
}

// withRivals adds an ensemble's agents to a team. The first is its owner, unless the request names one.
func (e *Engine) withRivals(ctx context.Context, team []policy.Agent, req Request, ensemble []plan.Attempt) ([]policy.Agent, error) {
	owner := team[0]
	for i, attempt := range ensemble {
		agent, err := rival(ctx, e.Store.Reader, attempt.Agent, owner)
		if err != nil {
			return nil, err
		}
		same := func(member policy.Agent) bool { return member.Handle == agent.Handle }
		if i == 0 && cmp.Or(req.Agent, string(req.Provider), req.Command, req.Model) == "" {
			team = append([]policy.Agent{agent}, slices.DeleteFunc(team[1:], same)...)
		} else if !slices.ContainsFunc(team, same) {
			team = append(team, agent)
		}
	}
	return team, nil
}
