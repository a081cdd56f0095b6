package tools

import (
	"context"
	"errors"
	"strings"

	"keel/policy"
)

// FinishIn is the input of finish.
type FinishIn struct {
	Status  policy.OutcomeStatus `json:"status" jsonschema:"enum=done,enum=in_progress,enum=blocked,enum=failed" jsonschema_description:"done: keel runs the checks. in_progress: you get another turn. blocked: the user is asked. failed: it cannot be done."`
	Summary string               `json:"summary" jsonschema:"maxLength=20000" jsonschema_description:"What you did. Its first line becomes the commit's subject."`
}

// AskIn is the input of ask.
type AskIn struct {
	Question string   `json:"question" jsonschema:"maxLength=4000" jsonschema_description:"Complete in itself: the user has not seen your work."`
	Options  []string `json:"options,omitempty" jsonschema:"maxItems=10" jsonschema_description:"Answers that you suggest."`
}

// Declared is the result of a turn's tools.
type Declared struct {
	Next string `json:"next"`
}

func finish() Tool {
	return define("finish", Writes|Repeatable,
		"Declare this turn's outcome, as your last action. keel does not act on prose.",
		func(ctx context.Context, c Call, in FinishIn) (Declared, error) {
			return Declared{endNow}, c.Turn.Declare(ctx, policy.Outcome{Status: in.Status, Summary: in.Summary})
		})
}

func ask() Tool {
	return define("ask", Writes|Repeatable,
		"Ask the user something that you cannot settle from the goal or the code, then end your turn. The answer starts your next one.",
		func(ctx context.Context, c Call, in AskIn) (Declared, error) {
			if strings.TrimSpace(in.Question) == "" {
				return Declared{}, errors.New("the question is empty: say what you need to know")
			}
			outcome := policy.Outcome{Status: policy.OutcomeNeedsUser, Question: in.Question, Options: in.Options}
			return Declared{"Asked. End your turn now, with no further tool calls."}, c.Turn.Declare(ctx, outcome)
		})
}
