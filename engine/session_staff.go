package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"keel/engine/catalog"
	"keel/policy"
	"keel/store"
)

// candidates lists who may fill a workflow's roles, in order of choice: the project's
// members, or with none the user's own agents, and then the built-in ones.
func candidates(ctx context.Context, r store.Reader, project policy.Project, w policy.Workflow) ([]policy.Agent, error) {
	order := slices.Clone(project.Agents)
	var builtin []string
	for _, item := range policy.Builtins() {
		if ref := item.Ref(); ref.Shelf == policy.Agents {
			builtin = append(builtin, ref.Name)
		}
	}
	var wanted []string // With no members, all are.
	if len(order) > 0 {
		wanted = slices.Concat(order, builtin)
	}
	all, err := catalog.List[policy.Agent](ctx, r, wanted...)
	if len(order) == 0 {
		if w.Role == "" {
			order = append(order, policy.DefaultAgent().Handle)
		}
		for _, agent := range all {
			if !slices.Contains(builtin, agent.Handle) {
				order = append(order, agent.Handle)
			}
		}
	}
	rank := map[string]int{}
	for i, handle := range slices.Backward(append(order, builtin...)) {
		rank[handle] = i
	}
	all = slices.DeleteFunc(all, func(a policy.Agent) bool { return a.Handle == policy.Keelai })
	slices.SortFunc(all, func(a, b policy.Agent) int { return rank[a.Handle] - rank[b.Handle] })
	return all, err
}

// PutWorkflow creates or patches a workflow that the catalog's agents, or one project's, can staff.
func (e *Engine) PutWorkflow(ctx context.Context, by policy.Actor, name, projectName string, patch func(*policy.Workflow)) (policy.Workflow, bool, error) {
	w, _ := catalog.Get[policy.Workflow](ctx, e.Store.Reader, name) // Put reports any failure.
	refusal := w.Reserved(by)
	if patch(&w); refusal != nil && w.Approver != policy.Person {
		return w, false, refusal
	}
	var project policy.Project
	err := w.Validate()
	if err == nil && projectName != "" {
		project, _, err = e.Project(ctx, Place{Project: projectName})
	}
	var agents []policy.Agent
	if err == nil {
		agents, err = candidates(ctx, e.Store.Reader, project, w)
	}
	if err == nil {
		_, _, err = w.Staff(w.Rules(), agents, nil)
	}
	if err != nil {
		return w, false, err
	}
	return catalog.Put(ctx, e.Store, e.actor(), name, patch)
}

// staff picks the session's team, the owner first, and finds each member's CLI.
func (e *Engine) staff(ctx context.Context, req Request, project policy.Project, w policy.Workflow, rules policy.Rules) ([]policy.Member, error) {
	agents, err := candidates(ctx, e.Store.Reader, project, w)
	if err != nil {
		return nil, err
	}
	var named *policy.Agent
	if req.Agent != "" {
		agent, err := catalog.Get[policy.Agent](ctx, e.Store.Reader, req.Agent)
		if named = &agent; err != nil {
			return nil, err
		}
	}
	if named != nil && named.Handle == policy.Keelai {
		agents, rules = nil, policy.Rules{} // It works alone: to name an agent in a reply must start no turn.
	}
	owner, reviewer, err := w.Staff(rules, agents, named)
	if err != nil {
		return nil, err
	}
	team := []policy.Agent{*owner}
	for _, agent := range agents {
		// A plan can give any role a node, so where a project names no members the built-in specialists stand by.
		standsBy := rules.Has(policy.GatePlan) && len(project.Agents) == 0 && slices.ContainsFunc(policy.Builtins(), func(item policy.Item) bool { return item.Ref() == agent.Ref() })
		if agent.Handle != owner.Handle && (standsBy || slices.Contains(project.Agents, agent.Handle) || reviewer != nil && agent.Handle == reviewer.Handle) {
			team = append(team, agent)
		}
	}

	if team, err = e.withRivals(ctx, team, req, rules.Ensemble); err != nil {
		return nil, err
	}

	members := make([]policy.Member, len(team))
	for i, agent := range team {
		agent.Model = cmp.Or(project.Models[agent.Handle], agent.Model)
		if i == 0 {
			agent = overridden(agent, req)
			agent.Provider = cmp.Or(agent.Provider, policy.Provider(e.Config.Provider))
		} else if lead := members[0].Agent; agent.Provider == "" {
			if lead.Provider != policy.API && lead.Provider != policy.OpenCode { // These have no default model to go by.
				lead.Model = req.Model
			}
			lead.Model, lead.Effort, lead.Auth = cmp.Or(agent.Model, lead.Model), agent.Effort, cmp.Or(agent.Auth, lead.Auth)
			if agent = agent.RunningAs(lead); agent.Fallbacks == nil {
				agent.Fallbacks = slices.DeleteFunc(slices.Clone(lead.Fallbacks), func(handle string) bool { return handle == agent.Handle })
			}
		}
		if members[i], err = e.reach(ctx, agent, members[:i]); err != nil {
			return nil, fmt.Errorf("@%s cannot work: %w", agent.Handle, err)
		}
	}
	return members, nil
}

func overridden(agent policy.Agent, req Request) policy.Agent {
	provider := req.Provider
	if provider == "" && req.Command != "" {
		provider = policy.Custom
	}
	if provider != "" && agent.Provider != "" && provider != agent.Provider {
		agent = agent.RunningAs(policy.Agent{Auth: agent.Auth, Env: agent.Env}) // The rest belongs to the other provider.
	}
	agent.Provider, agent.Command = cmp.Or(provider, agent.Provider), cmp.Or(req.Command, agent.Command)
	agent.Model, agent.Effort = cmp.Or(req.Model, agent.Model), cmp.Or(req.Effort, agent.Effort)
	return agent
}
