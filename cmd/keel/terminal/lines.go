package terminal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keel/policy"
	"keel/resources"
)

// Line is one row of the screen. Its text may be anyone's: only its first line's visible characters are shown.
type Line struct {
	Indent int
	Mark   Mark
	Text   string
}

func (l Line) String() string {
	return strings.Repeat(" ", l.Indent) + l.Mark.look().sign + policy.Headline(l.Text, 200)
}

// Mark says how a line's subject stands. Each has its own sign, so none depends on colour.
type Mark int

// The marks.
const (
	Plain Mark = iota
	Aside
	Ahead
	Busy
	Held
	Good
	Bad
)

type look struct {
	sign   string
	colour int
}

func (m Mark) look() look {
	return [...]look{Plain: {}, Aside: {"", 2}, Ahead: {"· ", 2}, Busy: {"> ", 36}, Held: {"? ", 33}, Good: {"✓ ", 32}, Bad: {"✗ ", 31}}[m]
}

// Session is a session's report and its graph.
type Session struct {
	resources.Report
	Nodes []resources.NodeLine `json:"nodes"`
}

// Heading gives the state, the graph's progress and the spend on one line.
func (s Session) Heading() Line {
	done, all := 0, 0
	for _, n := range s.Nodes {
		if n.State != policy.NodeDropped {
			all++
		}
		if n.State == policy.NodeDone {
			done++
		}
	}
	marks := map[policy.State]Mark{policy.Running: Busy, policy.Waiting: Held, policy.Done: Good}
	return Line{Mark: cmp.Or(marks[s.State], Bad), Text: fmt.Sprintf("%s %s · %d/%d nodes · turn %d · %s", s.Session, s.State, done, all, s.Turns, s.spend())}
}

func (s Session) spend() string {
	switch {
	case s.CostAtLeast > 0:
		return fmt.Sprintf("at least %.2f of %g USD", s.CostAtLeast, s.BudgetUSD)
	case s.CostUSD == nil && s.Tokens > 0:
		return fmt.Sprintf("cost unknown, %d tokens", s.Tokens)
	case s.CostUSD == nil:
		return "cost unknown"
	case s.CostEstimated:
		return fmt.Sprintf("about %.2f of %g USD", *s.CostUSD, s.BudgetUSD)
	}
	return fmt.Sprintf("%.2f of %g USD", *s.CostUSD, s.BudgetUSD)
}

// Lines shows the session with at most limit of its nodes, in the graph's order. The active ones are the last to be left out.
func (s Session) Lines(limit int) []Line {
	marks := map[policy.NodeState]Mark{policy.NodeRunning: Busy, policy.NodePaused: Held, policy.NodeDone: Good, policy.NodeStopped: Bad}
	urgency := []policy.NodeState{policy.NodeDropped, policy.NodeDone, policy.NodePending, policy.NodeClaimed, policy.NodeStopped, policy.NodeRunning, policy.NodePaused}
	order := make([]int, len(s.Nodes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return slices.Index(urgency, s.Nodes[b].State) - slices.Index(urgency, s.Nodes[a].State)
	})
	shown, width := order[:min(len(order), limit)], 0
	// The final proof is among the first nodes to exist, and the last to run.
	place := func(i int) int { return i + map[bool]int{true: len(s.Nodes)}[s.Nodes[i].Kind == policy.Verification] }
	slices.SortFunc(shown, func(a, b int) int { return place(a) - place(b) })
	for _, i := range shown {
		width = max(width, len(s.Nodes[i].Node))
	}
	lines := []Line{s.Heading(), {2, Aside, s.Goal}}
	for _, i := range shown {
		n := s.Nodes[i]
		text := fmt.Sprintf("%-*s  %-7s", width, n.Node, n.State)
		if n.CostUSD > 0 {
			text += fmt.Sprintf("  %.2f USD", n.CostUSD)
		}
		if n.State == policy.NodePending && n.Doing == "" && len(n.Needs) > 0 {
			n.Doing = "after " + policy.List(n.Needs, 3)
		}
		lines = append(lines, Line{2, cmp.Or(marks[n.State], Ahead), text + "  " + cmp.Or(n.Doing, n.Title)})
	}
	if left := len(s.Nodes) - len(shown); left > 0 {
		lines = append(lines, Line{4, Aside, fmt.Sprintf("and %d more", left)})
	}
	if s.Question != nil {
		lines = append(lines, Line{2, Held, s.Question.Question}, Line{4, Plain, HowToAnswer(*s.Question)})
	}
	return lines
}

// HowToAnswer is the command that answers a decision.
func HowToAnswer(q resources.Question) string {
	if len(q.Options) == 0 {
		return "keel answer " + q.Decision + " ANSWER"
	}
	return "keel answer " + q.Decision + " <" + strings.Join(q.Options, " | ") + ">"
}
