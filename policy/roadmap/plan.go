package roadmap

import (
	"cmp"
	"fmt"

	"keel/policy"
	"keel/policy/plan"
)

// Plan makes a node of each task that can be done without anyone else, by priority, with its blockers
// ahead of it. held has the live claims. left says why each other unfinished task is not in the plan.
func (r *Roadmap) Plan(held map[string]*Claim) (p plan.Plan, left []string) {
	// nodes has "" for a task that is left out. A task in a cycle has a problem, so include ends.
	nodes, taken := map[string]string{}, map[string]bool{"triage": true, "impact": true, "verify": true}
	var include func(t Task) string
	include = func(t Task) string {
		if id, seen := nodes[t.ID]; seen {
			return id
		}
		nodes[t.ID] = ""
		state, why := t.Standing(held[t.ID])
		doable := t.Status == Free && (state == Ready || state == Waiting)
		var needs []string
		for _, need := range t.Needs() {
			if doable {
				needs = append(needs, include(r.Tasks[r.named[need][0]]))
				doable = needs[len(needs)-1] != ""
			}
		}
		if doable && len(p.Nodes) == plan.MaxNodes {
			doable, why = false, "the plan is full"
		}
		if !doable {
			if state != Finished && state != Drafted {
				left = append(left, t.ID+": "+policy.Headline(why, 200))
			}
			return ""
		}
		stem := cmp.Or(policy.Slug(fold(t.ID), 55), "task")
		id := stem
		for n := len(p.Nodes); taken[id]; n++ {
			id = fmt.Sprintf("%s-%d", stem, n)
		}
		nodes[t.ID], taken[id] = id, true
		// The text stays in the file: a case is saved whole at every event.
		details := fmt.Sprintf("Read the file %q, and do the task that it describes. keel sets its status, so leave %s/ as it is.", t.File, Folder)
		p.Nodes = append(p.Nodes, plan.Node{ID: id, Title: cmp.Or(t.Title, id), Details: details, Needs: needs, Task: t.File})
		return id
	}
	for _, t := range r.ByPriority() {
		include(t)
	}
	p.Objective = fmt.Sprintf("Do %d of the roadmap's tasks.", len(p.Nodes))
	return p, left
}
