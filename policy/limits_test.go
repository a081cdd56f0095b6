package policy

import (
	"fmt"
	"testing"
	"time"

	"keel/policy/plan"
)

func TestParallelTurnsShareTheBudget(t *testing.T) {
	allowance := Allowance{BudgetUSD: 6, Turns: 50, Tokens: 6000}
	c := Case{Roster: []Seat{{Handle: "coder"}}, Rules: Rules{Gates: []Gate{GatePlan}, SkipGate: "test"}, Limits: Limits{Allowance: allowance, Ceiling: allowance, Parallel: 16}}
	c.Nodes, _ = c.Rules.Graph(Code, "coder", "Do it")
	p := plan.Plan{Objective: "Do it"}
	for _, id := range []string{"a", "b", "c"} {
		p.Nodes = append(p.Nodes, plan.Node{ID: id, Title: id, Verify: []string{"true"}, Contract: &plan.Contract{Shape: "any"}})
	}
	send := func(e Event) {
		t.Helper()
		var err error
		e.At = time.Unix(1, 0)
		if c, _, err = Step(c, e); err != nil {
			t.Fatal(err)
		}
	}
	shares := func() (text string) {
		for _, n := range c.Nodes {
			if n.Run != nil {
				text = fmt.Sprintf("%s %s:%g/%d", text, n.ID, n.Run.BudgetUSD, n.Run.Tokens)
			}
		}
		return text
	}
	send(Event{Kind: Said, Input: &Input{Kind: InputGoal}, Plan: &p})
	for run := range 3 {
		send(Event{Kind: Claimed, Run: run + 1})
	}
	if got := shares(); got != " a:2/2000 b:2/2000 c:2/2000" {
		t.Errorf("the shares are%s", got)
	}

	// One that ran out waits for the others, and then has all that is left. Nobody is asked.
	asks := &Outcome{Status: OutcomeNeedsUser}
	send(Event{Kind: TurnEnded, Run: 1, Result: &TurnResult{Ending: Completed, Usage: Usage{CostUSD: 0.5}, Outcome: asks}})
	send(Event{Kind: TurnEnded, Run: 2, Result: &TurnResult{Ending: OverBudget, Usage: Usage{CostUSD: 2}}})
	if got := shares(); got != " c:2/2000" {
		t.Errorf("the shares are%s", got)
	}
	send(Event{Kind: TurnEnded, Run: 3, Result: &TurnResult{Ending: Completed, Usage: Usage{CostUSD: 0.5}, Outcome: asks}})
	send(Event{Kind: Claimed, Run: 4})
	if got := shares(); got != " b:3/6000" || len(c.Pending()) != 2 {
		t.Errorf("the shares are%s, with %d decisions", got, len(c.Pending()))
	}
}

func TestALostTurnCountsAgainstTheBudget(t *testing.T) {
	ceiling := Allowance{BudgetUSD: 20, Turns: 50, Tokens: 5e6}
	c := Case{Roster: []Seat{{Handle: "coder"}}, Limits: Limits{Allowance: ceiling, Ceiling: ceiling, Parallel: 1}}
	c.Nodes, _ = c.Rules.Graph(Code, "coder", "Do it")
	for _, e := range []Event{
		{Kind: Said, Input: &Input{Kind: InputGoal}},
		{Kind: Claimed, Run: 1},
		{Kind: Acted, Run: 1, Activity: &Activity{Usage: &Usage{InputTokens: 1e6, CacheReadTokens: 10e6, Unpriced: true}}},
		{Kind: Lost, Run: 1},
		{Kind: Claimed, Run: 2},
	} {
		var err error
		e.At = time.Unix(1, 0)
		if c, _, err = Step(c, e); err != nil {
			t.Fatal(err)
		}
	}
	if left := fmt.Sprintf("%.2f", c.Nodes[0].Run.BudgetUSD); left != "12.00" || c.Spent.Cost() != nil {
		t.Errorf("the next turn may spend %s USD, after %+v", left, c.Spent)
	}
}
