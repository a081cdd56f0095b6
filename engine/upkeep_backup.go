package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"keel/config/progress"
	"keel/config/safefs"
	"keel/engine/extend"
	"keel/policy"
	"keel/store"
)

// backedUp lists what a backup holds of keel's home. The rest is caches, worktrees, settings and keys.
func backedUp() []string { return []string{"sessions", "secrets/public"} }

// Backup is a backup that was made or restored.
type Backup struct {
	Path  string `json:"path"`
	Store string `json:"store"`
	store.Restored
	// Interrupted lists the sessions that were running at the time, and now wait for a decision.
	Interrupted []string `json:"interrupted,omitempty"`
	Notices     []string `json:"notices,omitempty"`
}

// Backup writes the store and the sessions' files to a new file at path, or in it if it is a folder.
func (e *Engine) Backup(ctx context.Context, path string) (b Backup, err error) {
	defer progress.Begin(ctx, "Backing up").End()
	if !e.HasStore() {
		return b, fmt.Errorf("%s has no store to back up: set KEEL_HOME to the home that you mean, or KEEL_DATABASE_URL", e.Config.Home)
	}
	if err := e.ReadyOutside(ctx); err != nil {
		return b, err
	}
	if path == "" {
		path = e.path("backups")
		if err := os.MkdirAll(path, 0o700); err != nil {
			return b, err
		}
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, time.Now().UTC().Format("keel-20060102-150405.000.zip"))
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return b, errors.Join(err, fmt.Errorf("%s exists, and a backup overwrites nothing: name a new file, or a folder", path))
	}
	if b.Path, err = filepath.Abs(path); err != nil {
		return b, err
	}
	if _, err := os.Stat(filepath.Dir(b.Path)); err != nil {
		return b, fmt.Errorf("%w: make or mount that folder, and back up again", err)
	}
	b.Store = e.Store.Name
	if b.Manifest, err = e.Store.Backup(ctx, b.Path, backedUp()); err != nil {
		return b, fmt.Errorf("back up to %s: %w", b.Path, err)
	}
	if b.Rows("secrets") > 0 && extend.Used(e.Config) {
		b.Notices = append(b.Notices, "Secrets are in it encrypted, and their key is not: keep a copy of "+e.path("secrets", "key")+
			", or of the entry \"keel\" in the system keyring, apart from the backup.")
	}
	return b, nil
}

// Restore gives the store and the sessions' files the contents of a backup. It starts no turn:
// what was running then may have finished since, or be running still in another home.
func (e *Engine) Restore(ctx context.Context, path string, replace bool) (b Backup, err error) {
	defer progress.Begin(ctx, "Restoring "+path).End()
	if err := e.ReadyOutside(ctx); err != nil {
		return b, err
	}
	b.Path, b.Store = path, e.Store.Name
	valid, err := e.Store.Tokens(ctx, "")
	if err != nil {
		return b, err
	}
	var revoked []string
	b.Restored, err = e.Store.Restore(ctx, store.Restoration{Path: path, Folders: backedUp(), Replace: replace, Settle: func(tx store.Tx) error {
		live, err := tx.Headings(ctx, store.Filter{States: []policy.State{policy.Running, policy.Waiting}})
		for _, h := range live {
			c := &change{Tx: tx}
			if !h.Busy {
				continue
			} else if err := e.strand(ctx, c, h.ID); err != nil {
				return fmt.Errorf("restore session %s: %w", h.ID, err)
			} else if c.session.State() == policy.Waiting {
				b.Interrupted = append(b.Interrupted, h.ID)
			}
		}
		if err == nil && replace {
			revoked, err = revokeAllBut(ctx, tx, valid)
		}
		return errors.Join(err, skipMissed(ctx, tx))
	}})
	if errors.Is(err, store.ErrNotEmpty) {
		return b, fmt.Errorf("%w. Restore into a new home or database, or pass --replace, which backs this one up first", err)
	} else if err != nil {
		return b, err
	}
	if len(revoked) > 0 {
		b.Notices = append(b.Notices, "These tokens stay revoked, since the replaced store did not have them: "+policy.List(revoked, 20)+".")
	} else if !replace && b.Rows("tokens") > 0 {
		b.Notices = append(b.Notices, "This store cannot know which tokens were revoked after the backup: see `keel token list`.")
	}
	if b.Rows("schedules") > 0 {
		b.Notices = append(b.Notices, "Its schedules go on from their next time: stop any server that still runs them on another store.")
	}
	former := filepath.Join(b.Home, "worktrees")
	if left, _ := os.ReadDir(former); len(left) > 0 && safefs.Resolved(b.Home) != safefs.Resolved(e.Config.Home) {
		b.Notices = append(b.Notices, "The worktrees in "+former+" still hold their sessions' branches. Before such a session goes on here, "+
			"stop the keel of that home, save any edits there, delete the worktree, and run `git worktree prune` in its repository.")
	}
	if err := e.Vault.Conceal(ctx); err != nil {
		b.Notices = append(b.Notices, "A backup holds no key: bring the former home's secrets/key, or set KEEL_SECRETS_KEY, or set the secrets again. "+err.Error())
	}
	return b, nil
}

// strand ends the runs of a session whose jobs are gone, so that a decision resumes them.
func (e *Engine) strand(ctx context.Context, c *change, id string) error {
	if err := c.load(ctx, id); err != nil {
		return err
	}
	c.session.Queue = e.ownQueue(c.session)
	// The end of one run may start another node's, which must not run either.
	for {
		var run *policy.Run
		for _, node := range c.session.Nodes {
			if node.Run != nil {
				run = node.Run
			}
		}
		if run == nil {
			break
		}
		lost := policy.Event{Kind: policy.Lost, Run: run.Number, Stranded: true, Text: "This session was running when the backup that it was restored from was made."}
		if err := c.step(ctx, lost); err != nil {
			return err
		}
	}
	if c.session.Tidying {
		return c.step(ctx, policy.Event{Kind: policy.Lost, Run: tidying})
	}
	return nil
}
