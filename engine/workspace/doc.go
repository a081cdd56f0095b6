// Package workspace is keel's use of git: worktrees, checkpoints, throw-away
// trees for checks, and delivery.
//
// The user's checkout, index and branches change only in [Repo.FastForward] and [Repo.Switch].
// Any number of processes may work on one repository, and any of them may be
// killed: [Repo.Checkout] and [Repo.Scratch] repair what was left half made.
//
// When to commit, deliver or clean up is for package engine.
package workspace
