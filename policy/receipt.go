package policy

import (
	"cmp"
	"fmt"
	"strings"
)

// Receipt tells in Markdown what was asked, what was proved and what it cost. It is a
// pull request's body, so all text but keel's own stands in code blocks, where it
// cannot mention a person, close an issue or load an image.
func (s Session) Receipt() string {
	var page strings.Builder
	section := func(title, text string, limit int) {
		if text != "" {
			fmt.Fprintf(&page, "\n### %s\n\n%s\n", title, Fenced(Clip(text, limit)))
		}
	}
	fmt.Fprintf(&page, "**keel session `%s`: %s**\n", s.ID, s.State())
	section("Goal", s.Goal, 4000)
	section("The agents' summary (not evidence)", s.Result(), 4000)

	section("Plan "+s.PlanHash, strings.Join(s.planLines(), "\n"), 12000)

	evidence := []string{s.Reason}
	if proof := s.LiveProof(); proof != nil {
		for _, e := range proof.Evidence {
			evidence = append(evidence, "\n$ "+e.Check.Command, e.Tell())
		}
	}
	if s.Changes() {
		evidence = append(evidence, fmt.Sprintf("\ncommit %s\ntree   %s\nbase   %s", s.Head.ID, s.Head.Tree, s.Base.ID))
	}
	section("Evidence", strings.TrimSpace(strings.Join(evidence, "\n")), 16000)

	var answers []string
	for _, d := range s.Decisions {
		if d.Answer != nil {
			answers = append(answers, fmt.Sprintf("Q: %s\nA (%s): %s", Clip(d.Question, 600), d.Answer.By, Clip(d.Answer.Text, 600)))
		}
	}
	section("Decisions", strings.Join(answers, "\n\n"), 8000)

	usage := s.Usage()
	section("Cost", fmt.Sprintf("%s over %d turns of %s (%s)\n%d tokens in, %d out, %d read from cache\ntrace %s",
		s.cost(), s.Turns, s.Agent.Provider, cmp.Or(s.Agent.Model, "its default model"),
		usage.InputTokens+usage.CacheWriteTokens, usage.OutputTokens, usage.CacheReadTokens, s.TraceID), 1000)
	return page.String()
}

// planLines tells of each planned node who did it, and who vouched for it.
func (s Session) planLines() (lines []string) {
	for _, n := range s.Nodes {
		if !n.Planned() || !s.Rules.Judged() {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s: %s (%s, by @%s)", n.ID, n.Title(), n.State, n.Agent))
		for _, finding := range n.Findings {
			lines = append(lines, "  finding: "+finding)
		}
		for _, seal := range n.Seals {
			if !seal.Lapsed {
				lines = append(lines, fmt.Sprintf("  %s passed, by @%s (%s), on %.12s", seal.Duty, seal.By, s.Member(seal.By).Agent.Provider, seal.Artifact))
			}
		}
	}
	for i, p := range s.Ranking() {
		cost := "an unknown cost"
		if p.CostUSD != nil {
			cost = fmt.Sprintf("%.4f USD", *p.CostUSD)
		}
		lines = append(lines, fmt.Sprintf("  rank %d: %s by @%s, %s, %d turns, %s", i+1, p.Node, strings.TrimSuffix(p.Agent+":"+p.Model, ":"), p.Standing, p.Turns, cost))
	}
	for _, area := range s.Matrix {
		lines = append(lines, fmt.Sprintf("impact on %s: %s. %s", area.Name, area.State, Headline(area.Rationale, 200)))
	}
	if s.Rules.SkipGate != "" {
		lines = append(lines, "The plan gate was skipped: "+s.Rules.SkipGate)
	}
	return lines
}

// cost says what a session has cost, and how far that is known.
func (s Session) cost() string {
	switch usage := s.Usage(); {
	case usage.Unpriced && usage.CostUSD > 0:
		return fmt.Sprintf("at least %.4f USD", usage.CostUSD)
	case usage.Unpriced:
		return "cost unknown"
	case s.Access.Billing == BilledByLogin:
		return fmt.Sprintf("%.4f USD (an estimate)", usage.CostUSD)
	default:
		return fmt.Sprintf("%.4f USD", usage.CostUSD)
	}
}
