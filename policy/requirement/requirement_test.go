package requirement

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func opened(t rapid.TB) Requirement {
	r, err := New(Requirement{ID: "r", Origin: "web", Target: "api", Title: "Paging"}, Move{Side: Origin})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestScenarios(t *testing.T) {
	for moves, want := range map[string]string{
		"target:take target:viable target:request_close origin:close": "closed",
		"target:blocked target:take target:not_viable origin:reopen":  "open",
		"target:make_task":                         "taken",
		"target:already_solved target:close":       "only the origin of requirement r may close",
		"origin:viable":                            "only the target",
		"origin:close":                             "is open, so its origin cannot close now. It may: cancel, comment",
		"target:blocked target:request_close":      "is blocked, so its target cannot request_close",
		"origin:cancel origin:cancel origin:close": "is cancelled: open a new one",
	} {
		r, got := opened(t), ""
		for move := range strings.FieldsSeq(moves) {
			side, action, _ := strings.Cut(move, ":")
			next, err := r.Step(Move{Side: Side(side), Action: Action(action), Note: "why", Prerequisites: []string{"first"}})
			if r, got = next, string(next.State); err != nil {
				got = err.Error()
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", moves, got, want)
		}
	}
}

func TestAnyMoves(t *testing.T) {
	actions := []Action{Open, Take, "viable", "blocked", "not_viable", "already_solved", MakeTask, RequestClose, Close, Reopen, Cancel, Comment, "closed"}
	verdicts := []State{Viable, Blocked, NotViable, AlreadySolved}
	rapid.Check(t, func(t *rapid.T) {
		r, judged := opened(t), false
		for range rapid.IntRange(1, 60).Draw(t, "moves") {
			m := Move{
				Action: rapid.SampledFrom(actions).Draw(t, "action"), Side: rapid.SampledFrom([]Side{Target, Origin, ""}).Draw(t, "side"),
				Note: rapid.SampledFrom([]string{"why", ""}).Draw(t, "note"), Prerequisites: rapid.SampledFrom([][]string{{"first"}, nil}).Draw(t, "prerequisites"),
			}
			next, err := r.Step(m)
			if reflect.DeepEqual(next, r) {
				continue
			}
			moved, verdict := next.State != r.State, slices.Contains(verdicts, next.State)
			judged = judged && next.State != Opened || verdict
			again, againErr := next.Step(m)
			for rule, holds := range map[string]bool{
				"a refusal changes nothing":             err == nil,
				"an ended one never moves":              !r.State.Ended(),
				"only the origin ends it":               !next.State.Ended() || m.Side == Origin,
				"only the target judges, with a reason": !moved || !verdict || m.Side == Target && m.Note != "",
				"blocked names its prerequisites":       !moved || next.State != Blocked || m.Prerequisites != nil,
				"closing follows a verdict":             next.State != Closed || judged,
				"the history gains exactly the move":    reflect.DeepEqual(next.History, append(slices.Clone(r.History), m)),
				"the move was on offer":                 slices.Contains(r.Actions(m.Side), string(m.Action)),
				"a repeat changes nothing":              againErr == nil && reflect.DeepEqual(again, next),
				"a live one awaits a side that can act": next.State.Ended() || len(next.Actions(next.Awaits())) > 1,
			} {
				if !holds {
					t.Fatalf("%s: %s, then %+v", rule, r.State, m)
				}
			}
			r = next
		}
	})
}

func TestAFullHistoryCanStillEnd(t *testing.T) {
	r := opened(t)
	var err error
	for i := 0; err == nil; i++ {
		r, err = r.Step(Move{Action: Comment, Side: []Side{Origin, Target}[i%2], Note: "and you?"})
	}
	if ended, err := r.Step(Move{Action: Cancel, Side: Origin}); len(r.History) != MaxMoves || err != nil || ended.State != Cancelled {
		t.Errorf("after %d moves: %s, %v", len(r.History), ended.State, err)
	}
}
