package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"keel/engine/catalog"
	"keel/policy"
	"keel/store"
)

// SetBudget changes the limits of a project's or a token's budget that are not nil. Only a person raises one.
func (e *Engine) SetBudget(ctx context.Context, by policy.Actor, payer string, daily, monthly *float64) error {
	payer, err := e.payer(ctx, payer)
	if err != nil {
		return err
	}
	return e.administer(ctx, by, "budget", payer, func(tx store.Tx) error {
		budgets, err := tx.Budgets(ctx, time.Now(), payer)
		was := cmp.Or(budgets...)
		next := policy.Budget{Payer: payer, DailyUSD: *cmp.Or(daily, &was.DailyUSD), MonthlyUSD: *cmp.Or(monthly, &was.MonthlyUSD)}
		switch {
		case err != nil:
			return err
		case !(next.DailyUSD >= 0 && next.MonthlyUSD >= 0) || math.IsInf(next.DailyUSD+next.MonthlyUSD, 0):
			return errors.New("a budget is an amount of USD, or 0 for no limit")
		case was.Raises(next) && by != policy.Person:
			return errors.New("only a person raises or lifts a budget: run this on a terminal")
		}
		return tx.SetBudget(ctx, next)
	})
}

// payer spells the name of someone who may have a budget. One that is set may outlive its project or token.
func (e *Engine) payer(ctx context.Context, given string) (string, error) {
	if set, err := e.Store.Budgets(ctx, time.Now(), given); err != nil || len(set) > 0 {
		return given, err
	}
	kind, name, _ := strings.Cut(given, "/")
	if kind == "project" {
		project, err := catalog.Get[policy.Project](ctx, e.Store.Reader, name)
		return "project/" + project.Name, err
	}
	tokens, err := e.Store.Tokens(ctx, "")
	known := slices.ContainsFunc(tokens, func(token store.Token) bool { return token.Name == name })
	if err != nil || kind == "token" && (known || name == policy.Owner || strings.HasPrefix(name, "oauth:")) {
		return given, err
	}
	return "", fmt.Errorf("%q is no project or token: name project/NAME, token/NAME or token/oauth:SUBJECT", given)
}

// takeOverCost has a token pay for the session that it gives more work, or another's session would be a way round its budget.
// One with no budget takes over only a session that it reopens, so that its message lifts no limit.
func (e *Engine) takeOverCost(ctx context.Context, c *change, hadEnded, asksForMore bool) error {
	s := &c.session
	if s.End != "" || e.Caller.Name == "" || s.Token == e.Caller.Name || !hadEnded && !asksForMore {
		return nil
	} else if budgets, err := c.Budgets(ctx, time.Now(), "token/"+e.Caller.Name); err != nil || !hadEnded && len(budgets) == 0 {
		return err
	}
	s.Token = e.Caller.Name
	return c.Rebrief(ctx, *s)
}

// errSpent means that a budget allows no more turns.
type errSpent struct{ error }

// grant is what the session's payers can set aside for one more turn, or 0 if they have no budget.
func grant(ctx context.Context, r store.Reader, s policy.Session) (usd float64, err error) {
	if len(s.Payers()) == 0 {
		return 0, nil
	}
	budgets, err := r.Budgets(ctx, time.Now(), s.Payers()...)
	for _, b := range budgets {
		if spent := b.Spent(time.Now()); spent != nil {
			return 0, errSpent{spent}
		} else if b.Grant() == 0 {
			err = errNotYet{time.Now().Add(watchEvery / 2)}
		}
		usd = min(cmp.Or(usd, b.Grant()), b.Grant())
	}
	return usd, err
}
