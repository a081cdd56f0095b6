package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/policy/plan"
)

// adopt opens a case with its plan given, or derived from its goal.
func (s *step) adopt(p plan.Plan, goal Input) error {
	if s.Rules.Has(GatePlan) {
		s.Draft = &p
		if err := s.vetPlan(p); err != nil {
			return err
		}
		s.draft(p)
		return nil
	}
	if problem := s.unstaffed(p.Nodes[0], nil); problem != "" {
		return errors.New("the workflow cannot run: " + problem)
	}
	s.Draft = &p
	s.approve("")
	s.owner().Inbox, s.owner().Held, s.Nodes[0].Held = []Input{goal}, s.Nodes[0].Held, false
	return nil
}

// revise takes a plan from the supervisor in place of whatever the triage was working on.
func (s *step) revise() error {
	triage := s.Nodes[0]
	if triage.Kind != Triage || !s.Rules.Has(GatePlan) {
		return errors.New("this session's workflow has no plan: use send_message, or open a session with the feature workflow")
	}
	if err := s.vetPlan(*s.event.Plan); err != nil {
		return err
	}
	s.reopen()
	s.halt(triage, NodePending)
	if triage.Inbox = nil; triage.Run != nil {
		triage.Run.Inputs = nil
	}
	s.draft(*s.event.Plan)
	return nil
}

// draft puts a plan before the gate, and stops all work on the plan before it.
func (s *step) draft(p plan.Plan) {
	p = s.withTasks(p)
	p.Requirements = slices.Clone(p.Requirements)
	for i, r := range p.Requirements {
		p.Requirements[i].Date = cmp.Or(r.Date, s.event.At.Format(time.DateOnly))
	}
	s.Draft = &p
	for _, n := range s.Nodes {
		if n.Spec != nil {
			s.stop(n)
			if s.withdraw(func(d Decision) bool { return d.Node == n.ID && d.Kind == DecideManual }) {
				n.State = NodePending
			}
		}
	}
	s.unsettle()
	if triage := s.Nodes[0]; len(s.unforeseen()) > 0 {
		triage.State, triage.Duty = NodePending, Premortem
	} else {
		s.gate("")
	}
}

// unforeseen lists the hashes of the draft's nodes that call for a pre-mortem and have had none.
func (s *step) unforeseen() (hashes []string) {
	for _, n := range s.Draft.Nodes {
		if (n.Critical || s.Rules.Has(GatePremortem)) && !slices.Contains(s.Foreseen, n.Hash()) {
			hashes = append(hashes, n.Hash())
		}
	}
	return hashes
}

// foresee enters a pre-mortem's risks in the draft.
func (s *step) foresee(risks []plan.Risk) {
	s.Foreseen, s.Draft = slices.Concat(s.Foreseen, s.unforeseen()), new(*s.Draft)
	s.Risks, s.Draft.Risks = risks, slices.Concat(risks, s.Draft.Risks)
	s.gate("")
}

// gate asks for the draft's approval. preface, if given, says why it is back, and rules out skipping.
func (s *step) gate(preface string) {
	if s.Rules.SkipGate != "" && preface == "" && (s.Plan == nil || !s.Rules.SkipOnce) {
		s.approve("The plan gate was skipped: " + s.Rules.SkipGate)
		return
	}
	p, triage := s.Draft, s.Nodes[0]
	s.halt(triage, NodePending)
	triage.Duty = Work
	s.ask(triage, Decision{Kind: DecidePlan, Question: preface + s.describe(*p), Subjects: []string{p.Hash()}, NeedsPerson: s.Rules.Approver == Person})
}

// approve makes the draft the case graph. Finished work stays, and so do the edits of a node that changed.
func (s *step) approve(note string) {
	p := *s.Draft
	listed, changed := map[string]bool{}, map[string]bool{}
	for _, spec := range p.Nodes {
		listed[spec.ID] = true
		n := s.node(spec.ID)
		if n == nil {
			n = &Node{ID: spec.ID, Kind: Implementation}
			s.add(n)
		} else if n.State != NodeDropped && n.Spec.Hash() == spec.Hash() {
			continue
		}
		changed[n.ID] = true
		s.dropChildren(n)
		s.halt(n, NodePending)
		agent := s.seat(cmp.Or(spec.Role, s.Roster[0].Handle)).Handle
		if agent != n.Agent {
			n.Conversation, n.Model = Conversation{}, ""
		}
		n.Owes = n.Landings > 0 && (n.Owes || n.Spec.Title != spec.Title || n.Spec.Details != spec.Details)
		n.Spec, n.Agent, n.Held = &spec, agent, spec.Approval
		n.Seals, n.Scores, n.Rejected, n.Repairs, n.LastFailure = nil, nil, nil, 0, ""
		s.tell(n, Input{Kind: InputTask})
	}
	for _, n := range s.Nodes {
		if n.Planned() && !listed[n.ID] && !n.finished() {
			s.leave(n)
		}
	}
	s.freeFinished(changed)
	triage := s.Nodes[0]
	triage.State, triage.Duty, triage.Halts = NodeDone, Work, false
	if slices.ContainsFunc(triage.Inbox, func(in Input) bool { return in.Kind == InputMessage }) {
		triage.State = NodePending
	}
	s.PlanHash, s.Draft = p.Hash(), nil
	if s.Rules.Has(GatePlan) {
		s.log(Event{Kind: Planned, Node: triage.ID, Text: strings.TrimSpace(fmt.Sprintf("Plan %s is approved, with %d nodes in %d waves. %s", s.PlanHash, len(p.Nodes), len(p.Waves()), note))})
	}
	p.Nodes, s.Plan = nil, &p
	s.unsettle()
}

// leave takes an unfinished node out of the graph. Its branch stays.
func (s *step) leave(n *Node) {
	s.dropChildren(n)
	s.halt(n, NodeDropped)
	for _, other := range s.Nodes {
		other.forget(func(need string) bool { return need == n.ID })
	}
}

// freeFinished cuts the finished nodes loose from those that are to be done again, which may now need them in turn.
func (s *step) freeFinished(changed map[string]bool) {
	for _, n := range s.Nodes {
		if n.finished() && !changed[n.ID] {
			n.forget(func(need string) bool { return changed[need] })
		}
	}
}

func (n *Node) forget(need func(string) bool) {
	if n.Spec != nil && slices.ContainsFunc(n.Spec.Needs, need) {
		n.Spec = new(*n.Spec)
		n.Spec.Needs = slices.DeleteFunc(slices.Clone(n.Spec.Needs), need)
	}
}

func (s *step) dropChildren(n *Node) {
	for _, child := range s.Nodes {
		if child.Parent == n.ID && child.State != NodeDone {
			s.dropChildren(child)
			s.halt(child, NodeDropped)
		}
	}
}
