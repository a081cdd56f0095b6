package engine

import (
	"context"
	"fmt"
	"slices"

	"keel/turn/process"
)

// Outside refuses a process that one of this store's own turns or checks has started.
// An agent with a shell could otherwise run keel, and approve its own work as the supervisor.
func (e *Engine) Outside(ctx context.Context) error {
	if !process.Marked() {
		return nil
	}
	queues, err := e.Store.BusyQueues(ctx)
	for _, queue := range queues {
		jobs, err := e.Store.Jobs(ctx, queue)
		if err != nil {
			return err
		}
		for _, job := range jobs {
			if slices.ContainsFunc(e.tagsOf(job.Task), process.Under) {
				return fmt.Errorf("this keel runs inside session %s, whose agents and checks cannot act as the supervisor: use the turn's ask tool", job.Session)
			}
		}
	}
	return err
}
