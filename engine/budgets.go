package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"keel/policy"
	"keel/store"
)

// SetBudget changes the limits of a project's or a token's budget that are not nil. Only a person raises one.
func (e *Engine) SetBudget(ctx context.Context, by policy.Actor, payer string, daily, monthly *float64) error {
	kind, name, _ := strings.Cut(payer, "/")
	if kind == "project" {
		project, err := Get[policy.Project](ctx, e.Store.Reader, name)
		if payer = "project/" + project.Name; err != nil {
			return err
		}
	} else if err := e.knownToken(ctx, name); kind != "token" || err != nil {
		return cmp.Or(err, fmt.Errorf("%q has no budget: name project/NAME or token/NAME", payer))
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

func (e *Engine) knownToken(ctx context.Context, name string) error {
	tokens, err := e.Store.Tokens(ctx, "")
	for _, token := range tokens {
		if token.Name == name {
			return nil
		}
	}
	if err != nil || name == policy.Owner || strings.HasPrefix(name, "oauth:") {
		return err
	}
	return fmt.Errorf("there is no token %q: name project/NAME, token/NAME or token/oauth:SUBJECT", name)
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
