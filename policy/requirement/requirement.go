// Package requirement holds what one project asks of another, and the rules by which it moves.
//
// The target takes and judges a requirement; only the origin closes it. Which side
// a caller is on is for package engine.
package requirement

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/policy"
)

// State is where a requirement stands.
type State string

// The states. From Viable to AlreadySolved they are the target's verdicts.
const (
	Opened         State = "open"
	Taken          State = "taken"
	Viable         State = "viable"
	Blocked        State = "blocked"
	NotViable      State = "not_viable"
	AlreadySolved  State = "already_solved"
	CloseRequested State = "close_requested"
	Closed         State = "closed"
	Cancelled      State = "cancelled"
)

// Ended reports whether nothing can move the requirement again.
func (s State) Ended() bool { return s == Closed || s == Cancelled }

// Side is one of a requirement's two projects.
type Side string

// The sides.
const (
	Origin Side = "origin"
	Target Side = "target"
)

// Action is what a side does. Each verdict is also the action that gives it.
type Action string

// The actions that are no verdict.
const (
	Open         Action = "open"
	Take         Action = "take"
	MakeTask     Action = "make_task"
	RequestClose Action = "request_close"
	Close        Action = "close"
	Reopen       Action = "reopen"
	Cancel       Action = "cancel"
	Comment      Action = "comment"
)

// MaxMoves bounds a history, so that two agents cannot answer each other without end.
const MaxMoves = 100

// Requirement is something that Origin needs from Target.
type Requirement struct {
	ID      string `json:"requirement"`
	Origin  string `json:"origin"`
	Target  string `json:"target"`
	Title   string `json:"title"`
	Details string `json:"details,omitempty"`
	State   State  `json:"state"`
	// Task is the target's roadmap task that was made of it.
	Task    string `json:"task,omitempty"`
	History []Move `json:"history"`
}

// Move is one entry of a history.
type Move struct {
	Action Action `json:"action"`
	Side   Side   `json:"side"`
	// By is the supervisor, a person, or the @handle of Session's agent.
	By            string    `json:"by"`
	Session       string    `json:"session,omitempty"`
	Note          string    `json:"note,omitempty"`
	Prerequisites []string  `json:"prerequisites,omitempty"`
	At            time.Time `json:"at"`
}

// rule says who may take an action and from which states. An empty side is either, and an empty to changes no state.
type rule struct {
	action    Action
	side      Side
	from      []State
	to        State
	needsNote bool
}

func rules() []rule {
	verdicts := []State{Viable, Blocked, NotViable, AlreadySolved}
	working := append([]State{Opened, Taken}, verdicts...)
	judged := append([]State{CloseRequested}, verdicts...)
	live := append([]State{CloseRequested}, working...)
	all := []rule{{Take, Target, []State{Opened, Blocked}, Taken, false}}
	for _, verdict := range verdicts {
		all = append(all, rule{Action(verdict), Target, working, verdict, true})
	}
	return append(all,
		rule{MakeTask, Target, []State{Opened, Taken, Viable, Blocked}, "", false},
		rule{RequestClose, Target, []State{Viable, NotViable, AlreadySolved}, CloseRequested, true},
		rule{Close, Origin, judged, Closed, false},
		rule{Reopen, Origin, judged, Opened, true},
		rule{Cancel, Origin, live, Cancelled, false},
		rule{Comment, "", live, "", true},
	)
}

// New completes a requirement that has its id, projects, title and details, with the move that opens it.
func New(r Requirement, m Move) (Requirement, error) {
	r.Title, r.Details = strings.Join(strings.Fields(policy.Visible(r.Title)), " "), clean(r.Details)
	switch {
	case m.Side != Origin:
		return r, errors.New("only the origin opens a requirement: act for the project that needs something")
	case r.Origin == r.Target:
		return r, fmt.Errorf("%s cannot require something of itself: name another project, or add a task to its roadmap", r.Origin)
	case r.Title == "":
		return r, errors.New("a requirement needs a title: say in one line what is needed")
	}
	m.Action, m.Note = Open, clean(m.Note)
	r.State, r.History = Opened, []Move{m}
	return r, nil
}

func clean(text string) string { return strings.TrimSpace(policy.Visible(text)) }

// SideOf returns the side that a project is on, or "".
func (r Requirement) SideOf(project string) Side {
	return map[string]Side{r.Origin: Origin, r.Target: Target}[project]
}

// Awaits returns the side that has to act next, or "".
func (r Requirement) Awaits() Side {
	switch r.State {
	case Opened, Taken, Viable:
		return Target
	case Closed, Cancelled:
		return ""
	}
	return Origin
}

// Actions lists what a side may do now.
func (r Requirement) Actions(side Side) (actions []string) {
	for _, rule := range rules() {
		if (rule.side == side || rule.side == "") && slices.Contains(rule.from, r.State) {
			actions = append(actions, string(rule.action))
		}
	}
	return actions
}

// Step applies a move. One that repeats the latest changes nothing.
func (r Requirement) Step(m Move) (Requirement, error) {
	m.Note = clean(m.Note)
	var prerequisites []string
	for _, text := range m.Prerequisites {
		if text = policy.Headline(text, 500); text != "" {
			prerequisites = append(prerequisites, text)
		}
	}
	m.Prerequisites = prerequisites
	if last := r.History[len(r.History)-1]; last.Action == m.Action && last.Side == m.Side && last.Session == m.Session && last.Note == m.Note && slices.Equal(last.Prerequisites, m.Prerequisites) {
		return r, nil
	}
	i := slices.IndexFunc(rules(), func(rule rule) bool { return rule.action == m.Action })
	if i < 0 || m.Side != Origin && m.Side != Target {
		return r, fmt.Errorf("%q by the side %q is no move of a requirement that exists", m.Action, m.Side)
	}
	rule, may := rules()[i], strings.Join(r.Actions(m.Side), ", ")
	switch {
	case r.State.Ended():
		return r, fmt.Errorf("requirement %s is %s: open a new one", r.ID, r.State)
	case rule.side != "" && rule.side != m.Side:
		return r, fmt.Errorf("only the %s of requirement %s may %s, and this is its %s, which may: %s", rule.side, r.ID, m.Action, m.Side, may)
	case !slices.Contains(rule.from, r.State):
		return r, fmt.Errorf("requirement %s is %s, so its %s cannot %s now. It may: %s", r.ID, r.State, m.Side, m.Action, may)
	case rule.needsNote && m.Note == "":
		return r, fmt.Errorf("%s needs a note that gives the reason", m.Action)
	case rule.to == Blocked && len(m.Prerequisites) == 0:
		return r, errors.New("blocked needs prerequisites: list what has to happen first")
	case len(r.History) >= MaxMoves && !rule.to.Ended():
		return r, fmt.Errorf("requirement %s has had %d moves, which is the limit: its origin can close or cancel it", r.ID, MaxMoves)
	}
	if r.History = append(slices.Clip(r.History), m); rule.to != "" {
		r.State = rule.to
	} else if m.Action == MakeTask && r.State == Opened {
		r.State = Taken
	}
	return r, nil
}

// TaskText is the body of the roadmap task that is made of it. The origin's words stay in a
// code block, where they can be neither blockers nor instructions.
func (r Requirement) TaskText() string {
	return fmt.Sprintf("The project %s asks for this, in keel://requirements/%s:\n\n%s", r.Origin, r.ID, policy.Fenced(r.Title+"\n\n"+r.Details))
}
