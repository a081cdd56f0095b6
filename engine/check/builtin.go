package check

import (
	"context"
	"slices"
	"time"

	"keel/engine/check/weaken"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn/process"
)

// Builtin runs the checks that keel carries out itself, with no shell.
type Builtin interface {
	Takes(command string) bool
	// Run completes the evidence. Its error is ctx's.
	Run(context.Context, Place, *policy.Evidence) error
	// Weakened lists how a change makes that check easier to pass.
	Weakened(command string, change weaken.Change) []string
}

// Place is the clean tree of a commit, for a [Builtin] to read.
type Place struct {
	Repo        *workspace.Repo
	Dir, LogDir string
	Names       []string
	Confine     *process.Confinement
	Timeout     time.Duration
}

func (r *Runner) builtin(check policy.Check) bool {
	return r.Builtin != nil && r.Builtin.Takes(check.Command)
}

func (s *site) runBuiltin(ctx context.Context, o *outcome) error {
	at := Place{Repo: s.Repo, Dir: s.tree.Path, LogDir: s.logDir, Names: slices.Clone(s.files.Names()), Confine: s.Confine, Timeout: s.timeLeft()}
	if err := s.Builtin.Run(ctx, at, &o.Evidence); err != nil || o.Output == "" {
		return err
	}
	log, err := createLog(s.logDir, o.Check.Name, s.commit.Tree)
	if err == nil {
		_, _ = log.Write([]byte(o.Output)) // A full disk costs the log, not the result.
		log.close("")
		o.Log = log.path
	}
	return err
}
