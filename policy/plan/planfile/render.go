package planfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"keel/policy"
	"keel/policy/plan"
)

// Cell is the mark as the Status column has it.
func (m Mark) Cell() string {
	return cmp.Or(map[Mark]string{Doing: "🔄", Done: "✅", Blocked: "⛔"}[m], "⬜") + " " + cmp.Or(string(m), "todo")
}

// Numbers gives each node's id its row number: the id itself if all ids are numbers, or else its place.
func Numbers(p plan.Plan) map[string]string {
	named := slices.ContainsFunc(p.Nodes, func(n plan.Node) bool { return number(n.ID) != n.ID })
	numbers := map[string]string{}
	for i, n := range p.Nodes {
		if numbers[n.ID] = n.ID; named {
			numbers[n.ID] = strconv.Itoa(i + 1)
		}
	}
	return numbers
}

// Render writes a PLAN.md that parses back to the same plan. Marks are by node id.
func Render(p plan.Plan, approved bool, marks map[string]Mark) []byte {
	var page, required, rows, promised, scored, detailed, decided strings.Builder
	for i, r := range p.Requirements {
		if fmt.Fprintf(&required, "- R%d: %s", i+1, escape(r.Text)); r.Date != "" {
			fmt.Fprintf(&required, " (%s)", escape(r.Date))
		}
		required.WriteString("\n")
	}
	numbers, groups := Numbers(p), parallelGroups(p)
	rows.WriteString(tableHeader + "\n|---|---|---|---|---|---|\n")
	for _, n := range p.Nodes {
		task := numbers[n.ID]
		writeRow(&rows, n, marks[n.ID], numbers, groups[n.ID])
		rest := writeContract(&promised, task, n.Contract)
		if len(n.Rubric) > 0 {
			fmt.Fprintf(&scored, "- Task %s — criteria:\n", task)
		}
		for i, criterion := range n.Rubric {
			fmt.Fprintf(&scored, "  %d. %s\n", i+1, escapeItem(criterion))
		}
		if list := detailsOf(n, task, rest); list != nil {
			fmt.Fprintf(&detailed, "- Task %s\n  - %s\n", task, strings.Join(list, "\n  - "))
		}
	}
	for _, risk := range p.Risks {
		decided.WriteString(riskLine(risk) + "\n")
	}
	status := "DRAFT — awaiting approval"
	if approved {
		status = "APPROVED"
	}
	fmt.Fprintf(&page, "# PLAN — %s\n\n**Plan status: %s**\n", escape(policy.Headline(p.Objective, 60)), status)
	for _, s := range [][2]string{
		{"Objective", escapeItem(p.Objective) + "\n"}, {"Active requirements", required.String()}, {"Plan", rows.String()},
		{"Contracts", promised.String()}, {"Rubrics", scored.String()}, {"Task details", detailed.String()}, {"Decisions", decided.String()},
	} {
		if s[1] != "" {
			fmt.Fprintf(&page, "\n## %s\n\n%s", s[0], s[1])
		}
	}
	return []byte(page.String())
}

// escapeItem is for text that starts a line, where "Task 2" would begin another task's list.
func escapeItem(text string) string {
	if text = escape(text); taskItem().MatchString(text) {
		return fmt.Sprintf("&#%d;%s", text[0], text[1:])
	}
	return text
}

// Premortem is a section to add to the end of a PLAN.md.
func Premortem(at time.Time, risks []plan.Risk) []byte {
	text := fmt.Appendf(nil, "\n## Pre-mortem (%s)\n\n", at.Format(time.DateOnly))
	for _, risk := range risks {
		text = append(text, riskLine(risk)+"\n"...)
	}
	return text
}

func riskLine(r plan.Risk) string {
	return fmt.Sprintf("- PRE-MORTEM: %s — countermeasure: %s", escape(r.Cause), escape(r.Countermeasure))
}

// parallelGroups tags the nodes that share a wave and have contracts.
func parallelGroups(p plan.Plan) map[string]string {
	promises, groups, count := map[string]bool{}, map[string]string{}, 0
	for _, n := range p.Nodes {
		promises[n.ID] = n.Contract != nil
	}
	for _, wave := range p.Waves() {
		if wave = slices.DeleteFunc(wave, func(id string) bool { return !promises[id] }); len(wave) > 1 {
			count++
			for _, id := range wave {
				groups[id] = fmt.Sprintf("[P%d]", count)
			}
		}
	}
	return groups
}

func writeRow(b *strings.Builder, n plan.Node, mark Mark, numbers map[string]string, notes string) {
	var needs []string
	for _, need := range n.Needs {
		needs = append(needs, cmp.Or(numbers[need], escape(need)))
	}
	verification := codes(n.Verify)
	if len(n.Rubric) > 0 {
		verification = strings.TrimPrefix(verification+", rubric", ", ")
	} else if verification == "" && n.Task != "" {
		verification = "roadmap"
	}
	if n.Critical {
		notes = strings.TrimSpace(notes + " critical")
	}
	if n.Critical && mark == Done {
		notes += " KEEP" // Nothing else closes a critical node.
	}
	fmt.Fprintf(b, "| %s | %s | %s | %s | %s | %s |\n",
		numbers[n.ID], escape(n.Title), mark.Cell(), cmp.Or(strings.Join(needs, ", "), "—"), cmp.Or(verification, "—"), notes)
}

// writeContract returns the part that backticks cannot hold, which goes with the task's details.
func writeContract(b *strings.Builder, task string, c *plan.Contract) (rest plan.Contract) {
	if c == nil {
		return rest
	}
	files := c.Out
	if len(files) == 0 || slices.ContainsFunc(files, func(file string) bool { return !fitsSpan(file) || file == noFile }) {
		files, rest.Out = []string{noFile}, files
	}
	for i, file := range files {
		if i > 0 {
			b.WriteString("\n")
		}
		fmt.Fprintf(b, "- Task %s — OUT: `%s`", task, file)
	}
	if c.Shape != "" {
		b.WriteString(" — shape: " + escape(c.Shape))
	}
	if fitsSpan(c.Check) {
		b.WriteString(" — check: `" + c.Check + "`")
	} else {
		rest.Check = c.Check
	}
	b.WriteString("\n")
	return rest
}

func detailsOf(n plan.Node, task string, rest plan.Contract) (list []string) {
	add := func(given bool, key, value string) {
		if given {
			list = append(list, key+": "+value)
		}
	}
	add(n.ID != task, "id", code(n.ID))
	add(n.Details != "", "details", escape(n.Details))
	add(n.Role != "", "role", code(n.Role))
	add(len(n.Files) > 0, "files", codes(n.Files))
	add(n.ReadOnly, "read-only", "yes")
	add(n.Approval, "approval", "yes")
	for _, a := range n.Attempts {
		add(true, "attempt", codes([]string{a.Agent, a.Model}))
	}
	add(n.Task != "", "roadmap", code(n.Task))
	add(len(rest.Out) > 0, "out", codes(rest.Out))
	add(rest.Check != "", "check", code(rest.Check))
	return list
}
