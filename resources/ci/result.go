// Package ci renders a verdict or a session for a CI system: as a job summary, GitHub's annotations, JUnit XML and SARIF.
//
// A test's name, a trace or an agent's question may hold anything, and stays text in each of them.
package ci

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"keel/config/scrub"
	"keel/engine/check"
	"keel/policy"
	"keel/policy/gate"
	"keel/resources"
)

// Result is what one command came to. It has a finding that blocks exactly when the command fails.
type Result struct {
	name     string
	summary  string
	findings []finding
	// broken says that keel itself could not do the job.
	broken bool
}

// finding is one rule, check or test, and how it went.
type finding struct {
	rule, title, text string
	outcome           gate.Outcome
	// files count from the repository's root. line is in the first, and 0 if unknown.
	files   []string
	line    int
	seconds float64
}

func (r *Result) add(f finding) {
	f.title = policy.Headline(scrub.Text(f.title), 200)
	f.text = policy.Clip(strings.TrimSpace(policy.Visible(scrub.Text(cmp.Or(f.text, f.title)))), 4000)
	r.findings = append(r.findings, f)
}

func (r *Result) addFailure(rule string, outcome gate.Outcome, f policy.Failure) {
	found := finding{rule: rule, outcome: outcome, title: f.Test, text: f.Test + "\n" + f.Trace}
	if f.File != "" {
		found.files = []string{f.File}
		// Runners write a place as NAME:12, or as Python does.
		place := regexp.MustCompile(`(?:^|[^\w.-])` + regexp.QuoteMeta(strings.ToValidUTF8(path.Base(f.File), "")) + `(?::|", line )(\d{1,7})\b`)
		if match := place.FindStringSubmatch(f.Trace); match != nil {
			found.line, _ = strconv.Atoi(match[1]) // The pattern takes only digits.
		}
	}
	r.add(found)
}

// Summary is the result in Markdown.
func (r Result) Summary() ([]byte, error) { return []byte(scrub.Text(r.summary) + "\n"), nil }

func section(title, text string) string {
	return fmt.Sprintf("### %s\n\n%s\n\n", title, policy.Fenced(policy.Clip(scrub.Text(text), 60_000)))
}

// OfError is the result of a command that could not do its job.
func OfError(command string, err error) Result {
	r := Result{name: command, summary: section(command+": error", err.Error()), broken: true}
	r.add(finding{rule: "error", outcome: gate.Block, title: command + " could not finish", text: err.Error()})
	return r
}

// OfVerdict has a finding for each reason, and for each test that failed.
func OfVerdict(v check.Verdict) Result {
	r := Result{name: "keel verdict", summary: section("keel verdict: "+string(v.Verdict), v.Tell())}
	if len(v.Preflight.Runs) > 0 {
		r.summary += section("Tests", v.Preflight.Tell())
	}
	failing := gate.Warn // The policy may let tests fail.
	for _, reason := range v.Reasons {
		f := finding{rule: reason.Rule, outcome: reason.Outcome, title: reason.Rule, text: reason.Detail, files: reason.Files}
		for _, run := range v.Preflight.Runs {
			if strings.HasPrefix(reason.Detail, run.Name+": ") {
				f.title, f.seconds, f.text = reason.Rule+": "+run.Name, run.Seconds, reason.Detail+"\n"+run.Output
			}
		}
		if r.add(f); reason.Rule == "requireSimPass" && reason.Outcome == gate.Block {
			failing = gate.Block
		}
	}
	for _, f := range v.Preflight.Failures {
		r.addFailure("failed-test", failing, f.Failure)
	}
	for _, f := range v.Preflight.BaseFailures {
		r.addFailure("base-failures", gate.Warn, f.Failure)
	}
	return r
}

// OfSession has a finding for the session's end or for each decision that waits, and for each check and failed test.
func OfSession(report resources.Report, s policy.Session) Result {
	r, outcome := Result{name: "keel run"}, gate.Block
	if report.State == policy.Done {
		outcome = gate.Pass
	}
	for _, d := range s.Pending() {
		text := d.Question
		if len(d.Options) > 0 {
			text += "\nThe options: " + strings.Join(d.Options, ", ")
		}
		text += "\n" + remedy(d)
		const title = "keel needs a decision, and nobody can answer here"
		r.summary += section(title, text)
		r.add(finding{rule: "decision", outcome: gate.Block, title: title, text: text})
	}
	if r.summary += s.Receipt(); len(r.findings) == 0 {
		r.add(finding{rule: "session", outcome: outcome, title: "the work is proven", text: fmt.Sprintf("Session %s is %s. %s", s.ID, report.State, report.Reason)})
		if outcome == gate.Block {
			r.findings[0].title = "the work is not proven"
		}
	}
	proof := s.LiveProof()
	if proof == nil {
		return r
	} else if outcome == gate.Pass {
		outcome = gate.Warn // What still fails was accepted by a decision.
	}
	for _, e := range proof.Evidence {
		f := finding{rule: "check", outcome: gate.Pass, title: e.Check.Command, text: e.Check.Command + ": " + e.Tell(), seconds: e.Duration.Seconds()}
		if e.Result != policy.Passed {
			f.outcome, f.text = outcome, f.text+"\n"+e.Detail+"\n"+e.Output
		}
		r.add(f)
		for _, failure := range e.Failures {
			if failure.AtBase {
				r.addFailure("base-failures", gate.Warn, failure)
			} else {
				r.addFailure("failed-test", outcome, failure)
			}
		}
		for _, test := range e.Flaky {
			r.add(finding{rule: "flaky", outcome: gate.Warn, title: test, text: test + " failed, then passed, and is discounted."})
		}
	}
	return r
}

// remedy says how the next run can do without the decision.
func remedy(d policy.Decision) string {
	switch {
	case d.Raise != nil:
		return "Run it again with a higher --budget or higher limits."
	case d.Kind == policy.DecidePlan:
		return "To approve plans unseen, run it again with --skip-plan-gate REASON."
	case d.Kind == policy.DecideQuestion:
		return "Run it again with the answer in the goal."
	}
	return "Remove the cause and run it again, or run it on a terminal. Where keel's home is kept: keel answer " + d.ID + " ANSWER"
}
