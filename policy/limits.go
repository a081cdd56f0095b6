package policy

import (
	"fmt"
	"time"
)

// Actor is who made a call.
type Actor string

// The actors.
const (
	// Supervisor is the MCP caller, or a command with no terminal.
	Supervisor Actor = "supervisor"
	// Person is someone at a terminal, or reached by elicitation.
	Person Actor = "person"
)

// Allowance is what a session may spend.
type Allowance struct {
	BudgetUSD float64 `json:"budget_usd"`
	Turns     int     `json:"turns"`
	// Tokens caps uncached tokens, and holds only where a price is unknown.
	Tokens int64 `json:"tokens"`
}

// Limits bound a session.
type Limits struct {
	Allowance
	// Ceiling is the configured allowance, which only a person may pass.
	Ceiling Allowance `json:"ceiling"`
	Repairs int       `json:"repairs"`
	// Parallel is the most turns at once in the session. The other two count those of all sessions.
	PerProject   int           `json:"per_project"`
	PerProvider  int           `json:"per_provider"`
	Parallel     int           `json:"parallel"`
	TurnTimeout  time.Duration `json:"turn_timeout"`
	Silence      time.Duration `json:"silence"`
	CheckTimeout time.Duration `json:"check_timeout"`
	Backoff      time.Duration `json:"backoff"`
}

// Permit refuses a raise from a to b that passes the ceiling, unless a person asks for it.
func (l Limits) Permit(by Actor, from, to Allowance) error {
	const how = "only a person may pass it, on a terminal or by raising the setting"
	switch {
	case by == Person:
		return nil
	case to.BudgetUSD > max(from.BudgetUSD, l.Ceiling.BudgetUSD):
		return fmt.Errorf("%g USD is above the ceiling of %g USD: %s limits.budget_usd", to.BudgetUSD, l.Ceiling.BudgetUSD, how)
	case to.Turns > max(from.Turns, l.Ceiling.Turns):
		return fmt.Errorf("%d turns is above the ceiling of %d: %s limits.turns", to.Turns, l.Ceiling.Turns, how)
	case to.Tokens > max(from.Tokens, l.Ceiling.Tokens):
		return fmt.Errorf("%d tokens is above the ceiling of %d: %s limits.tokens", to.Tokens, l.Ceiling.Tokens, how)
	}
	return nil
}

// overdrawn describes the limit that bars another turn, and the allowance that would lift it.
func (c Case) overdrawn() (what string, raised Allowance) {
	l := c.Limits
	raised = l.Allowance
	turns := c.Turns - c.FreeTurns
	for _, n := range c.Nodes {
		if n.Run != nil && n.Run.Duty.IsTurn() && n.Run.Turn == 0 {
			turns++
		}
	}
	switch spent := c.Spent.CostUSD + c.Guessed; {
	case c.Spent.Unpriced && c.Spent.Uncached() >= l.Tokens:
		raised.Tokens = raise(c.Spent.Uncached(), l.Tokens, l.Ceiling.Tokens)
		if spent >= l.BudgetUSD {
			raised.BudgetUSD = raise(spent, l.BudgetUSD, l.Ceiling.BudgetUSD)
		}
		what = fmt.Sprintf("The price is unknown, and the session has used %d of its %d tokens. Raise the limit to %d?", c.Spent.Uncached(), l.Tokens, raised.Tokens)
	case spent >= l.BudgetUSD:
		raised.BudgetUSD = raise(spent, l.BudgetUSD, l.Ceiling.BudgetUSD)
		what = fmt.Sprintf("The session has spent %.4g of its %.4g USD. Raise the budget to %.4g USD?", spent, l.BudgetUSD, raised.BudgetUSD)
		if c.Guessed > 0 {
			what += fmt.Sprintf(" Of that, %.4g USD is a guess for turns that were cut off.", c.Guessed)
		}
	case turns >= l.Turns:
		raised.Turns = raise(turns, l.Turns, l.Ceiling.Turns)
		what = fmt.Sprintf("The session has used all %d of its turns. Raise the limit to %d?", l.Turns, raised.Turns)
	}
	return what, raised
}

// guess prices tokens at the rate that the session has paid so far, and at no less than the rate of its two ceilings.
func (c Case) guess(u Usage) float64 {
	weight := func(u Usage) float64 { return float64(u.Uncached()) + float64(u.CacheReadTokens)/10 }
	return weight(u) * max(c.Spent.CostUSD/max(1, weight(c.Spent)), c.Limits.Ceiling.BudgetUSD/float64(max(1, c.Limits.Ceiling.Tokens)))
}

// raise grants the limit again, stopping at the ceiling if that leaves any room.
func raise[N int | int64 | float64](spent, limit, ceiling N) N {
	if spent < ceiling {
		return min(spent+limit, ceiling)
	}
	return spent + min(limit, ceiling)
}

// backoff is the wait before the given retry, counted from 1.
func (l Limits) backoff(retry int) time.Duration {
	return min(l.Backoff<<min(retry-1, 16), 30*time.Minute)
}

// share sets aside a run's part of what is left, so that turns in parallel cannot together overspend.
// A node whose share was too small runs alone next time, with all of it.
func (s *step) share(n *Node) {
	c, run := s.Case, n.Run
	usd, tokens, claimants := c.Limits.BudgetUSD-c.Spent.CostUSD-c.Guessed, c.Limits.Tokens-c.Spent.Uncached(), 1
	for _, other := range c.Nodes {
		mayRun := other.State == NodePending || other.State == NodeRunning
		switch {
		case other == n || n.outgrew():
		case other.Run != nil && other.Run.Turn > 0:
			usd, tokens, run.Shared = usd-other.Run.BudgetUSD, tokens-other.Run.Tokens, true
		case mayRun && other.ID != n.Parent && (other.Kind == Consultation || other.Spec != nil && other.Duty != Join && c.Draft == nil && !s.blocked(other)):
			claimants, run.Shared = min(claimants+1, c.Limits.Parallel), true
		}
	}
	run.BudgetUSD, run.Tokens = usd/float64(claimants), tokens/int64(claimants)
	if run.Shared {
		// With nothing set aside a turn could not start, and 0 would mean no limit.
		run.BudgetUSD, run.Tokens = max(run.BudgetUSD, c.Limits.BudgetUSD/1000), max(run.Tokens, c.Limits.Tokens/1000)
	}
	run.BudgetUSD, run.Tokens = max(run.BudgetUSD, 1e-6), max(run.Tokens, 1)
}
