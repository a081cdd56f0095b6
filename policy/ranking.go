package policy

import (
	"cmp"
	"slices"
)

// Standing is what became of an attempt.
type Standing string

// The standings, best first.
const (
	Won Standing = "won"
	// Placed has passed its checks too.
	Placed Standing = "passed"
	Trying Standing = "running"
	// Outrun was stopped because another attempt had passed clean.
	Outrun Standing = "cancelled"
	Out    Standing = "failed"
)

// Placing is one attempt's line in a ranking. Errors and Warnings are those of its latest checks.
type Placing struct {
	Node     string   `json:"node"`
	Agent    string   `json:"agent"`
	Model    string   `json:"model,omitempty"`
	Standing Standing `json:"standing" jsonschema:"enum=won,enum=passed,enum=running,enum=cancelled,enum=failed"`
	Errors   *int     `json:"errors,omitempty" jsonschema_description:"Left out if it was never checked."`
	Warnings int      `json:"warnings,omitempty"`
	Turns    int      `json:"turns"`
	CostUSD  *float64 `json:"cost_usd" jsonschema:"nullable"`
	Tokens   int64    `json:"tokens"`
}

// Ranking lists an ensemble's attempts, best first.
func (c Case) Ranking() (ranking []Placing) {
	if len(c.Rules.Ensemble) == 0 {
		return nil
	}
	attempts := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.Parent == "" || n.Kind != Implementation })
	order := []Standing{Won, Placed, Trying, Outrun, Out}
	slices.SortStableFunc(attempts, func(a, b *Node) int {
		return cmp.Or(slices.Index(order, a.standing())-slices.Index(order, b.standing()), better(a, b))
	})
	for _, n := range attempts {
		score := n.score()
		p := Placing{
			Node: n.ID, Agent: n.Agent, Model: n.Model, Standing: n.standing(), Warnings: score.warnings,
			Turns: n.Turns, CostUSD: n.Spent.Cost(), Tokens: n.Spent.Uncached() + n.Spent.CacheReadTokens,
		}
		if n.Proof != nil {
			p.Errors = &score.errors
		}
		ranking = append(ranking, p)
	}
	return ranking
}

func (n *Node) standing() Standing {
	switch {
	case n.State == NodeDone:
		return Won
	case n.State == NodeClaimed, n.Standing == Placed:
		return Placed
	case n.State == NodeStopped, n.Standing == Outrun:
		return Outrun
	case n.State == NodeDropped:
		return Out
	}
	return Trying
}

// score sums up an attempt's evidence.
type score struct{ errors, warnings, passed int }

func (n *Node) score() (s score) {
	for _, e := range cmp.Or(n.Proof, &Proof{}).Evidence {
		if s.warnings, s.passed = s.warnings+len(e.Warnings), s.passed+cmp.Or(e.Tests, &Tally{}).Passed; e.Result != Passed {
			s.errors += len(e.failing())
		}
	}
	return s
}

// better orders attempts by their evidence: fewest errors and warnings, most tests passed, then fewest repairs, files and tokens.
func better(a, b *Node) int {
	x, y := a.score(), b.score()
	return cmp.Or(x.errors-y.errors, x.warnings-y.warnings, y.passed-x.passed,
		len(a.Findings)-len(b.Findings), len(a.Files)-len(b.Files), cmp.Compare(a.Spent.Uncached(), b.Spent.Uncached()))
}

// outrun cancels the rest of an ensemble once an attempt has passed so clean that none could do better.
func (s *step) outrun(first *Node) {
	if len(s.Rules.Ensemble) == 0 || first.score().warnings > 0 {
		return
	}
	for _, other := range s.children(s.node(first.Parent), Implementation) {
		if other.open() {
			s.note(other, "The attempt is cancelled: %s has passed clean.", first.ID)
			s.dropChildren(other)
			s.halt(other, NodeDropped)
			other.Standing = Outrun
		}
	}
}
