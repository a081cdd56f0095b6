package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"keel/engine/catalog"
	"keel/policy"
	"keel/turn"
	"keel/turn/chat"
)

// reach finds what an agent and its fallbacks run on. found are the members that are reached already.
func (e *Engine) reach(ctx context.Context, agent policy.Agent, found []policy.Member) (policy.Member, error) {
	var known []policy.Member
	for _, other := range found {
		known = append(known, other.Runners()...)
	}
	member, err := e.reachOne(ctx, agent, known)
	if err != nil {
		return member, err
	}
	for _, handle := range agent.Fallbacks {
		other, err := catalog.Get[policy.Agent](ctx, e.Store.Reader, handle)
		if other.Provider == "" { // It names only another model.
			own := member.Agent
			own.Model, own.Effort, own.Auth = other.Model, other.Effort, cmp.Or(other.Auth, own.Auth)
			other = other.RunningAs(own)
		}
		var fallback policy.Member
		if err == nil {
			fallback, err = e.reachOne(ctx, policy.Agent{Handle: handle}.RunningAs(other), append(known, member))
		}
		if samePayer := fallback.Agent.Provider == member.Agent.Provider && fallback.Access.Billing == member.Access.Billing; err == nil && !samePayer {
			err = policy.VetFallback(fallback)
		}
		if err != nil {
			return member, fmt.Errorf("its fallback @%s cannot: %w", handle, err)
		}
		member.Fallbacks = append(member.Fallbacks, fallback)
	}
	return member, nil
}

// reachOne finds an agent's CLI, unless a member who is found already uses the same one in the same way.
func (e *Engine) reachOne(ctx context.Context, agent policy.Agent, found []policy.Member) (member policy.Member, err error) {
	p := e.Config.Providers
	agent.Auth = cmp.Or(agent.Auth, policy.Auth(e.Config.Auth))
	if agent.Provider == policy.API && agent.Endpoint == "" {
		agent.Endpoint, agent.Model = p.API.Endpoint, cmp.Or(agent.Model, p.API.Model)
		agent.Key, agent.Window = cmp.Or(agent.Key, p.API.Key), cmp.Or(agent.Window, p.API.Window)
	}
	if e.afar {
		return e.reachFleet(ctx, agent)
	}
	if err := agent.Validate(); err != nil || agent.Provider == policy.Manual {
		return policy.Member{Agent: agent, Access: policy.Access{Billing: policy.BilledElsewhere}}, err
	}
	for _, other := range found {
		// opencode's model says which key it needs.
		if a := other.Agent; a.Provider == agent.Provider && a.Provider != policy.API && (a.Provider != policy.OpenCode || a.Model == agent.Model) &&
			a.Auth == agent.Auth && a.Command == agent.Command && slices.Equal(a.Env, agent.Env) {
			return policy.Member{Agent: agent, Access: other.Access}, nil
		}
	}
	if member.Agent, member.Access, err = turn.Find(ctx, agent, e.providerPaths(), e.environ(), e.env()); err == nil {
		_, err = e.storedKey(ctx, member)
	}
	return member, err
}

func (e *Engine) providerPaths() map[policy.Provider]string {
	p := e.Config.Providers
	return map[policy.Provider]string{
		policy.Claude: p.Claude.Path, policy.Codex: p.Codex.Path, policy.Gemini: p.Gemini.Path, policy.OpenCode: p.OpenCode.Path, policy.Copilot: p.Copilot.Path,
	}
}

// storedKey returns the api provider's key, if that is one of keel's secrets.
func (e *Engine) storedKey(ctx context.Context, member policy.Member) (string, error) {
	if !member.Access.InVault {
		return "", nil
	}
	endpoint, err := chat.Resolve(member.Agent)
	if err != nil {
		return "", err
	}
	var key string
	if endpoint.Official {
		key, err = e.Vault.Own(ctx, endpoint.Key)
	} else {
		// Anyone who may save an agent can write an address, so a person has to grant the secret to it.
		key, err = e.Vault.Value(ctx, endpoint.Key, policy.NewReceiver("providers/"+policy.Slug(endpoint.Name, policy.MaxName), endpoint.URL))
	}
	if err != nil {
		return "", fmt.Errorf("the variable %s is not set where keel starts, and %w", endpoint.Key, err)
	}
	return key, nil
}
