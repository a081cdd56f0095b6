package roadmap

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/policy"
)

// Lease is how long a claim lasts when its holder is no session.
const Lease = 30 * time.Minute

// ErrUnavailable is a task that cannot be claimed now.
var ErrUnavailable = errors.New("cannot be claimed")

// Holder is a name from the command line, or a session and its node.
type Holder struct {
	Name    string `json:"holder"`
	Session string `json:"session,omitempty"`
}

func (h Holder) String() string {
	if h.Session != "" {
		return fmt.Sprintf("session %s (node %s)", h.Session, h.Name)
	}
	return h.Name
}

// Claim is a hold on a task.
type Claim struct {
	Task string `json:"task"`
	Holder
	// Expires is zero for a session's claim, which lives as long as the session's work does.
	Expires time.Time `json:"expires,omitzero"`
}

// State is where a task stands, given its file and its claim.
type State string

// The states of a task.
const (
	Ready   State = "ready"
	Claimed State = "claimed"
	// Waiting is a task with an open blocker, or whose status is blocked.
	Waiting State = "waiting"
	// Stuck is a task that will not move until a person looks at it.
	Stuck    State = "stuck"
	Drafted  State = "draft"
	Finished State = "done"
)

// Needs lists the tasks that still block this one.
func (t Task) Needs() (ids []string) {
	for _, b := range t.Blockers {
		if !b.Cleared && b.Task != "" {
			ids = append(ids, b.Task)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Standing gives a task's state and the reason for it. claim is the live one, or nil.
func (t Task) Standing(claim *Claim) (state State, why string) {
	switch {
	case t.Status == Done:
		return Finished, "it is done"
	case claim != nil && claim.Session != "":
		return Claimed, fmt.Sprintf("%s holds it", claim.Holder)
	case claim != nil:
		return Claimed, fmt.Sprintf("%s holds it until %s", claim.Holder, claim.Expires.Format(time.RFC3339))
	case t.Status == Draft:
		return Drafted, "it is a draft"
	case len(t.Problems) > 0:
		return Stuck, t.Problems[0].String()
	case len(t.Needs()) > 0:
		return Waiting, "it waits for " + policy.List(t.Needs(), 5)
	case t.Status == Blocked && len(t.Blockers) > 0:
		return Stuck, "its status is blocked, though every blocker is cleared"
	case t.Status == Blocked:
		return Waiting, "its status is blocked"
	case t.Status == InProgress:
		return Stuck, "its status is in-progress, and nobody holds it"
	}
	return Ready, ""
}

// Claim grants or renews a hold on the task. held is its live claim, or nil.
// A task that was left in progress can be taken over.
func (t Task) Claim(held *Claim, by Holder, now time.Time) (Claim, error) {
	if t.Status == InProgress {
		t.Status = Free
	}
	renews := held != nil && held.Holder == by
	if state, why := t.Standing(held); state != Ready && (state != Claimed || !renews) {
		return Claim{}, fmt.Errorf("task %s %w: %s", t.ID, ErrUnavailable, why)
	}
	claim := Claim{Task: t.ID, Holder: by}
	if by.Session == "" {
		claim.Expires = now.Add(Lease).UTC().Truncate(time.Second)
	}
	return claim, nil
}

// ByPriority lists the tasks in the order in which they should be done.
func (r *Roadmap) ByPriority() []Task {
	return slices.SortedStableFunc(slices.Values(r.Tasks), func(a, b Task) int { return a.Priority.rank() - b.Priority.rank() })
}

// ValidHolder refuses a name that could not be shown or typed again.
func ValidHolder(name string) error {
	if strings.TrimSpace(name) == "" || name != policy.Headline(name, 100) {
		return fmt.Errorf("%.100q cannot hold a claim: give a name of one line and up to 100 characters", name)
	}
	return nil
}
