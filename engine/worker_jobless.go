package engine

import (
	"context"
	"errors"
	"log/slog"

	"keel/policy"
	"keel/store"
)

// reviveJobless queues again the runs whose job has ended without a word to its session. River ends a job apart from
// keel's transactions, so it can happen: to one that is cancelled while it waits for a retry, or whose claim was
// committed just as the connection broke.
func (e *Engine) reviveJobless(ctx context.Context) {
	ids, err := e.Store.Jobless(ctx)
	for _, id := range ids {
		c, loseErr := e.commit(ctx, func(c *change) error { return e.loseRuns(ctx, c, id) })
		if err = errors.Join(err, loseErr); loseErr == nil {
			e.reviveQueue(ctx, c.session.Queue)
		}
	}
	if err != nil && ctx.Err() == nil {
		slog.Error("revive the sessions that have no job", "error", err)
	}
}

func (e *Engine) loseRuns(ctx context.Context, c *change, id string) error {
	if err := c.load(ctx, id); err != nil {
		return err
	} else if still, err := c.Jobless(ctx, id); len(still) == 0 {
		return err
	}
	var runs []int
	for _, node := range c.session.Nodes {
		if node.Run != nil {
			runs = append(runs, node.Run.Number)
		}
	}
	if c.session.Tidying {
		runs = append(runs, tidying)
	}
	for _, run := range runs {
		if err := e.clearRun(store.Task{Session: id, Run: run}); err != nil {
			return err
		} else if err := c.step(ctx, policy.Event{Kind: policy.Lost, Run: run, Text: "Its job was mislaid."}); err != nil && !errors.Is(err, policy.ErrStale) {
			return err
		}
	}
	return nil
}
