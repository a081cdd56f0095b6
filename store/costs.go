package store

import (
	"context"
	"time"

	"github.com/uptrace/bun"

	"keel/policy"
)

// Spend is the usage and the time of one turn, or of many summed.
type Spend struct {
	InputTokens      int64
	OutputTokens     int64
	CacheReadTokens  int64
	CacheWriteTokens int64
	CostUSD          float64 `bun:"cost_usd"`
	// Unpriced counts the turns whose price is unknown.
	Unpriced int
	// FirstOutputMS is a mean.
	FirstOutputMS float64 `bun:"first_output_ms"`
	DurationMS    float64 `bun:"duration_ms"`
}

// Turn is a turn that ended.
type Turn struct {
	bun.BaseModel `bun:"table:turns"`
	Session       string `bun:",pk"`
	Turn          int    `bun:",pk"`
	Node          string
	Duty          policy.Duty
	Agent         string
	Model         string
	Ending        policy.Ending
	Started       int64
	Spend
}

// Total is the spend of one agent or one session.
type Total struct {
	Name  string
	Turns int
	Spend
}

type liveTurn struct {
	bun.BaseModel `bun:"table:live_turns"`
	Session       string `bun:",pk"`
	Turn          int    `bun:",pk"`
	Project       string
	Provider      policy.Provider
	Token         string
	ReservedUSD   float64 `bun:"reserved_usd"`
}

// LiveTurns counts the turns that run in a project, and on a provider.
func (r Reader) LiveTurns(ctx context.Context, project string, provider policy.Provider) (inProject, onProvider int, err error) {
	if err := r.hold(ctx, "project "+project, "provider "+string(provider)); err != nil {
		return 0, 0, err
	}
	err = prepared(r.db).QueryRowContext(ctx, "SELECT COUNT(CASE WHEN project = $1 THEN 1 END), COUNT(CASE WHEN provider = $2 THEN 1 END) FROM live_turns",
		project, string(provider)).Scan(&inProject, &onProvider)
	return inProject, onProvider, err
}

// book keeps the tables of turns in step with the log.
func (t Tx) book(ctx context.Context, s *policy.Session, e policy.Event) error {
	r, live := e.Result, liveTurn{Session: s.ID, Turn: e.Turn}
	if e.Kind == policy.Claimed && e.Turn > 0 {
		live.Project, live.Provider = s.Project.Name, s.Runner(e.Agent, e.Runner).Agent.Provider
		if n := s.RunOf(e.Run); n != nil {
			live.Token, live.ReservedUSD = s.Token, n.Run.BudgetUSD
		}
		_, err := t.db.NewInsert().Model(&live).Exec(ctx)
		return err
	} else if r == nil {
		return nil
	}
	if _, err := t.db.NewDelete().Model(&live).WherePK().Exec(ctx); err != nil {
		return err
	}
	if usd := s.Charge(r.Usage); usd > 0 {
		if err := t.charge(ctx, s, e.At, usd); err != nil {
			return err
		}
	}
	turn := Turn{Session: s.ID, Turn: e.Turn, Node: e.Node, Duty: e.Duty, Agent: e.Agent, Model: r.Model, Ending: r.Ending, Started: e.Since.UnixMicro(), Spend: Spend{
		InputTokens: r.Usage.InputTokens, OutputTokens: r.Usage.OutputTokens,
		CacheReadTokens: r.Usage.CacheReadTokens, CacheWriteTokens: r.Usage.CacheWriteTokens, CostUSD: r.Usage.CostUSD,
		FirstOutputMS: milliseconds(r.FirstOutput), DurationMS: milliseconds(r.Duration),
	}}
	if r.Usage.Unpriced {
		turn.Unpriced = 1
	}
	_, err := t.db.NewInsert().Model(&turn).Exec(ctx)
	return err
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Turns lists a session's turns in order.
func (r Reader) Turns(ctx context.Context, session string) (turns []Turn, err error) {
	err = r.db.NewSelect().Model(&turns).Where("session = ?", session).Order("turn").Scan(ctx)
	return turns, err
}

// Grouping is a column to total turns by.
type Grouping string

// The groupings of [Reader.Totals].
const (
	ByAgent   Grouping = "agent"
	BySession Grouping = "session"
)

// Totals sums turns, of one session or of all. The latest spender comes first.
func (r Reader) Totals(ctx context.Context, by Grouping, session string) (totals []Total, err error) {
	q := r.db.NewSelect().Model((*Turn)(nil)).
		ColumnExpr("? AS name, COUNT(*) AS turns, AVG(first_output_ms) AS first_output_ms", bun.Ident(by)).
		Group(string(by)).OrderExpr("MAX(started) DESC")
	for _, column := range []bun.Ident{"input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost_usd", "unpriced", "duration_ms"} {
		q.ColumnExpr("SUM(?0) AS ?0", column)
	}
	if session != "" {
		q.Where("session = ?", session)
	} else if r.scope != nil {
		q.Where("session IN (?)", r.db.NewSelect().Table("sessions").Column("id").Apply(r.scope.sessions))
	}
	err = q.Scan(ctx, &totals)
	return totals, err
}
