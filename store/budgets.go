package store

import (
	"context"
	"strings"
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
	var rows []budgetRow
	q := r.db.NewSelect().Model(&rows).Order("payer")
	if len(payers) > 0 {
		q.Where("payer IN (?)", bun.List(payers))
	}
	if err := q.Scan(ctx); err != nil {
		return nil, err
	}
	today := now.UTC().Format(time.DateOnly)
	budgets := make([]policy.Budget, len(rows))
	for i, row := range rows {
		if err := r.hold(ctx, "budget "+row.Payer); err != nil {
			return nil, err
		}
		// In one statement, a turn that ends meanwhile counts as either reserved or spent.
		kind, name, _ := strings.Cut(row.Payer, "/")
		b := policy.Budget{Payer: row.Payer, DailyUSD: row.DailyUSD, MonthlyUSD: row.MonthlyUSD}
		err := r.db.NewSelect().Table("spending").ColumnExpr("COALESCE(SUM(CASE WHEN day = ? THEN usd END), 0.0), COALESCE(SUM(usd), 0.0)", today).
			ColumnExpr("(SELECT COALESCE(SUM(reserved_usd), 0.0) FROM live_turns WHERE ? = ?)", bun.Ident(kind), name).
			Where("payer = ? AND day >= ?", row.Payer, today[:len("2006-01-")]+"01").Scan(ctx, &b.TodayUSD, &b.MonthUSD, &b.ReservedUSD)
		if err != nil {
			return nil, err
		}
		budgets[i] = b
	}
	return budgets, nil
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
