package tools

import (
	"context"

	"keel/engine"
	"keel/engine/ledger"
	"keel/engine/ledger/briefing"
)

// memoryToolsFor offers those that have a ledger to read, or a branch to write to.
func memoryToolsFor(turn engine.Turn) (offered []Tool) {
	if turn.HasLedger() {
		offered = append(offered, recall(), findContext())
	}
	if turn.Session.Changes() && !turn.Session.Rules.Unrecorded {
		offered = append(offered, remember())
	}
	return offered
}

// inTurn is the project of a turn's tool, which no argument names.
type inTurn struct{}

func (inTurn) inspect(ctx context.Context, c Call) (engine.Inspection, error) {
	return c.Turn.Inspect(ctx)
}

// RecallIn is the input of recall.
type RecallIn struct {
	ledger.Question
	inTurn
}

func recall() Tool {
	return define("recall", 0,
		"Before you change a file that your prompt's records do not cover, read the decisions recorded on it. Paths start at the repository's root.",
		onLedger(func(ctx context.Context, _ engine.Inspection, l *ledger.Ledger, in RecallIn) (ledger.Answer, error) {
			return fitAnswer(l.Why(ctx, in.Question))
		}))
}

// FindContextIn is the input of find_context.
type FindContextIn struct {
	briefing.Request
	inTurn
}

func findContext() Tool {
	return define("find_context", 0,
		"From a task or its files, find the files likely to change, their tests, recorded decisions and risks. It sees the project without your edits.",
		onLedger(func(ctx context.Context, checkout engine.Inspection, l *ledger.Ledger, in FindContextIn) (briefing.Context, error) {
			return checkout.Context(ctx, l, in.Request)
		}))
}

func remember() Tool {
	return define("remember", Writes|Repeatable,
		"Record a choice or a lesson that later work must know, and that the code does not show. Most turns have none. keel records the user's answers itself.",
		func(ctx context.Context, c Call, in Decided) (Declared, error) {
			return Declared{"It goes into the ledger on the session's branch. Go on."}, c.Turn.Remember(ctx, in.record())
		})
}
