package store

import (
	"context"
	"time"

	"github.com/uptrace/bun"

	"keel/policy"
)

type budgetRow struct {
	bun.BaseModel `bun:"table:budgets"`
	Payer         string  `bun:",pk"`
	DailyUSD      float64 `bun:"daily_usd"`
	MonthlyUSD    float64 `bun:"monthly_usd"`
}

type spendingRow struct {
	bun.BaseModel `bun:"table:spending,alias:spending"`
	Payer         string  `bun:",pk"`
	Day           string  `bun:",pk"`
	USD           float64 `bun:"usd"`
}

// SetBudget stores a budget's limits. One with none is removed.
func (t Tx) SetBudget(ctx context.Context, b policy.Budget) error {
	row := budgetRow{Payer: b.Payer, DailyUSD: b.DailyUSD, MonthlyUSD: b.MonthlyUSD}
	_, err := t.db.NewDelete().Model(&row).WherePK().Exec(ctx)
	if err == nil && b.DailyUSD+b.MonthlyUSD > 0 {
		_, err = t.db.NewInsert().Model(&row).Exec(ctx)
	}
	return err
}

// Budgets reads the budgets that those payers have, or with no payer all, and what is spent of each.
func (r Reader) Budgets(ctx context.Context, now time.Time, payers ...string) ([]policy.Budget, error) {
	var set []string
	q := r.db.NewSelect().Table("budgets").Column("payer").Order("payer")
	if len(payers) > 0 {
		q.Where("payer IN (?)", bun.List(payers))
	}
	if err := q.Scan(ctx, &set); err != nil || len(set) == 0 {
		return nil, err
	}
	for _, payer := range set {
		if err := r.hold(ctx, "budget "+payer); err != nil {
			return nil, err
		}
	}
	// In one statement, a turn that ends meanwhile counts as either reserved or spent.
	const spent = "(SELECT COALESCE(SUM(usd), 0.0) FROM spending WHERE spending.payer = budgets.payer AND day "
	today := now.UTC().Format(time.DateOnly)
	var budgets []policy.Budget
	err := q.Column("daily_usd", "monthly_usd").ColumnExpr(spent+"= ?) AS today_usd", today).
		ColumnExpr(spent+">= ?) AS month_usd", today[:len("2006-01-")]+"01").
		ColumnExpr("(SELECT COALESCE(SUM(reserved_usd), 0.0) FROM live_turns WHERE budgets.payer IN ('project/' || project, 'token/' || token)) AS reserved_usd").
		Scan(ctx, &budgets)
	return budgets, err
}

// charge counts a turn's cost for each of its session's payers, with a budget or not.
func (t Tx) charge(ctx context.Context, s *policy.Session, at time.Time, usd float64) error {
	for _, payer := range s.Payers() {
		row := spendingRow{Payer: payer, Day: at.UTC().Format(time.DateOnly), USD: usd}
		if _, err := t.db.NewInsert().Model(&row).On("CONFLICT (payer, day) DO UPDATE").Set("usd = spending.usd + EXCLUDED.usd").Exec(ctx); err != nil {
			return err
		}
	}
	return nil
}
