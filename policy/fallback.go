package policy

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// brokenFallbackRest is how long a fallback that cannot start or log in is passed over.
const brokenFallbackRest = time.Hour

// Runner says on what a member's turn runs: its own provider at Index 0, or else one of its fallbacks.
type Runner struct {
	Index     int `json:"index,omitempty"`
	Fallbacks int `json:"fallbacks,omitempty"`
}

// RunningAs returns the agent with the provider, model and account of another.
func (a Agent) RunningAs(other Agent) Agent {
	a.Provider, a.Model, a.Effort, a.Command, a.Auth, a.Env = other.Provider, other.Model, other.Effort, other.Command, other.Auth, other.Env
	a.Endpoint, a.Key, a.Window, a.NoTools = other.Endpoint, other.Key, other.Window, other.NoTools
	return a
}

// Runners lists the member as it runs by itself, and then on each fallback.
func (m Member) Runners() []Member { return append([]Member{m}, m.Fallbacks...) }

// Runner returns the member with that handle, as a run has it.
func (s Session) Runner(handle string, r Runner) Member {
	member := s.Member(handle)
	if r.Index > 0 {
		fallback := member.Fallbacks[r.Index-1]
		member.Agent, member.Access = member.Agent.RunningAs(fallback.Agent), fallback.Access
	}
	return member
}

// Terms says what the member runs on, and who pays.
func (m Member) Terms() string {
	payer := map[Billing]string{BilledByLogin: ", paid by its login", BilledByKey: ", billed to an API key"}[m.Access.Billing]
	return strings.Join(strings.Fields(fmt.Sprintln(m.Agent.Provider, m.Agent.Endpoint, m.Agent.Model)), " ") + payer
}

// VetFallback refuses a fallback that would bill a key that nobody chose.
func VetFallback(fallback Member) error {
	switch a := fallback.Agent; {
	case a.Provider == Manual:
		return fmt.Errorf("its provider is %s, which runs nothing", Manual)
	case fallback.Access.Billing == BilledByKey && a.Provider != API && a.Auth != AuthAPIKey:
		return fmt.Errorf("it would bill an API key without anyone having chosen that: log in to %s, or set that agent's auth to api_key", a.Provider)
	}
	return nil
}

// Pick chooses the runner of the node's next turn, given when each one's pause lifts. That is the first
// that is free, counting from the one after any that has just refused. If none is, until is when one will be.
func (n *Node) Pick(pauses []time.Time, now time.Time) (runner Runner, until time.Time) {
	first := 0
	if !n.NotBefore.IsZero() {
		first = n.Refused + 1
	}
	runner.Fallbacks = len(pauses) - 1
	for step := range pauses {
		i := (first + step) % len(pauses)
		free := pauses[i]
		if step == len(pauses)-1 && n.NotBefore.After(free) {
			free = n.NotBefore
		}
		if !free.After(now) {
			return Runner{i, runner.Fallbacks}, time.Time{}
		} else if until.IsZero() || free.Before(until) {
			runner.Index, until = i, free
		}
	}
	return runner, until
}

// takeOver starts a run on the runner that its claim names. The claim's Text has that runner's terms.
func (s *step) takeOver(n *Node) {
	run := n.Run
	run.Runner = s.event.Runner
	changed := run.Runner.Index > 0
	if run.Duty == Work {
		if changed = run.Runner.Index != n.Worked; changed {
			n.Worked, n.Conversation = run.Runner.Index, Conversation{} // One provider cannot resume another's.
		}
	}
	if changed && run.Runner.Index > 0 {
		s.note(n, "@%s goes on with its fallback: %s.", run.Agent, s.event.Text)
	} else if changed {
		s.note(n, "@%s is back on its own provider: %s.", run.Agent, s.event.Text)
	}
}

// rest has the runner that refused a turn wait. Each runner gets all the tries that a lone one would.
func (s *step) rest(n *Node, run Run, r *TurnResult, round int) {
	n.Refused, n.NotBefore = run.Runner.Index, s.event.At.Add(s.Limits.backoff(round))
	if r.Ending == NotLoggedIn || r.Ending == NotInstalled {
		n.NotBefore = s.event.At.Add(brokenFallbackRest)
	} else if r.RetryAt.After(n.NotBefore) || r.RetryAt.After(s.event.At) && round == 1 {
		n.NotBefore = r.RetryAt
	}
	state, until := strings.ReplaceAll(string(r.Ending), "_", "-"), n.NotBefore.UTC().Format(time.RFC3339)
	if run.Runner.Fallbacks == 0 {
		s.note(n, "The provider is %s. keel goes on at %s.", state, until)
	} else {
		s.note(n, "The provider is %s, and rests until %s. keel goes on with the first of @%s's others that is free. %s", state, until, cmp.Or(run.Agent, n.Agent), Headline(r.Detail, 300))
	}
}
