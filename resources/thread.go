package resources

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/config/spelling"
	"keel/engine"
	"keel/policy"
	"keel/store"
)

// ThreadLine is one event, told in words.
type ThreadLine struct {
	Seq   int64            `json:"seq"`
	At    time.Time        `json:"at"`
	Kind  policy.EventKind `json:"kind"`
	Node  string           `json:"node,omitempty"`
	Agent string           `json:"agent,omitempty"`
	Turn  int              `json:"turn,omitempty"`
	By    policy.Actor     `json:"by,omitempty"`
	Text  string           `json:"text"`
}

// Tell puts an event in words. It returns "" for one that is only bookkeeping.
func Tell(e policy.Event) string {
	return strings.TrimSpace(policy.Visible(tell(e)))
}

func tell(e policy.Event) string {
	switch e.Kind {
	case policy.Said:
		return strings.Join(append([]string{e.Input.Text}, e.Input.Attachments...), "\nAttached: ")
	case policy.Answered:
		return fmt.Sprintf("%s: %s\n%s", e.Answer.Decision, e.Answer.Text, e.Answer.Note)
	case policy.Withdrawn:
		return "Cancel requested. " + e.Text
	case policy.Claimed:
		if e.Duty == policy.Merge {
			return "keel merges node " + e.Node + "."
		} else if e.Turn == 0 {
			return "keel runs the checks."
		}
		return fmt.Sprintf("Turn %d started: %s on %s, by @%s.", e.Turn, e.Duty, e.Node, e.Agent)
	case policy.Acted:
		return tellActivity(*e.Activity)
	case policy.TurnEnded, policy.Lost:
		if e.Result == nil {
			return e.Text
		}
		return tellTurn(e.Turn, *e.Result)
	case policy.Revised:
		return "A new plan was given: " + e.Plan.Hash()
	case policy.Retried:
		return "Node " + e.Node + " is to run again."
	case policy.Proved, policy.Merged:
		if e.Proof == nil {
			return "Conflicts in " + policy.List(e.Merge.Conflicts, 20)
		}
		var lines []string
		for _, evidence := range e.Proof.Evidence {
			lines = append(lines, policy.Headline(evidence.Check.Command, 200)+": "+engine.Verdict(evidence))
		}
		return strings.Join(lines, "\n")
	case policy.Asked:
		return e.Decision.ID + ": " + e.Decision.Question
	case policy.Moved:
		return cmp.Or(e.Text, fmt.Sprintf("The branch was moved to %.12s from outside keel.", e.Head.ID))
	case policy.Delivered:
		return fmt.Sprintf("Delivered %.12s as %s: %s", e.Delivery.Commit, e.Delivery.As, e.Delivery.Where)
	case policy.Ended:
		return fmt.Sprintf("The session is %s. %s", e.State, e.Text)
	}
	return e.Text
}

func tellActivity(a policy.Activity) string {
	switch {
	case a.Called.IsZero():
		return a.Tool + " " + a.Text
	case a.Failed:
		return a.Tool + " failed. " + a.Text
	}
	return ""
}

func tellTurn(turn int, r policy.TurnResult) string {
	switch {
	case r.Ending != policy.Completed:
		return fmt.Sprintf("Turn %d ended as %s: %s", turn, r.Ending, cmp.Or(r.Detail, "its edits are kept."))
	case r.Outcome != nil && r.Outcome.Status != "":
		return fmt.Sprintf("Turn %d declared %s: %s", turn, cmp.Or(r.Outcome.Verdict, string(r.Outcome.Status)), cmp.Or(r.Outcome.Question, r.Outcome.Summary))
	}
	return fmt.Sprintf("Turn %d ended: %s", turn, policy.Prose(r.Answer))
}

// LineFor shows an entry of the log, with no text if there is nothing to tell.
func LineFor(e store.Entry) ThreadLine {
	return ThreadLine{e.Seq, e.At.Truncate(time.Millisecond), e.Kind, e.Node, e.Agent, e.Turn, e.By, policy.Clip(Tell(e.Event), 4000)}
}

// readThread's total counts the log's events, some of which have nothing to tell.
func readThread(ctx context.Context, r request) (Page, error) {
	after, err := r.position()
	if err != nil {
		return Page{}, err
	}
	pick := store.Selection{After: after, Limit: r.budget()/80 + 1, Node: policy.Name(r.parameters.Get("node")), Agent: policy.Name(r.parameters.Get("agent"))}
	if pick.Node != "" && r.session.Node(pick.Node) == nil {
		return Page{}, noNode(r.session, pick.Node)
	}
	for kind := range strings.FieldsFuncSeq(r.parameters.Get("kind"), func(c rune) bool { return c == ',' }) {
		if pick.Kinds = append(pick.Kinds, policy.EventKind(kind)); !slices.Contains(policy.EventKinds(), kind) {
			return Page{}, fmt.Errorf("no event has the kind %q: %s", kind, spelling.Hint(kind, policy.EventKinds()))
		}
	}
	entries, err := r.Store.Events(ctx, r.session.ID, pick)
	var lines []ThreadLine
	for _, entry := range entries {
		if line := LineFor(entry); line.Text != "" {
			lines = append(lines, line)
		}
		after = entry.Seq
	}
	list := List[ThreadLine]{Total: r.session.Seq, Items: Fit(lines, r.budget())}
	if len(list.Items) < len(lines) {
		after = list.Items[len(list.Items)-1].Seq
	} else if len(entries) < pick.Limit {
		after = r.session.Seq
	}
	if after < r.session.Seq {
		list.Cursor = fmt.Sprint(after)
	}
	return whole(list, list.Cursor, err)
}
