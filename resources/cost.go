package resources

import (
	"context"
	"math"
	"time"

	"keel/policy"
	"keel/store"
)

// spend is usage and latency. FirstOutputMS is a mean where it covers several turns.
type spend struct {
	// CostUSD is null if any of the turns has no known price.
	CostUSD          *float64 `json:"cost_usd"`
	InputTokens      int64    `json:"input_tokens"`
	OutputTokens     int64    `json:"output_tokens"`
	CacheReadTokens  int64    `json:"cache_read_tokens"`
	CacheWriteTokens int64    `json:"cache_write_tokens"`
	FirstOutputMS    float64  `json:"first_output_ms"`
	DurationMS       float64  `json:"duration_ms"`
}

func spendOf(s store.Spend) spend {
	return spend{
		policy.Usage{CostUSD: s.CostUSD, Unpriced: s.Unpriced > 0}.Cost(),
		s.InputTokens, s.OutputTokens, s.CacheReadTokens, s.CacheWriteTokens, math.Round(s.FirstOutputMS), math.Round(s.DurationMS),
	}
}

type turnSpend struct {
	Turn    int           `json:"turn"`
	Node    string        `json:"node"`
	Duty    policy.Duty   `json:"duty"`
	Agent   string        `json:"agent"`
	Model   string        `json:"model,omitempty"`
	Ending  policy.Ending `json:"ending"`
	Started time.Time     `json:"started"`
	spend
}

type totalSpend struct {
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	Turns   int    `json:"turns"`
	spend
}

func totals(ctx context.Context, r request, by store.Grouping) ([]totalSpend, error) {
	rows, err := r.Store.Totals(ctx, by, r.session.ID)
	lines := make([]totalSpend, len(rows))
	for i, row := range rows {
		lines[i] = totalSpend{Turns: row.Turns, spend: spendOf(row.Spend)}
		if by == store.ByAgent {
			lines[i].Agent = row.Name
		} else {
			lines[i].Session = row.Name
		}
	}
	return lines, err
}

func readCosts(ctx context.Context, r request) (Page, error) {
	agents, err := totals(ctx, r, store.ByAgent)
	if err != nil {
		return Page{}, err
	}
	sessions, err := totals(ctx, r, store.BySession)
	if err != nil {
		return Page{}, err
	}
	// The agents come first, in the one list, so that both page alike.
	return listed(r.Query, append(agents, sessions...))
}

func readCost(ctx context.Context, r request) (Page, error) {
	page := struct {
		Session   string       `json:"session"`
		CostUSD   *float64     `json:"cost_usd"`
		Estimated bool         `json:"cost_estimated,omitempty"`
		Trace     string       `json:"trace"`
		Agents    []totalSpend `json:"agents"`
		List[turnSpend]
	}{Session: r.session.ID, CostUSD: r.session.Usage().Cost(), Estimated: r.session.Access.Billing == policy.BilledByLogin, Trace: r.session.TraceID}
	turns, err := r.Store.Turns(ctx, r.session.ID)
	if err != nil {
		return Page{}, err
	}
	if page.Agents, err = totals(ctx, r, store.ByAgent); err != nil {
		return Page{}, err
	}
	lines := make([]turnSpend, len(turns))
	for i, t := range turns {
		lines[i] = turnSpend{t.Turn, t.Node, t.Duty, t.Agent, t.Model, t.Ending, time.UnixMicro(t.Started).UTC().Truncate(time.Millisecond), spendOf(t.Spend)}
	}
	page.List, err = Paginate(r.Query, lines)
	return whole(page, page.Cursor, err)
}
