package engine

import (
	"cmp"
	"context"
	"io"
	"math"
	"os"
	"time"

	"keel/policy"
	"keel/turn/process"
)

const (
	logLimit = 10 << 20
	// startTries is how often in a row a worker may fail as it starts, before its sessions are told.
	startTries = 2
)

// spawning is what this process knows of the workers that it started for one queue.
type spawning struct {
	last     time.Time
	failures int
	// said is what the last worker to fail wrote to its log.
	said string
}

// spawnFor starts a queue's worker, if the queue has jobs and this process has its secrets.
func (e *Engine) spawnFor(ctx context.Context, queue string) error {
	jobs, err := e.Store.Jobs(ctx, queue)
	if len(jobs) == 0 || e.Config.Ephemeral {
		return err
	}
	s, err := e.Session(ctx, jobs[0].Session)
	if err != nil || e.sharedQueue(s.Secrets) != queue {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	known := e.spawned[queue]
	if time.Since(known.last) < watchEvery/4 {
		return nil // That one is still starting.
	}
	known.last = time.Now()
	if err = e.spawn(queue); err != nil {
		known.failures, known.said = known.failures+1, err.Error()
	}
	e.spawned[queue] = known
	return err
}

func (e *Engine) spawn(queue string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	path := e.path("worker.log")
	if info, err := os.Stat(path); err == nil && info.Size() > logLimit {
		if err := os.Rename(path, path+".old"); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	from, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	return process.Detach(process.Spec{
		Path: cmp.Or(e.successor, self), Args: []string{"worker", "--queue", queue, "--home", e.Config.Home, "--config", e.Config.File},
		Dir: e.Config.Home, Env: append(os.Environ(), "KEEL_EPHEMERAL=false", "KEEL_DATABASE_URL="+e.Config.DatabaseURL, "KEEL_NOTIFY_WEBHOOK="+e.Config.Notify.Webhook), Stdout: log, Stderr: log,
	}, func(exit process.Exit) {
		e.mu.Lock()
		defer e.mu.Unlock()
		known := e.spawned[queue]
		// A signal says nothing about the next worker's chances.
		if known.failures++; exit.Code == 0 || exit.Code > math.MaxInt8 || exit.Duration > startGrace {
			known.failures = 0
		} else if written, err := os.ReadFile(path); err == nil {
			known.said = string(written[min(int(from), len(written)):])
		}
		e.spawned[queue] = known
	})
}

// unstartable says why a queue's workers keep failing as they start, and then gives the next ones their chance.
func (e *Engine) unstartable(queue string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	known := e.spawned[queue]
	if known.failures < startTries {
		return ""
	}
	delete(e.spawned, queue)
	return policy.Clip(known.said, 1000) + " (from " + e.path("worker.log") + ")"
}
