package resources

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"keel/config/spelling"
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
	// Tool says that the text is a call of one, and not the agent's words.
	Tool bool `json:"tool,omitempty"`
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
			lines = append(lines, policy.Headline(evidence.Check.Command, 80)+": "+evidence.Tell())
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
	return ThreadLine{e.Seq, e.At.Truncate(time.Millisecond), e.Kind, e.Node, e.Agent, e.Turn, e.By, policy.Clip(Tell(e.Event), 4000), e.Activity != nil && e.Activity.Tool != ""}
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
	if r.parameters.Has("before") {
		return readEarlier(ctx, r, pick)
	}
	entries, err := r.Store.Events(ctx, r.session.ID, pick)
	lines := told(entries)
	if len(entries) > 0 {
		after = entries[len(entries)-1].Seq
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

// readEarlier pages backwards, so that the end of a long thread is one read away.
func readEarlier(ctx context.Context, r request, pick store.Selection) (_ Page, err error) {
	if before := r.parameters.Get("before"); before == "end" {
		pick.Before = r.session.Seq + 1
	} else if pick.Before, err = strconv.ParseInt(before, 10, 64); err != nil || pick.Before < 1 {
		return Page{}, fmt.Errorf("before is %.80q: give end for the last page, or a page's earlier for the one before it", before)
	}
	entries, err := r.Store.Events(ctx, r.session.ID, pick)
	lines := told(entries)
	slices.Reverse(lines)
	page := struct {
		Earlier string `json:"earlier,omitempty"`
		List[ThreadLine]
	}{List: List[ThreadLine]{Total: r.session.Seq, Items: Fit(lines, r.budget())}}
	slices.Reverse(page.Items)
	if len(page.Items) < len(lines) {
		page.Earlier = fmt.Sprint(page.Items[0].Seq)
	} else if len(entries) == pick.Limit {
		page.Earlier = fmt.Sprint(entries[0].Seq)
	}
	return whole(page, "", err)
}

func told(entries []store.Entry) (lines []ThreadLine) {
	for _, entry := range entries {
		if line := LineFor(entry); line.Text != "" {
			lines = append(lines, line)
		}
	}
	return lines
}
