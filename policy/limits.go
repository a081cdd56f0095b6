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
	Ceiling      Allowance     `json:"ceiling"`
	Repairs      int           `json:"repairs"`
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
	switch {
	case c.Spent.CostUSD >= l.BudgetUSD:
		raised.BudgetUSD = raise(c.Spent.CostUSD, l.BudgetUSD, l.Ceiling.BudgetUSD)
		what = fmt.Sprintf("The session has spent %.4g of its %.4g USD. Raise the budget to %.4g USD?", c.Spent.CostUSD, l.BudgetUSD, raised.BudgetUSD)
	case c.Spent.Unpriced && c.Spent.Uncached() >= l.Tokens:
		raised.Tokens = raise(c.Spent.Uncached(), l.Tokens, l.Ceiling.Tokens)
		what = fmt.Sprintf("The price is unknown, and the session has used %d of its %d tokens. Raise the limit to %d?", c.Spent.Uncached(), l.Tokens, raised.Tokens)
	case c.Turns-c.FreeTurns >= l.Turns:
		raised.Turns = raise(c.Turns-c.FreeTurns, l.Turns, l.Ceiling.Turns)
		what = fmt.Sprintf("The session has used all %d of its turns. Raise the limit to %d?", l.Turns, raised.Turns)
	}
	return what, raised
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
