package gate

import (
	"fmt"
	"slices"
	"strings"

	"keel/policy"
)

// Outcome is a verdict, or one rule's part in it.
type Outcome string

// The outcomes, from best to worst.
const (
	Pass  Outcome = "pass"
	Warn  Outcome = "warn"
	Block Outcome = "block"
)

// Reason is what one rule found.
type Reason struct {
	Rule    string   `json:"rule"`
	Outcome Outcome  `json:"outcome" jsonschema:"enum=pass,enum=warn,enum=block"`
	Detail  string   `json:"detail"`
	Files   []string `json:"files,omitempty" jsonschema_description:"The first files at fault, where the rule is about files."`
}

func because(rule string, outcome Outcome, detail string) Reason {
	return Reason{Rule: rule, Outcome: outcome, Detail: detail}
}

// Facts is what is known about a change.
type Facts struct {
	// NotApplied says why the diff does not apply. Nothing else is known then.
	NotApplied string
	// Changed counts the files of the change.
	Changed     int
	BlastRadius int
	// Uncovered lists the changed source files that no test reaches.
	Uncovered []string
	// Protected lists the changed files that each of ProtectedPaths matches.
	Protected map[ProtectedPath][]string
	// Forbidden lists the imports that each of ForbiddenImports matches, of those
	// that the change adds, or keeps in a file that it edits.
	Forbidden map[ForbiddenImport][]string
	Evidence  []policy.Evidence
	// Unrunnable lists what should be tested and belongs to no suite that keel knows.
	Unrunnable []string
	// Dropped counts the selected test files that a cap left out.
	Dropped  int
	Weakened []string
	// Foreign lists changed files that are mostly another author's, each with that author.
	Foreign []string
	// Decisions names the recorded decisions that bear on the change.
	Decisions []string
	// Constraints names those of them that are constraints.
	Constraints []string
}

const named = 10

// Judge applies the policy. The verdict is the worst of the reasons, which come worst first.
func (p Policy) Judge(f Facts) (Outcome, []Reason) {
	if f.NotApplied != "" {
		return Block, []Reason{because("apply-failed", Block, f.NotApplied)}
	}
	if f.Changed == 0 {
		return Pass, []Reason{because("no-change", Pass, "There is no change to judge, so nothing was tested. To judge commits, give the branch that they would merge into as base.")}
	}
	reasons := slices.Concat(p.judgeTests(f), p.judgeFiles(f))
	rank := func(r Reason) int { return slices.Index([]Outcome{Block, Warn, Pass}, r.Outcome) }
	slices.SortStableFunc(reasons, func(a, b Reason) int { return rank(a) - rank(b) })
	return reasons[0].Outcome, reasons
}

func blockIf(strict bool) Outcome {
	if strict {
		return Block
	}
	return Warn
}

// judgeTests always gives a reason.
func (p Policy) judgeTests(f Facts) (reasons []Reason) {
	strict := blockIf(p.RequireSimPass)
	for _, e := range f.Evidence {
		var fresh, old []string
		for _, failure := range e.Failures {
			if failure.AtBase {
				old = append(old, failure.Test)
			} else {
				fresh = append(fresh, failure.Test)
			}
		}
		detail := strings.TrimSpace(e.Check.Name + ": " + e.Detail)
		switch {
		case e.Result == policy.Passed && e.Tests != nil:
			reasons = append(reasons, because("requireSimPass", Pass, fmt.Sprintf("%s: %d passed.", e.Check.Name, e.Tests.Passed)))
		case e.Result == policy.Passed:
			reasons = append(reasons, because("requireSimPass", Pass, e.Check.Name+": it exited with 0."))
		case e.Result == policy.Failed && e.OnlyAtBase:
			reasons = append(reasons, because("base-failures", Warn, e.Check.Name+": these fail with and without the change: "+policy.List(old, named)+"."))
		case e.Result == policy.Failed && len(fresh) > 0:
			reasons = append(reasons, because("requireSimPass", strict, detail+" The change breaks "+policy.List(fresh, named)+"."))
		case e.Result == policy.Failed:
			reasons = append(reasons, because("requireSimPass", strict, detail))
		case e.Result == policy.TimedOut:
			reasons = append(reasons, because(string(e.Result), Block, detail))
		default:
			reasons = append(reasons, because(string(e.Result), strict, detail))
		}
		if len(e.Flaky) > 0 {
			reasons = append(reasons, because("flaky", Warn, "These failed, then passed, and are discounted: "+policy.List(e.Flaky, named)+"."))
		}
	}
	if len(f.Unrunnable) > 0 {
		reasons = append(reasons, because("runner-unsupported", strict, "keel found no test command that covers "+policy.List(f.Unrunnable, named)+"."))
	}
	if f.Dropped > 0 {
		reasons = append(reasons, because("forbidTruncatedSim", blockIf(p.ForbidTruncatedSim), fmt.Sprintf("maxTests left out %d of the selected test files: raise it, or leave it unset.", f.Dropped)))
	}
	switch {
	case len(reasons) > 0:
		return reasons
	case len(f.Uncovered) > 0:
		return []Reason{because("no-tests", Warn, "No test ran, since none reaches the change.")}
	}
	return []Reason{because("no-tests", Pass, "The change touches no code, and nothing that a test reads.")}
}

func (p Policy) judgeFiles(f Facts) (reasons []Reason) {
	add := func(rule string, outcome Outcome, lead string, subjects []string, why string, files ...string) {
		if len(subjects) > 0 {
			reasons = append(reasons, Reason{rule, outcome, strings.TrimSpace(lead + policy.List(subjects, named) + ". " + why), files[:min(len(files), named)]})
		}
	}
	add("forbidWeakenedChecks", blockIf(p.ForbidWeakenedChecks), "The change alters what judges it, which is for a person to accept: ", f.Weakened, "")
	for _, rule := range p.ProtectedPaths {
		add("protectedPaths", Block, string(rule.Glob)+" is protected, and the change touches ", f.Protected[rule], rule.Reason, f.Protected[rule]...)
	}
	for _, rule := range p.ForbiddenImports {
		var importers []string
		for _, edge := range f.Forbidden[rule] {
			importer, _, _ := strings.Cut(edge, " imports ")
			importers = append(importers, importer)
		}
		add("forbiddenImports", Block, "", f.Forbidden[rule], rule.Reason, slices.Compact(importers)...)
	}
	if limit := p.MaxBlastRadius; limit != nil && float64(f.BlastRadius) > *limit {
		reasons = append(reasons, because("maxBlastRadius", Block, fmt.Sprintf("%d files depend on the change, and the limit is %g.", f.BlastRadius, *limit)))
	}
	if p.ForbidUncoveredChanges {
		add("forbidUncoveredChanges", Block, "No test reaches ", f.Uncovered, "", f.Uncovered...)
	}
	if p.WarnOnForeignCode {
		add("warnOnForeignCode", Warn, "These are mostly another author's: ", f.Foreign, "")
	}
	add("constraint", Warn, "The change touches files under these recorded constraints: ", f.Constraints, "Check that it keeps to them.")
	if p.RequireDecisionReview {
		add("requireDecisionReview", Warn, "These decisions bear on the change: ", f.Decisions, "")
	}
	return reasons
}
