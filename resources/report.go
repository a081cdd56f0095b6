package resources

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/engine"
	"keel/policy"
)

// Report is where a session stands, and what to call next.
type Report struct {
	Session  string       `json:"session"`
	State    policy.State `json:"state" jsonschema:"enum=running,enum=waiting,enum=done,enum=unproven,enum=failed,enum=cancelled"`
	Reason   string       `json:"reason,omitempty" jsonschema_description:"Why it ended so, in keel's words."`
	Doing    string       `json:"doing,omitempty"`
	Busy     bool         `json:"busy,omitempty" jsonschema_description:"Work is running, as it may be while a decision waits."`
	Progress string       `json:"progress,omitempty"`
	// ResumesAt is set while the session waits for its provider.
	ResumesAt time.Time `json:"resumes_at,omitzero"`
	*Question
	MoreDecisions int `json:"more_decisions,omitempty"`

	Goal     string `json:"goal,omitempty"`
	Project  string `json:"project,omitempty"`
	Agent    string `json:"agent,omitempty"`
	Provider string `json:"provider,omitempty"`
	Branch   string `json:"branch,omitempty"`
	Commit   string `json:"commit,omitempty"`
	Tree     string `json:"tree,omitempty"`
	Worktree string `json:"worktree,omitempty"`
	Folder   string `json:"folder,omitempty" jsonschema_description:"The user's folder, once an app's work is there."`

	Summary  string      `json:"summary,omitempty" jsonschema_description:"The agent's own words, or its reply in a chat. Not evidence."`
	Checks   []string    `json:"checks,omitempty"`
	Evidence []CheckLine `json:"evidence,omitempty" jsonschema_description:"What keel saw when it ran the checks on tree."`

	Screenshot string           `json:"screenshot,omitempty" jsonschema_description:"A PNG file of the app, as the checks saw it."`
	Ranking    []policy.Placing `json:"ranking,omitempty" jsonschema_description:"An ensemble's attempts, best first."`

	Turns         int      `json:"turns"`
	CostUSD       *float64 `json:"cost_usd" jsonschema:"nullable" jsonschema_description:"Null when the price is unknown."`
	CostAtLeast   float64  `json:"cost_at_least_usd,omitempty" jsonschema_description:"The known part of an unknown cost."`
	CostNote      string   `json:"cost_note,omitempty" jsonschema_description:"Why the cost is unknown."`
	CostEstimated bool     `json:"cost_estimated,omitempty"`
	BudgetUSD     float64  `json:"budget_usd"`
	Tokens        int64    `json:"tokens"`
	Trace         string   `json:"trace,omitempty"`

	Notices []string `json:"notices,omitempty"`
	Next    string   `json:"next"`
	// standing counts the first of Notices, which hold for the whole session.
	standing int
}

// Question is a decision that waits.
type Question struct {
	Decision    string              `json:"decision"`
	Kind        policy.DecisionKind `json:"decision_kind"`
	Question    string              `json:"question"`
	Options     []string            `json:"options,omitempty"`
	Node        string              `json:"node"`
	NeedsPerson bool                `json:"needs_person,omitempty"`
}

// CheckLine is one check's result in brief.
type CheckLine struct {
	Check   string        `json:"check"`
	Result  policy.Result `json:"result"`
	Tests   *policy.Tally `json:"tests,omitempty"`
	Failing string        `json:"failing,omitempty"`
	Cause   string        `json:"cause,omitempty" jsonschema_description:"The first failure's trace, or else the output, shortened."`
	Log     string        `json:"log,omitempty"`
}

func questionOf(d policy.Decision) *Question {
	return &Question{d.ID, d.Kind, d.Question, d.Options, d.Node, d.NeedsPerson}
}

// ReportOf reports on a session.
func ReportOf(ctx context.Context, e *engine.Engine, s policy.Session) (r Report, err error) {
	usage := s.Usage()
	r = Report{
		Session: s.ID, State: s.State(), Goal: policy.Headline(s.Goal, 200), Project: s.Project.Name,
		Agent: s.Agent.Handle, Provider: string(s.Agent.Provider), Summary: policy.Clip(policy.Visible(s.Result()), 3000), Busy: s.Busy(), Progress: progress(s),
		Turns: s.Turns, CostUSD: usage.Cost(), CostEstimated: s.Access.Billing == policy.BilledByLogin,
		BudgetUSD: s.Limits.BudgetUSD, Tokens: usage.Uncached() + usage.CacheReadTokens, Trace: s.TraceID, Notices: s.Notices(),
	}
	if r.standing = len(r.Notices); usage.Unpriced {
		r.CostAtLeast, r.CostNote = usage.CostUSD, "The provider gave no price for these tokens, and keel's setting prices has none."
		if r.Tokens == 0 {
			r.CostNote = "The provider has reported no usage."
		}
	}
	if r.State.Ended() {
		r.Reason = policy.Visible(s.Reason)
	}
	if s.Changes() {
		r.Branch, r.Commit, r.Tree = s.Branch, s.Head.ID, s.Head.Tree
		if !s.Rules.Judged() && (s.Turns > 0 && !s.Tidied || s.Kept != "") {
			r.Worktree = e.Worktree(s.ID, "")
		}
	}
	if err := e.BringHome(ctx, s); err != nil {
		r.Notices = append(r.Notices, "The branch is not in the checkout yet: "+policy.Clip(err.Error(), 1000))
	} else if holder := s.Holder(s.Nodes[0]); holder != "" {
		r.Notices = append(r.Notices, "The work holds a secret, so it stays on the worker "+holder+".")
	}
	if aside := unmerged(s); r.State.Ended() && len(aside) > 0 {
		r.Notices = append(r.Notices, "Work that was not merged is on "+policy.List(aside, 5)+".")
	}
	if full := e.FullDisk(); full != "" {
		r.Notices = append(r.Notices, full)
	}
	if s.Kept != "" {
		r.Notices = append(r.Notices, policy.Clip(s.Kept, 1000))
	}
	if pending := s.Pending(); len(pending) > 0 {
		r.Question, r.MoreDecisions = questionOf(pending[0]), len(pending)-1
	}
	if s.Settles() && slices.Contains(s.Deliveries, policy.Delivery{As: engine.AsFastForward, Commit: s.Head.ID, Where: s.Target}) {
		r.Folder = s.Project.Path
	}
	r.describeChecks(s)
	r.Screenshot, r.Ranking = s.LiveProof().Screenshot(), Fit(s.Ranking(), 3000)
	var lines []string
	for _, node := range s.Nodes {
		if node.Run == nil || len(lines) == 5 {
			continue
		}
		resumes, err := e.ResumesAt(ctx, s, node)
		if err != nil {
			return r, err
		}
		line := doing(node, resumes)
		if worker := node.Run.Worker; worker != "" {
			line = "on " + worker + ", " + line
		} else if s.Fleet != nil && resumes.IsZero() {
			line = strings.TrimSpace("waiting for a worker " + strings.Join(s.Wants(node.Run.Number), " "))
		}
		if len(s.Nodes) > 2 {
			line = node.ID + ": " + line
		}
		r.ResumesAt, lines = cmp.Or(r.ResumesAt, resumes), append(lines, line)
	}
	r.Doing = strings.Join(lines, "\n")
	if r.Next = next(s, r); e.Lapsed(ctx, s) {
		r.State, r.Evidence, r.Reason = policy.Unproven, nil, "The branch has changed since keel proved it."
		r.Next = "Call deliver to have it proved again."
	}
	return r, nil
}

// Brief leaves out what a model has no use for, since it keeps every answer in its context: until the
// session ends, the state of its branch, and unless recap is set, what open_session has said already.
func (r Report) Brief(recap bool) Report {
	if r.Trace = ""; r.State.Ended() {
		return r
	}
	if r.Commit, r.Tree, r.CostNote = "", "", ""; !recap {
		r.Goal, r.Agent, r.Provider, r.Checks = "", "", "", nil
	}
	if r.State == policy.Running {
		if r.Worktree = ""; !recap {
			r.Notices = r.Notices[r.standing:]
		}
	}
	return r
}

func unmerged(s policy.Session) (branches []string) {
	for _, n := range s.Nodes {
		if n.Slot != "" && !n.Landed && n.Turns > 0 {
			branches = append(branches, engine.Branch(s, n.Slot))
		}
	}
	return branches
}

func progress(s policy.Session) string {
	done, all := 0, 0
	for _, n := range s.Nodes {
		if n.Planned() && n.State != policy.NodeDropped {
			if all++; n.State == policy.NodeDone {
				done++
			}
		}
	}
	if all == 0 || !s.Rules.Has(policy.GatePlan) {
		return ""
	}
	return fmt.Sprintf("%d of %d planned nodes are done", done, all)
}

func (r *Report) describeChecks(s policy.Session) {
	proof := s.LiveProof()
	if proof == nil {
		for _, check := range s.Checks {
			r.Checks = append(r.Checks, policy.Headline(check.Command, 200))
		}
		r.Checks = Fit(r.Checks, 2000)
		return
	}
	for _, e := range proof.Evidence {
		var failing []string
		for _, f := range e.Failures {
			failing = append(failing, policy.Headline(f.Test, 120))
		}
		line := CheckLine{Check: e.Check.Command, Result: e.Result, Tests: e.Tests, Failing: policy.List(failing, 5), Log: logURI(s.ID, e)}
		if e.Result != policy.Passed && !e.OnlyAtBase {
			// A suite that failed early was narrowed to a long list of files, which /evidence has.
			if i := slices.IndexFunc(s.Checks, func(c policy.Check) bool { return c.Detected && c.Name == e.Check.Name }); i >= 0 && e.Check.Detected {
				line.Check = s.Checks[i].Command
			}
			if !slices.ContainsFunc(r.Evidence, func(l CheckLine) bool { return l.Cause != "" }) {
				line.Cause = causeOf(e)
			}
		}
		line.Check = policy.Headline(line.Check, 200)
		r.Evidence = append(r.Evidence, line)
	}
	r.Evidence = Fit(r.Evidence, 4000)
}

func causeOf(e policy.Evidence) string {
	cause := cmp.Or(e.Output, e.Detail)
	if len(e.Failures) > 0 {
		cause = cmp.Or(e.Failures[0].Trace, cause)
	}
	return policy.Clip(policy.Visible(strings.TrimSpace(cause)), 700)
}

func doing(node *policy.Node, resumes time.Time) string {
	switch run := node.Run; {
	case run == nil:
		return ""
	case !resumes.IsZero():
		return "waiting for the provider until " + resumes.Format(time.RFC3339)
	case run.Started.IsZero():
		return "queued"
	case run.Stopping:
		return "stopping"
	case run.Duty == policy.Prove:
		return "running the checks"
	case run.Duty == policy.Merge:
		return "merging"
	case run.Duty.Judges():
		return strings.TrimSpace(fmt.Sprintf("turn %d, the %s by @%s. %s", run.Turn, run.Duty, run.Agent, run.Doing))
	case run.Doing == "":
		return fmt.Sprintf("turn %d", run.Turn)
	default:
		return fmt.Sprintf("turn %d: %s", run.Turn, run.Doing)
	}
}

func next(s policy.Session, r Report) string {
	switch {
	case r.Question != nil && r.NeedsPerson:
		return fmt.Sprintf("Only a person can answer %s: ask them to run `keel answer %s %[1]s`. You may give any other option.", r.Options[0], r.Decision)
	case r.Question != nil && r.Kind == policy.DecideManual:
		return "Do the turn, call submit_result, then wait."
	case r.Question != nil:
		return "Call answer_decision, then wait."
	case !r.ResumesAt.IsZero():
		return "Call wait. To try the provider at once, call send_message with interrupt."
	case r.State == policy.Running:
		return "Call wait."
	case s.Workflow.Kind == policy.Talk:
		return fmt.Sprintf("Call send_message to go on. The whole reply is at %s.", sessionURI(s.ID, fmt.Sprint("/turns/", s.Turns)))
	case r.State == policy.Done && !s.Changes():
		return fmt.Sprintf("Each node's whole answer is at %s.", sessionURI(s.ID, "/nodes/NODE"))
	case r.State == policy.Done && r.Folder != "":
		return fmt.Sprintf("The app is in %s. Call preview for a URL, or send_message for more changes.", r.Folder)
	case r.State == policy.Done && s.Settles():
		return "The project's folder has changes of its own, and is left as it is: call deliver with as unify, or as fast_forward once they are out of the way."
	case r.State == policy.Done:
		return "Call deliver, or send_message for more changes."
	case r.State == policy.Cancelled:
		return "Nothing is proven, and any edits are kept. send_message resumes it."
	case slices.ContainsFunc(r.Evidence, func(l CheckLine) bool { return l.Cause != "" }):
		return fmt.Sprintf("This work is not proven. Read %s for the change, or /evidence for every failure; send_message resumes it.", sessionURI(s.ID, "/diff"))
	}
	return fmt.Sprintf("This work is not proven. Read %s to see why; send_message resumes it.", sessionURI(s.ID, "/thread"))
}

func readSession(ctx context.Context, r request) (Page, error) {
	report, err := ReportOf(ctx, r.Engine, r.session)
	return whole(report, "", err)
}
