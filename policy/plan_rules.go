package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/policy/plan"
)

// CurrentPlan returns the plan that waits for the gate, or else the approved one. It is nil before there is either.
func (c Case) CurrentPlan() *plan.Plan {
	if c.Draft != nil || c.Plan == nil {
		return c.Draft
	}
	p := *c.Plan
	for _, n := range c.Nodes {
		if n.Planned() && n.State != NodeDropped {
			p.Nodes = append(p.Nodes, *n.Spec)
		}
	}
	return &p
}

// Result reduces the finished nodes' outputs to one text, with no model: what each said, and the files of its contract.
func (c Case) Result() string {
	var parts []string
	for _, n := range c.Nodes {
		if n.Planned() && n.State == NodeDone {
			if parts = append(parts, n.ID+": "+n.Output); n.Spec.Contract != nil && len(n.Spec.Contract.Out) > 0 {
				parts = append(parts, "  in "+List(n.Spec.Contract.Out, 10))
			}
		}
	}
	if c.Summary != "" && (parts == nil || c.Nodes[0].Turns > 1) {
		parts = append(parts, c.Summary)
	}
	return strings.Join(parts, "\n")
}

// vetPlan checks the part of a plan that is still to do. Finished nodes may be named in it, or left out.
func (c Case) vetPlan(p plan.Plan) error {
	p = c.withTasks(p)
	finished, authors := map[string]string{}, map[string][]string{}
	for _, n := range c.Nodes {
		if authors[n.ID] = n.Authors; n.finished() {
			finished[n.ID] = n.Spec.Hash()
		}
	}
	open := slices.DeleteFunc(slices.Clone(p.Nodes), func(n plan.Node) bool { return finished[n.ID] != "" && finished[n.ID] == n.Hash() })
	kept := len(open) < len(p.Nodes)
	for _, n := range open {
		delete(finished, n.ID)
	}
	var problems []string
	for i, n := range open {
		open[i].Needs = slices.DeleteFunc(slices.Clone(n.Needs), func(id string) bool { return finished[id] != "" })
		if problem := c.unstaffed(n, authors[n.ID]); problem != "" && len(problems) < 20 {
			problems = append(problems, "node "+n.ID+": "+problem)
		}
	}
	if p.Nodes = open; len(open) > 0 || !kept {
		for _, problem := range p.Check() {
			problems = append(problems, problem.String())
		}
	}
	if len(problems) > 0 {
		return errors.New("the plan is not sound:\n- " + Clip(strings.Join(problems, "\n- "), 6000))
	}
	return nil
}

// finished reports whether a planned node's work is part of the result, which no revision can take back.
func (n *Node) finished() bool {
	return n.Planned() && (n.State == NodeDone || n.Landings > 0 && n.State != NodeDropped)
}

// withTasks ties each node to the roadmap task that it had. No plan can tie one itself.
func (c Case) withTasks(p plan.Plan) plan.Plan {
	tasks := map[string]string{}
	for _, n := range cmp.Or(c.CurrentPlan(), &plan.Plan{}).Nodes {
		tasks[n.ID] = n.Task
	}
	p.Nodes = slices.Clone(p.Nodes)
	for i, n := range p.Nodes {
		p.Nodes[i].Task = tasks[n.ID]
	}
	return p
}

// unstaffed says whom the node needs and the team lacks, or is "".
func (c Case) unstaffed(n plan.Node, earlier []string) string {
	var authors []string
	for _, attempt := range either(n.Attempts, []plan.Attempt{{}}) {
		name := cmp.Or(attempt.Agent, n.Role, c.Roster[0].Handle)
		seat := c.seat(name)
		if seat == nil {
			var members []string
			for _, s := range c.Roster {
				members = append(members, fmt.Sprintf("%s (%s)", s.Handle, s.Role))
			}
			return fmt.Sprintf("no member has the role or handle %q; the members are %s", name, List(members, 20))
		} else if strings.HasPrefix(attempt.Model, "-") {
			return "a model cannot start with a dash"
		}
		authors = append(authors, seat.Handle)
	}
	judged := c.Rules.Has(GateReview) || n.Critical || len(n.Rubric) > 0
	if judged && slices.ContainsFunc(authors, func(author string) bool { return c.judgeFor(append([]string{author}, earlier...)...) == "" }) {
		return "its work needs a second opinion, and the team has nobody who has not worked on it"
	} else if c.Rules.ReadOnly && !n.ReadOnly {
		return "this session may change nothing, so it has to be read_only"
	}
	return ""
}
