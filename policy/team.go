package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keel/policy/mention"
)

// How far consultations may go.
const (
	consultDepth    = 3
	consultsPerTurn = 5
	consultsPerNode = 10
)

// Seat is a member of a case's team.
type Seat struct {
	Handle string `json:"handle"`
	Role   string `json:"role,omitempty"`
}

// seat finds a member by handle, or else the first in that role.
func (c Case) seat(name string) *Seat {
	name = Name(name)
	i := slices.IndexFunc(c.Roster, func(s Seat) bool { return s.Handle == name })
	if i < 0 {
		i = slices.IndexFunc(c.Roster, func(s Seat) bool { return name != "" && Name(s.Role) == name })
	}
	if i < 0 {
		return nil
	}
	return &c.Roster[i]
}

// judgeFor picks who gives a second opinion on an author's work: never the author. It is "" if there is nobody.
func (c Case) judgeFor(authors ...string) string {
	others := Case{Roster: slices.DeleteFunc(slices.Clone(c.Roster), func(s Seat) bool { return slices.Contains(authors, s.Handle) })}
	if seat := others.seat(c.Rules.Reviewer); seat != nil {
		return seat.Handle
	} else if len(others.Roster) > 0 {
		return others.Roster[0].Handle
	}
	return ""
}

// Companions lists whom the node's agent may consult: not itself, nor anyone who is waiting for its answer.
func (c Case) Companions(n *Node) []Seat {
	waiting := []string{n.Agent}
	for ; n.Kind == Consultation; n = c.Node(n.Parent) {
		waiting = append(waiting, c.Node(n.Parent).Agent)
	}
	if len(waiting) > consultDepth {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Roster), func(s Seat) bool { return slices.Contains(waiting, s.Handle) })
}

func (c Case) companionHandles(n *Node) (handles []string) {
	for _, seat := range c.Companions(n) {
		handles = append(handles, seat.Handle)
	}
	return handles
}

func (c Case) vetConsults(n *Node, consults []Consult) error {
	handles := c.companionHandles(n)
	for _, consult := range consults {
		if !slices.Contains(handles, Name(consult.Handle)) {
			return fmt.Errorf("you cannot consult @%s; your companions are: %s", Name(consult.Handle), cmp.Or(strings.Join(handles, ", "), "none"))
		}
	}
	if len(consults) > consultsPerTurn {
		return fmt.Errorf("a turn may consult %d times: end it, and you will get the answers", consultsPerTurn)
	}
	return nil
}

// consult starts a consultation for each question and each mention of a turn, and reports whether there is any.
func (s *step) consult(n *Node, r *TurnResult, asked []Consult) bool {
	handles := s.companionHandles(n)
	asked = slices.DeleteFunc(slices.Clone(asked), func(c Consult) bool { return !slices.Contains(handles, Name(c.Handle)) })
	for _, m := range mention.Find(r.prose(), handles) {
		// An agent that has used the tool will say that it did.
		if !slices.ContainsFunc(asked, func(c Consult) bool { return Name(c.Handle) == m.Handle }) {
			asked = append(asked, Consult{m.Handle, m.Context})
		}
	}
	if len(asked) == 0 {
		return false
	}
	earlier := len(s.children(n, Consultation))
	if room := min(consultsPerTurn, consultsPerNode-earlier); len(asked) > room {
		s.note(n, "%d consultations were not started: the limits are %d a turn and %d a node.", len(asked)-room, consultsPerTurn, consultsPerNode)
		asked = asked[:room]
	}
	for i, c := range asked {
		s.add(&Node{
			ID: fmt.Sprintf("%s.ask%d", n.ID, earlier+i+1), Kind: Consultation, Parent: n.ID, Agent: Name(c.Handle),
			Question: &Input{Kind: InputQuestion, From: n.Agent, Text: Clip(c.Question, 20_000)},
		})
	}
	return len(asked) > 0
}

// advise hands a consultation's answer to the node that asked.
func (s *step) advise(n *Node, answer string) {
	n.State, n.Output = NodeDone, Clip(answer, 20_000)
	parent := s.node(n.Parent)
	parent.Inbox = append(parent.Inbox, Input{Kind: InputAdvice, From: n.Agent, Text: n.Output})
}

func (c Case) children(n *Node, kind NodeKind) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(child *Node) bool { return child.Parent != n.ID || child.Kind != kind })
}
