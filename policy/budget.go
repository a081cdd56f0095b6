package policy

import (
	"fmt"
	"math"
	"time"
)

// Budget bounds what all the sessions of a project, or of a token, spend in a day and in a month of UTC.
type Budget struct {
	// Payer is "project/NAME" or "token/NAME".
	Payer string `json:"payer"`
	// A limit of 0 is none.
	DailyUSD   float64 `json:"daily_usd,omitempty"`
	MonthlyUSD float64 `json:"monthly_usd,omitempty"`
	TodayUSD   float64 `json:"spent_today_usd"`
	MonthUSD   float64 `json:"spent_this_month_usd"`
	// ReservedUSD is what the running turns may yet spend.
	ReservedUSD float64 `json:"reserved_usd,omitempty"`
}

// Payers names whose budgets the session spends from.
func (s Session) Payers() (payers []string) {
	if s.Project.Name != "" {
		payers = append(payers, "project/"+s.Project.Name)
	}
	if s.Token != "" {
		payers = append(payers, "token/"+s.Token)
	}
	return payers
}

// Charge is what a turn counts for against a budget. An unknown price counts by its tokens, as in the session's own limits.
func (c Case) Charge(u Usage) float64 {
	if u.Unpriced {
		return max(u.CostUSD, c.guess(u))
	}
	return u.CostUSD
}

func left(limit, spent float64) float64 {
	if limit == 0 {
		return math.Inf(1)
	}
	return limit - spent
}

// crumb is the share of a limit that is too little to start a turn with.
const crumb = 0.001

// Spent is the refusal to spend more, or nil while there is something left.
func (b Budget) Spent(now time.Time) error {
	year, month, day := now.UTC().Date()
	say := func(period string, spent, limit float64, renews time.Time) error {
		return fmt.Errorf("the %s budget of %s is spent (%.4g of %.4g USD). It renews at %s, or a person raises it with `keel budget`",
			period, b.Payer, spent, limit, renews.Format(time.RFC3339))
	}
	switch {
	case left(b.MonthlyUSD, b.MonthUSD) <= b.MonthlyUSD*crumb:
		return say("monthly", b.MonthUSD, b.MonthlyUSD, time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC))
	case left(b.DailyUSD, b.TodayUSD) <= b.DailyUSD*crumb:
		return say("daily", b.TodayUSD, b.DailyUSD, time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC))
	}
	return nil
}

// Grant is what to set aside for one more turn, or 0 if it has to wait for the running ones.
// A turn gets a quarter of what is free, and at least 1 USD, so that others can run beside it.
func (b Budget) Grant() float64 {
	remains := min(left(b.DailyUSD, b.TodayUSD), left(b.MonthlyUSD, b.MonthUSD))
	free := remains - b.ReservedUSD
	if free < min(remains, 1) {
		return 0
	}
	return max(free/4, min(free, 1))
}

// Raises reports whether next allows more than b does.
func (b Budget) Raises(next Budget) bool {
	return left(next.DailyUSD, 0) > left(b.DailyUSD, 0) || left(next.MonthlyUSD, 0) > left(b.MonthlyUSD, 0)
}

// grant holds a turn to what a budget has set aside for it. If that runs out, the next turn gets more.
func (r *Run) grant(usd float64) {
	if usd > 0 && usd < r.BudgetUSD {
		r.BudgetUSD, r.Tokens, r.Shared = usd, max(1, int64(float64(r.Tokens)*usd/r.BudgetUSD)), true
	}
}
