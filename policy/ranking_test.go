package policy

import (
	"fmt"
	"testing"

	"keel/policy/plan"
)

func TestTheCleanestAttemptWins(t *testing.T) {
	// Each result is that of the next attempt's checks: its warnings, or -1 for a failure.
	for want, results := range map[string][]int{
		"[a won 1.5 b cancelled 0.5 c cancelled 0.5]": {0},
		"[b won 1.5 a passed 1.5 c cancelled 0.5]":    {1, 0},
		"[c won 1.5 a passed 1.5 b failed 1.5]":       {2, -1, 1},
		"[a failed 1.5 b failed 1.5 c failed 1.5]":    {-1, -1, -1},
	} {
		allowance := Allowance{BudgetUSD: 100, Turns: 100, Tokens: 1e6}
		c := Case{
			Checks: []Check{NamedCheck(BrowserCheck)}, Roster: []Seat{{Handle: "a"}, {Handle: "b"}, {Handle: "c"}},
			Rules:  Rules{Ensemble: []plan.Attempt{{Agent: "a"}, {Agent: "b"}, {Agent: "c"}}},
			Limits: Limits{Allowance: allowance, Ceiling: allowance, Parallel: 16},
		}
		send := func(e Event) {
			var err error
			e.At = e.At.AddDate(1, 0, 0)
			if c, _, err = Step(c, e); err != nil {
				t.Fatal(err)
			}
		}
		run := func(attempt int) *Run { return c.Node(fmt.Sprint("implement.try", attempt+1)).Run }
		goal := Event{Kind: Said, Input: &Input{Kind: InputGoal, Text: "An app"}}
		c.Nodes, goal.Plan = c.Rules.Graph(App, "a", "An app")
		send(goal)
		for i := range 3 {
			send(Event{Kind: Claimed, Run: run(i).Number})
		}
		for i, warnings := range results {
			head := Commit{fmt.Sprint(i), fmt.Sprint(i)}
			send(Event{Kind: TurnEnded, Run: run(i).Number, Head: head, Result: &TurnResult{Ending: Completed, Usage: Usage{CostUSD: 1.5}, Outcome: &Outcome{Status: OutcomeDone}}})
			send(Event{Kind: Claimed, Run: run(i).Number})
			e := Evidence{Check: c.Checks[0], Tree: head.Tree, Result: Passed, Warnings: make([]string, max(0, warnings))}
			if warnings < 0 {
				e.Result = Failed
			}
			send(Event{Kind: Proved, Run: run(i).Number, Proof: &Proof{Tree: head.Tree, Evidence: []Evidence{e}}})
		}
		for i := len(results); i < 3; i++ {
			if !run(i).Stopping {
				t.Errorf("%s: attempt %d goes on", want, i+1)
			}
			send(Event{Kind: TurnEnded, Run: run(i).Number, Result: &TurnResult{Ending: Interrupted, Usage: Usage{CostUSD: 0.5}}})
		}
		var got []any
		for _, p := range c.Ranking() {
			got = append(got, p.Agent, p.Standing, *p.CostUSD)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
