package planfile

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"keel/policy"
	"keel/policy/plan"
)

// Report is what Check finds. The graph passes if it has no errors.
type Report struct {
	// Waves groups the tasks' numbers so that each depends only on earlier waves.
	Waves    [][]string `json:"waves"`
	Errors   Problems   `json:"errors,omitempty"`
	Warnings Problems   `json:"warnings,omitempty"`
}

// Check judges the graph. What only stops keel from running the plan itself, such as a verification in prose, is a warning.
func (f File) Check() Report {
	report := f.graph()
	if len(report.Errors) == 0 && slices.ContainsFunc(f.Rows, Row.open) {
		_, err := f.Runnable()
		obstacles, _ := errors.AsType[Problems](err)
		for _, p := range obstacles {
			report.Warnings.add(p.File, p.Line, "keel cannot run %s", p.Text)
		}
	}
	report.Warnings.sort()
	return report
}

func (r Row) open() bool { return !r.Removed && r.Mark != Done }

func (f File) byNumber() map[string]Row {
	rows := map[string]Row{}
	for _, r := range f.Rows {
		rows[r.Number] = r
	}
	return rows
}

func (f File) graph() Report {
	report := Report{Errors: slices.Clone(f.faults), Warnings: slices.Clone(f.doubts)}
	rows, lines, groups := f.byNumber(), map[string]int{}, map[string]int{}
	for _, r := range f.Rows {
		groups[r.Group]++
	}
	// bare has only what the format asks of every row, so that the plan's own rules judge the rest.
	bare, doing := plan.Plan{Objective: f.Name}, ""
	for _, r := range f.Rows {
		note := func(to *Problems, applies bool, format string, args ...any) bool {
			if applies {
				to.add(f.Name, r.Line, "task "+r.Number+": "+format, args...)
			}
			return applies
		}
		if note(&report.Errors, lines[r.Number] != 0, "line %d has the same number", lines[r.Number]) {
			continue
		} else if lines[r.Number] = r.Line; r.Removed {
			continue
		}
		n := plan.Node{ID: r.Number, Title: r.Node.Title, Contract: &plan.Contract{Shape: "any"}}
		if !none(r.Verification) {
			n.Verify = []string{r.Verification}
		}
		for _, number := range r.Needs {
			need := rows[number]
			if !note(&report.Errors, number == r.Number, "it depends on itself") &&
				!note(&report.Errors, need.Removed, "it depends on task %s, which is removed", number) {
				n.Needs = append(n.Needs, number)
				note(&report.Errors, r.Group != "" && need.Group == r.Group, "it depends on task %s, but both are in [%s]: drop the dependency or the group", number, r.Group)
				note(&report.Warnings, r.Mark == Done && need.Line != 0 && need.Mark != Done, "it is done, but task %s, which it depends on, is not", number)
			}
		}
		note(&report.Errors, r.Group != "" && r.Node.Contract == nil, "it is in [%s], so it needs a line under ## Contracts: %s", r.Group, contractShape)
		note(&report.Warnings, r.Group != "" && groups[r.Group] == 1, "it is alone in [%s]", r.Group)
		note(&report.Warnings, r.Node.Critical && r.Mark == Done && !strings.Contains(strings.ToUpper(r.Notes), "KEEP"), "it is critical and done, but its notes have no KEEP")
		if r.Mark == Doing && !note(&report.Warnings, doing != "", "it is in progress, and so is task %s", doing) {
			doing = r.Number
		}
		bare.Nodes = append(bare.Nodes, n)
	}
	report.Waves = bare.Waves()
	placed := map[string]int{}
	for _, wave := range report.Waves {
		slices.SortFunc(wave, func(a, b string) int { return lines[a] - lines[b] })
		for _, number := range wave {
			placed[number]++
		}
	}
	// A cycle is the whole plan's problem, and is shown at the first row that it holds up.
	stuck := slices.IndexFunc(bare.Nodes, func(n plan.Node) bool { return placed[n.ID] == 0 })
	for _, p := range bare.Check() {
		switch {
		case p.Node != "":
			report.Errors.add(f.Name, lines[p.Node], "task %s: %s", p.Node, p.Text)
		case stuck >= 0:
			report.Errors.add(f.Name, lines[bare.Nodes[stuck].ID], "%s", p.Text)
		default:
			report.Errors.add(f.Name, 0, "%s", p.Text)
		}
	}
	report.Errors.sort()
	return report
}

// Runnable is the plan that a session should run: every task that is neither done nor removed.
func (f File) Runnable() (plan.Plan, error) {
	return f.planOf(Row.open, "no task is left to do")
}

// Ready is the plan of the tasks that can start now, in one parallel group or, given "", in any or none.
func (f File) Ready(group string) (plan.Plan, error) {
	group, rows := strings.ToUpper(strings.Trim(group, "[]")), f.byNumber()
	which := "no task"
	if group != "" {
		which = "no task in [" + group + "]"
	}
	return f.planOf(func(r Row) bool {
		waits := slices.ContainsFunc(r.Needs, func(need string) bool { return rows[need].Mark != Done })
		return r.open() && r.Mark != Blocked && !waits && (group == "" || r.Group == group)
	}, which+" is ready: a ready task is neither done nor blocked, and all that it depends on is done")
}

func (f File) planOf(wanted func(Row) bool, ifEmpty string) (plan.Plan, error) {
	problems := f.graph().Errors
	if problems != nil {
		return plan.Plan{}, problems
	}
	p, chosen, unverified := f.Plan, map[string]Row{}, map[string]bool{}
	p.Objective, p.Nodes = cmp.Or(p.Objective, f.Title, "Carry out "+PlanName), nil
	for _, r := range f.Rows {
		if wanted(r) {
			chosen[r.Node.ID] = r
		}
	}
	for _, r := range f.Rows {
		if !wanted(r) {
			continue
		}
		n := r.Node
		n.Task = "" // Only the roadmap may say that it verifies a node.
		n.Needs = nil
		for _, need := range r.Node.Needs {
			if _, runs := chosen[need]; runs {
				n.Needs = append(n.Needs, need)
			}
		}
		if notes := strings.TrimSpace(groupTag().ReplaceAllString(r.Notes, "")); !none(notes) && words(notes) != "critical" {
			n.Details = strings.TrimSpace(n.Details + "\n\nNotes: " + notes)
		}
		if _, rubric, prose := r.verification(); prose {
			unverified[n.ID] = true
			problems.add(f.Name, r.Line, "task %s: its verification, %q, is prose: write only a command in backticks that exits 0 once the task is done, or the word rubric",
				r.Number, policy.Headline(r.Verification, 60))
		} else if rubric && n.Rubric == nil {
			unverified[n.ID] = true
			problems.add(f.Name, r.Line, "task %s: it has no rubric: under ## Rubrics, write \"- Task %[1]s\" and then 3 to 5 numbered criteria", r.Number)
		}
		p.Nodes = append(p.Nodes, n)
	}
	if p.Nodes == nil {
		return plan.Plan{}, Problems{{File: f.Name, Text: ifEmpty}}
	}
	serialise(p)
	for _, found := range p.Check() {
		if r, ok := chosen[found.Node]; !ok {
			problems.add(f.Name, 0, "this plan: %s", found)
		} else if !unverified[found.Node] {
			problems.add(f.Name, r.Line, "task %s: %s", r.Number, found.Text)
		}
	}
	if problems != nil {
		return plan.Plan{}, problems.err()
	}
	return p, nil
}

// serialise has each node without a contract run alone, in the order of the rows, unless they all do already.
func serialise(p plan.Plan) {
	alone, unmet, dependents := map[string]bool{}, map[string]int{}, map[string][]string{}
	for _, n := range p.Nodes {
		alone[n.ID], unmet[n.ID] = n.Contract == nil || len(n.Contract.Out)+len(n.Contract.Shape)+len(n.Contract.Check) == 0, len(n.Needs)
		for _, need := range n.Needs {
			dependents[need] = append(dependents[need], n.ID)
		}
	}
	crowded := func(wave []string) bool {
		return len(wave) > 1 && slices.ContainsFunc(wave, func(id string) bool { return alone[id] })
	}
	if !slices.ContainsFunc(p.Waves(), crowded) {
		return
	}
	// barrier is the last node to run alone, and since holds those that have started after it.
	var barrier, since []string
	for {
		var step []*plan.Node
		for i := range p.Nodes {
			if n := &p.Nodes[i]; unmet[n.ID] == 0 && (step == nil || !alone[n.ID] && !alone[step[0].ID]) {
				step = append(step, n)
			}
		}
		if step == nil {
			return
		}
		for _, n := range step {
			after := barrier
			if !alone[n.ID] {
				since = append(since, n.ID)
			} else if barrier = []string{n.ID}; since != nil {
				after, since = since, nil
			}
			for _, id := range after {
				if !slices.Contains(n.Needs, id) {
					n.Needs = append(n.Needs, id)
				}
			}
			unmet[n.ID]--
			for _, id := range dependents[n.ID] {
				unmet[id]--
			}
		}
	}
}
