package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// play runs a node with one fallback through turns that end so, each a second long, and says who ran when.
func play(t *testing.T, endings ...Ending) (turns string, c Case) {
	allowance := Allowance{BudgetUSD: 6, Turns: 50, Tokens: 6000}
	c = Case{Roster: []Seat{{Handle: "coder"}}, Limits: Limits{Allowance: allowance, Ceiling: allowance, Parallel: 1, Backoff: 2 * time.Second}}
	c.Nodes, _ = c.Rules.Graph(Code, "coder", "Do it")
	now, pauses := time.Unix(0, 0), make([]time.Time, 2)
	send := func(e Event) {
		var err error
		e.At = now
		if c, _, err = Step(c, e); err != nil {
			t.Fatal(err)
		}
	}
	send(Event{Kind: Said, Input: &Input{Kind: InputGoal}})
	for _, ending := range endings {
		runner, until := c.Nodes[0].Pick(pauses, now)
		if !until.IsZero() {
			now = until
		}
		send(Event{Kind: Claimed, Run: c.Runs, Runner: runner})
		turns += fmt.Sprintf(" %d@%d%s", runner.Index, now.Unix(), c.Nodes[0].Conversation.ID)
		now = now.Add(time.Second)
		send(Event{Kind: TurnEnded, Run: c.Runs, Result: &TurnResult{Ending: ending, Outcome: &Outcome{Status: OutcomeInProgress}, Conversation: Conversation{ID: "+"}}})
		pauses[runner.Index] = c.Nodes[0].NotBefore
	}
	return strings.TrimSpace(turns), c
}

func TestFallbacks(t *testing.T) {
	for want, endings := range map[string][]Ending{
		// A + marks a turn that resumes the conversation.
		"0@0 1@1 1@2+ 0@3 0@4+": {RateLimited, Completed, Completed, Completed, Completed},
		"0@0 1@1 0@3 1@4":       {Overloaded, Overloaded, Overloaded, Completed},
		"0@0 1@1 0@3 0@6+":      {RateLimited, NotLoggedIn, RateLimited, Completed},
	} {
		if got, _ := play(t, endings...); got != want {
			t.Errorf("%v: got %s, want %s", endings, got, want)
		}
	}

	var outage []Ending
	for len(outage) <= 2*overloadRetries {
		outage = append(outage, Overloaded)
		if _, c := play(t, outage...); (c.State() == Waiting) != (len(outage) > 2*overloadRetries) {
			t.Errorf("after %d turns the case is %s", len(outage), c.State())
		}
	}
}
