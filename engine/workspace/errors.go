package workspace

import (
	"errors"
	"fmt"
	"strings"

	"keel/policy"
)

// The errors that callers tell apart with [errors.Is]. Each comes wrapped with its subject and the next step.
var (
	ErrNotRepository = errors.New("not in a git checkout")
	ErrNoCommit      = errors.New("the repository has no commit yet")
	ErrUnknownRef    = errors.New("no such commit")
	ErrNoRemote      = errors.New("no such remote")
	ErrNoWorktree    = errors.New("no worktree of keel's")
	ErrDoesNotApply  = errors.New("the diff does not apply")
	// ErrMoved means that a branch is no longer where the caller expected it.
	ErrMoved = errors.New("the branch has moved on")
)

// Unsaved is the work that exists only in a worktree.
type Unsaved struct {
	// Files have edits that no commit holds.
	Files []string `json:"files,omitempty"`
	// Commits are on no branch. Each is an id and a subject.
	Commits []string `json:"commits,omitempty"`
}

// Empty reports whether removing the worktree would lose nothing.
func (u Unsaved) Empty() bool { return len(u.Files)+len(u.Commits) == 0 }

// UnsavedError is the refusal to remove a worktree.
type UnsavedError struct {
	Path string
	Unsaved
}

func (e *UnsavedError) Error() string {
	var lost []string
	if len(e.Files) > 0 {
		lost = append(lost, "edits to "+firstFew(e.Files))
	}
	if len(e.Commits) > 0 {
		lost = append(lost, "the commits "+firstFew(e.Commits))
	}
	return fmt.Sprintf("kept the worktree %s, since removing it would lose %s: put that work on a branch, or ask to discard it",
		e.Path, strings.Join(lost, " and "))
}

// OverwriteError is the refusal to move a branch over the user's own files.
type OverwriteError struct {
	Checkout string
	Files    []string
}

func (e *OverwriteError) Error() string {
	return fmt.Sprintf("the change would overwrite uncommitted work in %s (%s): stash or move those files, then deliver again",
		e.Checkout, firstFew(e.Files))
}

// GitError is a git command that ran and failed.
type GitError struct {
	Command  string
	ExitCode int
	Stderr   string
}

func (e *GitError) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("git %s: exit status %d", e.Command, e.ExitCode)
	}
	return fmt.Sprintf("git %s: %s", e.Command, e.Stderr)
}

// exitedWith reports whether err is git's answer with that exit code.
func exitedWith(err error, code int) bool {
	failure, ok := errors.AsType[*GitError](err)
	return ok && failure.ExitCode == code
}

// gitSaid reports whether git failed with a message that holds any of the phrases.
func gitSaid(err error, phrases ...string) bool {
	if failure, ok := errors.AsType[*GitError](err); ok {
		for _, phrase := range phrases {
			if strings.Contains(failure.Stderr, phrase) {
				return true
			}
		}
	}
	return false
}

func firstFew(items []string) string {
	return policy.List(items, 10)
}
