package policy

import (
	"fmt"
	"slices"
	"strings"

	"keel/policy/plan"
)

// describe is the question at the plan gate. What could surprise comes first, since a long list of nodes is cut.
func (c Case) describe(p plan.Plan) string {
	specs, turns := map[string]plan.Node{}, 0
	for _, n := range p.Nodes {
		specs[n.ID] = n
		turns += max(1, len(n.Attempts))
	}
	var dropped []string
	for _, n := range c.Nodes {
		if spec, listed := specs[n.ID]; n.Planned() && !listed && !n.finished() && n.State != NodeDropped {
			dropped = append(dropped, n.ID)
		} else if listed && n.State == NodeDone && n.Spec.Hash() == spec.Hash() {
			turns -= max(1, len(spec.Attempts))
			delete(specs, n.ID)
		}
	}
	var nodes strings.Builder
	for i, wave := range p.Waves() {
		for _, id := range wave {
			if n, open := specs[id]; open {
				judges := c.judgesOf(n)
				turns += len(judges)
				fmt.Fprintf(&nodes, "- wave %d, %s: %s; judged by %s\n", i+1, id, Headline(n.Title, 80), strings.Join(slices.Concat(commandsOf(n), judges), "; "))
			}
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Approve plan %s? The whole of it is at keel://sessions/%s/plan.\n%s\n", p.Hash(), c.ID, Clip(p.Objective, 500))
	left := c.Limits.Turns - c.Turns + c.FreeTurns
	fmt.Fprintf(&text, "It takes at least %d turns, and %d are left.", turns, left)
	if turns > left {
		text.WriteString(" It will stop for a decision when they run out.")
	}
	if len(dropped) > 0 {
		fmt.Fprintf(&text, " It drops the unfinished nodes %s.", List(dropped, 20))
	}
	for _, risk := range p.Risks[:min(len(p.Risks), 6)] {
		fmt.Fprintf(&text, "\nRisk: %s Countermeasure: %s", Headline(risk.Cause, 120), Headline(risk.Countermeasure, 120))
	}
	return text.String() + "\n" + nodes.String()
}

// commandsOf shows every command that approving the node lets keel run.
func commandsOf(n plan.Node) (shown []string) {
	commands := n.Verify
	if n.Contract != nil && !blank(n.Contract.Check) {
		commands = append(slices.Clip(commands), n.Contract.Check)
	}
	for _, command := range commands {
		shown = append(shown, fmt.Sprintf("%q", Clip(command, 300)))
	}
	if len(n.Verify)+len(n.Rubric) == 0 {
		shown = append(shown, "the session's checks")
	}
	return shown
}

func (c Case) judgesOf(n plan.Node) (judges []string) {
	if c.Rules.Has(GateReview) {
		judges = append(judges, "a review")
	}
	if len(n.Rubric) > 0 {
		judges = append(judges, "the rubric ("+Headline(strings.Join(n.Rubric, ", "), 160)+")")
	}
	if n.Critical {
		judges = append(judges, "the checker")
	}
	return judges
}
