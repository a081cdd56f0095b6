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

// CurrentPlan returns the plan that waits for the gate, or else the approved one. It is nil before there is either.
func (c Case) CurrentPlan() *plan.Plan {
	if c.Draft != nil || c.Plan == nil {
		return c.Draft
	}
	p := *c.Plan
	for _, n := range c.Nodes {
		if n.Planned() && n.State != NodeDropped {
			p.Nodes = append(p.Nodes, *n.Spec)
		}
	}
	return &p
}

// Result reduces the finished nodes' outputs to one text, with no model: what each said, and the files of its contract.
func (c Case) Result() string {
	var parts []string
	for _, n := range c.Nodes {
		if n.Planned() && n.State == NodeDone {
			if parts = append(parts, n.ID+": "+n.Output); n.Spec.Contract != nil && len(n.Spec.Contract.Out) > 0 {
				parts = append(parts, "  in "+List(n.Spec.Contract.Out, 10))
			}
		}
	}
	if c.Summary != "" && (parts == nil || c.Nodes[0].Turns > 1) {
		parts = append(parts, c.Summary)
	}
	return strings.Join(parts, "\n")
}

// vetPlan checks the part of a plan that is still to do. Finished nodes may be named in it, or left out.
func (c Case) vetPlan(p plan.Plan) error {
	finished := map[string]string{}
	for _, n := range c.Nodes {
		if n.Planned() && n.State == NodeDone {
			finished[n.ID] = n.Spec.Hash()
		}
	}
	open := slices.DeleteFunc(slices.Clone(p.Nodes), func(n plan.Node) bool { return finished[n.ID] != "" && finished[n.ID] == n.Hash() })
	kept := len(open) < len(p.Nodes)
	for _, n := range open {
		delete(finished, n.ID)
	}
	tasks := map[string]string{}
	for _, n := range cmp.Or(c.CurrentPlan(), &plan.Plan{}).Nodes {
		tasks[n.ID] = n.Task
	}
	var problems []string
	for i, n := range open {
		open[i].Needs = slices.DeleteFunc(slices.Clone(n.Needs), func(id string) bool { return finished[id] != "" })
		if n.Task != "" && tasks[n.ID] != n.Task && len(problems) < 20 {
			problems = append(problems, "node "+n.ID+": only keel ties a node to a roadmap task, so leave out task")
		}
		if problem := c.unstaffed(n); problem != "" && len(problems) < 20 {
			problems = append(problems, "node "+n.ID+": "+problem)
		}
	}
	if p.Nodes = open; len(open) > 0 || !kept {
		for _, problem := range p.Check() {
			problems = append(problems, problem.String())
		}
	}
	if len(problems) > 0 {
		return errors.New("the plan is not sound:\n- " + Clip(strings.Join(problems, "\n- "), 6000))
	}
	return nil
}

// unstaffed says whom the node needs and the team lacks, or is "".
func (c Case) unstaffed(n plan.Node) string {
	var authors []string
	for _, attempt := range either(n.Attempts, []plan.Attempt{{}}) {
		name := cmp.Or(attempt.Agent, n.Role, c.Roster[0].Handle)
		seat := c.seat(name)
		if seat == nil {
			var members []string
			for _, s := range c.Roster {
				members = append(members, fmt.Sprintf("%s (%s)", s.Handle, s.Role))
			}
			return fmt.Sprintf("no member has the role or handle %q; the members are %s", name, List(members, 20))
		} else if strings.HasPrefix(attempt.Model, "-") {
			return "a model cannot start with a dash"
		}
		authors = append(authors, seat.Handle)
	}
	judged := c.Rules.Has(GateReview) || n.Critical || len(n.Rubric) > 0
	if judged && slices.ContainsFunc(authors, func(author string) bool { return c.judgeFor(author) == "" }) {
		return "its work needs a second opinion, and the team has nobody but its author"
	} else if c.Rules.ReadOnly && !n.ReadOnly {
		return "this session may change nothing, so it has to be read_only"
	}
	return ""
}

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
	if problem := s.unstaffed(p.Nodes[0]); problem != "" {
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
	p.Requirements = slices.Clone(p.Requirements)
	for i, r := range p.Requirements {
		p.Requirements[i].Date = cmp.Or(r.Date, s.event.At.Format(time.DateOnly))
	}
	p.Risks, s.Draft = either(s.Risks, p.Risks), &p
	for _, n := range s.Nodes {
		if n.Spec != nil {
			s.stop(n)
			if s.withdraw(func(d Decision) bool { return d.Node == n.ID && d.Kind == DecideManual }) {
				n.State = NodePending
			}
		}
	}
	s.unsettle()
	if triage := s.Nodes[0]; s.Risks == nil && (p.Critical() || s.Rules.Has(GatePremortem)) {
		triage.State, triage.Duty = NodePending, Premortem
	} else {
		s.gate("")
	}
}

// gate asks for the draft's approval. preface, if given, says why it is back, and rules out skipping.
func (s *step) gate(preface string) {
	if s.Rules.SkipGate != "" && preface == "" {
		s.approve("The plan gate was skipped: " + s.Rules.SkipGate)
		return
	}
	p, triage := s.Draft, s.Nodes[0]
	var text strings.Builder
	fmt.Fprintf(&text, "%sApprove plan %s? The whole of it is at keel://sessions/%s/plan.\n%s\n", preface, p.Hash(), s.ID, Clip(p.Objective, 500))
	specs := map[string]plan.Node{}
	for _, n := range p.Nodes {
		specs[n.ID] = n
	}
	for i, wave := range p.Waves() {
		for _, id := range wave {
			n := specs[id]
			fmt.Fprintf(&text, "- wave %d, %s: %s; judged by %s\n", i+1, id, Headline(n.Title, 80), Headline(cmp.Or(strings.Join(n.Verify, "; "), strings.Join(n.Rubric, "; "), "the checks"), 160))
		}
	}
	for _, risk := range p.Risks {
		fmt.Fprintf(&text, "Risk: %s Countermeasure: %s\n", Headline(risk.Cause, 160), Headline(risk.Countermeasure, 160))
	}
	s.halt(triage, NodePending)
	triage.Duty = Work
	s.ask(triage, Decision{Kind: DecidePlan, Question: text.String(), Subjects: []string{p.Hash()}, NeedsPerson: s.Rules.Approver == Person})
}

// approve makes the draft the case graph. Finished work stays, and so do the edits of a node that changed.
func (s *step) approve(note string) {
	p := *s.Draft
	listed := map[string]bool{}
	for _, spec := range p.Nodes {
		listed[spec.ID] = true
		n := s.node(spec.ID)
		if n == nil {
			n = &Node{ID: spec.ID, Kind: Implementation}
			s.add(n)
		} else if n.State != NodeDropped && n.Spec.Hash() == spec.Hash() {
			continue
		}
		s.dropChildren(n)
		s.halt(n, NodePending)
		agent := s.seat(cmp.Or(spec.Role, s.Roster[0].Handle)).Handle
		if agent != n.Agent {
			n.Conversation, n.Model = Conversation{}, ""
		}
		n.Spec, n.Agent, n.Held = &spec, agent, spec.Approval
		n.Seals, n.Scores, n.Rejected, n.Repairs, n.LastFailure = nil, nil, nil, 0, ""
		s.tell(n, Input{Kind: InputTask})
	}
	for _, n := range s.Nodes {
		if n.Planned() && !listed[n.ID] && n.State != NodeDone {
			s.leave(n)
		}
	}
	s.freeFinished()
	triage := s.Nodes[0]
	triage.State, triage.Duty = NodeDone, Work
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
func (s *step) freeFinished() {
	for _, n := range s.Nodes {
		if n.State == NodeDone {
			n.forget(func(need string) bool { return s.node(need).State != NodeDone })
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
