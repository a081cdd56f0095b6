package tools

import (
	"context"

	"keel/policy"
	"keel/policy/plan"
)

const endNow = "Recorded. End your turn now."

// declaring makes a turn's tool out of the outcome that it declares. Policy decides whether that is sound.
func declaring[In any](name, description, next string, outcome func(In) policy.Outcome) Tool {
	return define(name, Writes, description, func(ctx context.Context, c Call, in In) (Declared, error) {
		return Declared{next}, c.Turn.Declare(ctx, outcome(in))
	})
}

func consult() Tool {
	return declaring("consult", "Ask another member, who reads your files and answers. Then end your turn: the answer starts your next one.",
		"Asked. Consult anyone else that you need, then end your turn.",
		func(in policy.Consult) policy.Outcome { return policy.Outcome{Consults: []policy.Consult{in}} })
}

// HireIn is the input of propose_agent.
type HireIn struct {
	Handle string `json:"handle"`
	Role   string `json:"role" jsonschema:"maxLength=100"`
	Prompt string `json:"prompt" jsonschema:"maxLength=3000"`
	Why    string `json:"why" jsonschema:"maxLength=500"`
}

func proposeAgent() Tool {
	return declaring("propose_agent", "Propose a specialist that the team lacks, then end your turn. The user decides, and the answer starts your next one.", endNow,
		func(in HireIn) policy.Outcome {
			return policy.Outcome{Status: policy.OutcomeNeedsUser, Question: in.Why, Hire: &policy.Agent{Handle: policy.Name(in.Handle), Role: in.Role, Prompt: in.Prompt}}
		})
}

func proposePlan() Tool {
	return declaring("propose_plan", "Propose the plan. If it is refused, mend it and call again. It takes effect only when the user approves it.", endNow,
		func(in plan.Plan) policy.Outcome {
			return policy.Outcome{Status: policy.OutcomeDone, Summary: in.Objective, Plan: &in}
		})
}

// ImpactMatrixIn is the input of give_impact.
type ImpactMatrixIn struct {
	Areas []policy.Area `json:"areas" jsonschema:"maxItems=8"`
}

func giveImpact() Tool {
	return declaring("give_impact", "Give the state of all eight areas of the impact matrix.", endNow,
		func(in ImpactMatrixIn) policy.Outcome {
			return policy.Outcome{Status: policy.OutcomeDone, Impact: in.Areas}
		})
}

// FindingIn is the input of report_finding.
type FindingIn struct {
	Finding string `json:"finding" jsonschema:"maxLength=4000" jsonschema_description:"The file and line, what is wrong, and what it leads to."`
}

func reportFinding() Tool {
	return declaring("report_finding", "Report one fault that must be fixed. Any finding makes the review NO-GO.", "Recorded. Report any other, then call give_verdict.",
		func(in FindingIn) policy.Outcome {
			return policy.Outcome{Verdict: policy.NoGo, Findings: []string{in.Finding}}
		})
}

// ReviewIn is the input of give_verdict.
type ReviewIn struct {
	Verdict string `json:"verdict" jsonschema:"enum=GO,enum=NO-GO"`
	Summary string `json:"summary" jsonschema:"maxLength=4000"`
}

func giveVerdict() Tool {
	return declaring("give_verdict", "End the review.", endNow,
		func(in ReviewIn) policy.Outcome {
			return policy.Outcome{Status: policy.OutcomeDone, Verdict: in.Verdict, Summary: in.Summary}
		})
}

// ScoresIn is the input of give_scores.
type ScoresIn struct {
	Scores []policy.Mark `json:"scores" jsonschema:"maxItems=5" jsonschema_description:"One for each criterion, in order."`
}

func giveScores() Tool {
	return declaring("give_scores", "Score the work against its rubric.", endNow,
		func(in ScoresIn) policy.Outcome { return policy.Outcome{Status: policy.OutcomeDone, Scores: in.Scores} })
}

// ChecksIn is the input of give_checks.
type ChecksIn struct {
	policy.Votes
	Verdict   string `json:"verdict" jsonschema:"enum=KEEP,enum=DROP"`
	Rationale string `json:"rationale" jsonschema:"maxLength=4000"`
}

func giveChecks() Tool {
	return declaring("give_checks", "Give the three checks of the artifact, and your verdict.", endNow,
		func(in ChecksIn) policy.Outcome {
			return policy.Outcome{Status: policy.OutcomeDone, Checks: &in.Votes, Verdict: in.Verdict, Summary: in.Rationale}
		})
}

// RisksIn is the input of give_risks.
type RisksIn struct {
	Risks []plan.Risk `json:"risks" jsonschema:"maxItems=3"`
}

func giveRisks() Tool {
	return declaring("give_risks", "Give the three likeliest causes of the plan's failure.", endNow,
		func(in RisksIn) policy.Outcome { return policy.Outcome{Status: policy.OutcomeDone, Risks: in.Risks} })
}
