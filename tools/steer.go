package tools

import (
	"context"

	"keel/engine"
	"keel/policy"
	"keel/resources"
)

// OfSession is the argument of every tool that works on one session.
type OfSession struct {
	Session string `json:"session" jsonschema_description:"The id from open_session or status."`
}

// MessageIn is the input of send_message.
type MessageIn struct {
	OfSession
	Text      string `json:"text" jsonschema:"maxLength=1000000"`
	Node      string `json:"node,omitempty" jsonschema_description:"In a planned session, the node to tell. Default: the planner, who may propose a new plan."`
	Interrupt bool   `json:"interrupt,omitempty" jsonschema_description:"Stop the running turn now, keeping its edits. Default: deliver after it."`
	Files
	Idempotent
}

func sendMessage() Tool {
	return define("send_message", Writes|ReachesOut,
		"Tell a session's agent more. A session that has ended resumes on the same branch, and is proved again. It does not answer a decision. Call wait next.",
		func(ctx context.Context, c Call, in MessageIn) (resources.Report, error) {
			message := engine.Message{Session: in.Session, Node: in.Node, Text: in.Text, Attachments: in.attachments(), Interrupt: in.Interrupt}
			return c.report(ctx)(c.Engine.Send(ctx, c.By, in.Key, message))
		})
}

// AnswerIn is the input of answer_decision.
type AnswerIn struct {
	Decision string `json:"decision" jsonschema_description:"The id from wait or status."`
	Answer   string `json:"answer" jsonschema:"maxLength=100000" jsonschema_description:"One of the decision's options, or free text if its kind is question."`
	Note     string `json:"note,omitempty" jsonschema:"maxLength=100000" jsonschema_description:"More words for the agent. With revise, what should change."`
}

func answerDecision() Tool {
	return define("answer_decision", Writes|Repeatable|ReachesOut,
		"Answer the decision that a session waits for. If you do not know what the user wants, ask them first. Call wait next.",
		func(ctx context.Context, c Call, in AnswerIn) (resources.Report, error) {
			return c.report(ctx)(c.Engine.Answer(ctx, c.By, policy.Answer{Decision: in.Decision, Text: in.Answer, Note: in.Note}))
		})
}

// CancelIn is the input of cancel.
type CancelIn struct {
	OfSession
	Reason string `json:"reason,omitempty" jsonschema:"maxLength=2000"`
}

func cancel() Tool {
	return define("cancel", Writes|Repeatable,
		"Stop a session. Its edits are committed to its branch, and send_message can resume it.",
		func(ctx context.Context, c Call, in CancelIn) (resources.Report, error) {
			return c.report(ctx)(c.Engine.Cancel(ctx, c.By, in.Session, in.Reason))
		})
}
