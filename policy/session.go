package policy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Brief is what a session was opened with. It never changes, so a later edit
// of the catalog cannot alter the rules of work that is under way.
type Brief struct {
	Goal     string   `json:"goal"`
	Workflow Workflow `json:"workflow"`
	Agent    Agent    `json:"agent"`
	Access   Access   `json:"access"`
	// Fallbacks are the owner's.
	Fallbacks []Member `json:"fallbacks,omitempty"`
	// Team is the other members. Secrets names the variables that any member needs.
	Team    []Member `json:"team,omitempty"`
	Secrets []string `json:"secrets,omitempty"`
	// Request is what opened the session, for a change of workflow.
	Request     json.RawMessage `json:"request,omitempty"`
	Attachments []string        `json:"attachments,omitempty"`
	// Settings are the opener's, which keelai acts with.
	Settings json.RawMessage `json:"settings,omitempty"`
	// Account is a digest of the secrets that Access names, to tell one key from another.
	Account string           `json:"account"`
	Prices  map[string]Price `json:"prices,omitempty"`
	// Project is zero for a chat with no repository.
	Project Project `json:"project,omitzero"`
	// Env is the opener's allow-listed environment. It holds no secret.
	Env []string `json:"env"`
	// Withheld names the variables that Env lacks only because they hold a password.
	Withheld    []string    `json:"withheld,omitempty"`
	Confinement Confinement `json:"confinement,omitzero"`

	// Token names the caller of a shared server that opened it, or last reopened it.
	Token string `json:"token,omitempty"`
	// Fleet is set where its jobs go to enrolled workers.
	Fleet    *Fleet   `json:"fleet,omitempty"`
	Priority Priority `json:"priority,omitempty"`

	Branch string `json:"branch,omitempty"`
	// Target is the branch that the session started from, if it was one.
	Target string `json:"target,omitempty"`
	// LeftOut counts the uncommitted files that the session does not have, and names the first.
	LeftOut      int      `json:"left_out,omitempty"`
	LeftOutFiles []string `json:"left_out_files,omitempty"`

	// Upgrade is set for a session that upgrades a dependency.
	Upgrade *Upgrade `json:"upgrade,omitempty"`

	// Unplanned says which of the roadmap's tasks the session does not take on, and why.
	Unplanned string `json:"unplanned,omitempty"`

	// TraceID is the session's one trace. TraceParent is the opener's span, as a W3C header.
	TraceID     string    `json:"trace_id"`
	TraceParent string    `json:"trace_parent,omitempty"`
	Created     time.Time `json:"created"`
}

// Member is an agent, and how the session reaches its CLI.
type Member struct {
	Agent     Agent    `json:"agent"`
	Access    Access   `json:"access"`
	Fallbacks []Member `json:"fallbacks,omitempty"`
}

// Member returns the member with that handle. One that was hired runs as the owner does.
func (s Session) Member(handle string) Member {
	if i := slices.IndexFunc(s.Team, func(m Member) bool { return m.Agent.Handle == handle }); i >= 0 {
		return s.Team[i]
	}
	member := Member{s.Agent, s.Access, s.Fallbacks}
	if i := slices.IndexFunc(s.Hired, func(a Agent) bool { return a.Handle == handle }); i >= 0 {
		member.Agent.Handle, member.Agent.Role, member.Agent.Prompt, member.Agent.Guidance = handle, s.Hired[i].Role, s.Hired[i].Prompt, nil
	}
	return member
}

// Usage is the spend so far. That of a running command, which reports none, is unknown.
func (s Session) Usage() Usage {
	usage := s.Case.Usage()
	usage.Unpriced = usage.Unpriced || slices.ContainsFunc(s.Nodes, func(n *Node) bool {
		return n.Run != nil && n.Run.Turn > 0 && s.Runner(n.Run.Agent, n.Run.Runner).Access.Billing == BilledElsewhere
	})
	return usage
}

// Changes reports whether the session may change its repository, and so has a branch.
func (s Session) Changes() bool { return s.Workflow.Kind != Talk && !s.Rules.ReadOnly }

// Session is one unit of work.
type Session struct {
	Brief
	Case
	// Seq is the number of the latest event in its log.
	Seq int64
	// Queue says which worker runs its jobs.
	Queue string
	// Archived sessions are left out of lists.
	Archived bool
}

// Notices are what the opener should know about the terms that the session runs on.
func (s Session) Notices() (notices []string) {
	for _, m := range append([]Member{{s.Agent, s.Access, s.Fallbacks}}, s.Team...) {
		if m.Access.Notice != "" && !slices.Contains(notices, m.Access.Notice) {
			notices = append(notices, m.Access.Notice)
		}
		for _, fallback := range m.Fallbacks {
			notices = append(notices, fmt.Sprintf("During a rate limit or an outage, @%s may go on with %s.", m.Agent.Handle, fallback.Terms()))
		}
	}
	if s.Upgrade != nil {
		notices = append(notices, s.Upgrade.Notices...)
	}
	if s.Confinement.Off {
		notices = append(notices, "Turns and checks are not confined: they can read and write all that you can. `keel doctor` says why.")
	}
	if s.Unplanned != "" {
		notices = append(notices, s.Unplanned)
	}
	if s.Supervises() {
		notices = append(notices, fmt.Sprintf("keelai's own turns may spend %.4g USD. Of the %.4g USD for the sessions that it opens, it has given %.4g.",
			s.Limits.BudgetUSD, s.Fund.USD, s.Fund.Given))
	}
	if s.LeftOut > 0 {
		notices = append(notices, fmt.Sprintf("The session starts from commit %.12s, without the checkout's uncommitted changes to %d files: %s.",
			s.Base.ID, s.LeftOut, Clip(Visible(strings.Join(s.LeftOutFiles, ", ")), 1000)))
	}
	if s.Changes() && !s.Rules.Has(GatePlan) && len(s.Checks) == 0 {
		notices = append(notices, "No test command was found in the repository, so the session can at best end unproven. To have it proved, pass checks.")
	}
	return append(notices, s.Warnings...)
}
