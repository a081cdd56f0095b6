package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"keel/config"
	"keel/config/progress"
	"keel/config/safefs"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

const (
	// backupsKept is how many of the backups that keel made by itself stay, however old.
	backupsKept = 3
	// inUseTime is how long something that has no lock counts as in use after it was written.
	inUseTime = time.Hour
)

// Collection is what a garbage collection removed, or in a dry run would.
type Collection struct {
	DryRun  bool      `json:"dry_run"`
	Bytes   int64     `json:"bytes"`
	Removed []Garbage `json:"removed"`
	// Kept lists the sessions that are old enough to go, and hold work that has not been delivered.
	Kept []Garbage `json:"kept"`
}

// Garbage is one thing that has outlived its retention.
type Garbage struct {
	// Kind is session, failure, scratch, cache, log or backup.
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	// Reason is why it was kept.
	Reason string `json:"reason,omitempty"`
}

// collector is one garbage collection. One thing that cannot be removed stops no other.
type collector struct {
	*Engine
	Collection
	errs []error
}

// Collect removes what has outlived its retention. It never touches a repository, a branch or a worktree.
func (e *Engine) Collect(ctx context.Context, keep config.Retention, dryRun bool) (Collection, error) {
	defer progress.Begin(ctx, "Looking for what can go").End()
	c := &collector{Engine: e, Collection: Collection{DryRun: dryRun, Removed: []Garbage{}, Kept: []Garbage{}}}
	sessions, caches := time.Now().AddDate(0, 0, -keep.SessionDays), time.Now().AddDate(0, 0, -keep.CacheDays)
	idle := true
	if e.HasStore() {
		if err := e.ReadyOutside(ctx); err != nil {
			return c.Collection, err
		}
		c.fail(c.sessions(ctx, sessions))
		c.fail(c.failures(ctx, sessions))
		queues, err := e.Store.BusyQueues(ctx)
		if idle = err == nil && len(queues) == 0; idle && len(c.Removed) > 0 && !dryRun {
			err = e.Store.Compact(ctx)
		}
		c.fail(err)
	}
	c.scratchTrees(caches)
	c.files("cache", caches, c.glob("scratch/results/*", "scratch/graphs/*", "memory/log-*", "memory/terms-*"))
	c.files("log", caches, c.glob("worker.log.old"))
	backups := c.glob("store/backups/*.zip")
	c.files("backup", sessions, backups[:max(0, len(backups)-backupsKept)])

	if settled := time.Now().Add(-inUseTime); settled.Before(caches) {
		caches = settled
	}
	c.files("log", caches, c.glob("scratch/logs/*"))
	for _, index := range c.glob("memory/index-*.sqlite") { // Vectors were paid for, and facts cannot be rebuilt.
		c.remove("cache", caches, index, index+"-wal", index+"-shm")
	}
	if idle { // A running turn may read these.
		c.files("cache", caches, c.glob("guidance/*", "knowledge/*", "extensions/*"))
		c.files("scratch", caches, c.glob("tmp/*", "run/*"))
	}
	return c.Collection, errors.Join(c.errs...)
}

func (c *collector) fail(err error) { c.errs = append(c.errs, err) }

func (c *collector) count(g Garbage) {
	c.Removed, c.Bytes = append(c.Removed, g), c.Bytes+g.Bytes
}

func (c *collector) sessions(ctx context.Context, before time.Time) error {
	ids, err := c.Store.Idle(ctx, before)
	for _, id := range ids {
		s, err := c.Session(ctx, id)
		if err != nil {
			return err
		} else if !s.State().Ended() {
			continue
		}
		folders := []string{c.path("sessions", id), c.readingRoom(id)}
		size, _ := measure(folders...)
		garbage := Garbage{Kind: "session", Name: id, Bytes: size, Reason: c.undelivered(ctx, s)}
		if garbage.Reason != "" {
			c.Kept = append(c.Kept, garbage)
		} else if c.DryRun {
			c.count(garbage)
		} else if err := c.forget(ctx, s, folders); err == nil {
			c.count(garbage)
		} else if !errors.Is(err, policy.ErrStale) {
			c.fail(fmt.Errorf("remove session %s: %w", id, err))
		}
	}
	return err
}

// undelivered says what a session holds that would be lost with it, if anything. What cannot be told counts.
func (e *Engine) undelivered(ctx context.Context, s policy.Session) string {
	if slots := e.Slots(s.ID); len(slots) > 0 {
		return "its worktree " + e.Worktree(s.ID, slots[0]) + " may hold edits"
	} else if s.HandedOver() {
		return ""
	}
	repo, err := e.repoOf(ctx, s)
	if err != nil {
		return "its work was not delivered, and its repository cannot be opened"
	}
	if _, err := repo.BranchTip(ctx, s.Branch); s.Archived && errors.Is(err, workspace.ErrUnknownRef) {
		return "" // It was given up twice over.
	}
	if s.Target != "" && !s.LeftWorkAside() {
		if unmerged, err := repo.Git(ctx, "rev-list", "-1", s.Head.ID, "--not", "refs/heads/"+s.Target, "--"); err == nil && len(unmerged) == 0 {
			return ""
		}
	}
	return "its work on " + s.Branch + " is neither delivered nor merged"
}

// forget removes a session, unless it has been spoken to since it was read.
func (e *Engine) forget(ctx context.Context, s policy.Session, folders []string) error {
	err := e.Store.Update(ctx, func(tx store.Tx) error {
		if now, err := tx.Session(ctx, s.ID); err != nil {
			return err
		} else if now.Seq != s.Seq {
			return policy.ErrStale
		}
		return tx.Forget(ctx, s.ID)
	})
	for _, folder := range folders {
		if err == nil {
			err = safefs.RemoveAll(folder)
		}
	}
	return err
}

func (c *collector) failures(ctx context.Context, before time.Time) error {
	failures, err := c.Store.Failures(ctx)
	for _, f := range failures {
		if f.Unread || f.Latest >= before.UnixMicro() {
			continue
		}
		if !c.DryRun {
			if err := c.Store.Update(ctx, func(tx store.Tx) error { return tx.ForgetFailure(ctx, f.ID) }); err != nil {
				return err
			}
		}
		c.count(Garbage{Kind: "failure", Name: f.ID})
	}
	return err
}

// scratchTrees takes each tree's lock as a check would, so that none goes while it is in use.
func (c *collector) scratchTrees(before time.Time) {
	for _, path := range c.glob("scratch/*/*/*.lock") {
		lock := flock.New(path)
		locked, err := lock.TryLock()
		if locked {
			c.remove("scratch", before, strings.TrimSuffix(path, ".lock"))
		}
		c.fail(errors.Join(err, lock.Close()))
	}
}

// glob matches under the home, whose own name may look like a pattern.
func (c *collector) glob(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(c.Config.Home), pattern) // Fails only for a bad pattern.
		for _, name := range names {
			paths = append(paths, c.path(name))
		}
	}
	return paths
}

// files leaves locks alone: a process may hold one, however old its file.
func (c *collector) files(kind string, before time.Time, paths []string) {
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, ".lock") }) {
		c.remove(kind, before, path)
	}
}

// remove removes paths that belong together, unless anything in them was written since the given time.
func (c *collector) remove(kind string, before time.Time, paths ...string) {
	size, written := measure(paths...)
	if written.IsZero() || written.After(before) {
		return
	}
	for _, path := range paths {
		if c.DryRun {
			break
		} else if err := safefs.RemoveAll(path); err != nil {
			c.fail(err)
			return
		}
	}
	c.count(Garbage{Kind: kind, Name: paths[0], Bytes: size})
}

func measure(paths ...string) (size int64, written time.Time) {
	for _, path := range paths {
		_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error { // What cannot be read adds nothing.
			if err == nil && info.ModTime().After(written) {
				written = info.ModTime()
			}
			if err == nil && !info.IsDir() {
				size += info.Size()
			}
			return nil
		})
	}
	return size, written
}
