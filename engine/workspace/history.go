package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"keel/policy"
)

// BranchTip returns the commit of a local branch, or [ErrUnknownRef]. No tag of the same name can stand in for it.
func (r *Repo) BranchTip(ctx context.Context, branch string) (policy.Commit, error) {
	return r.Resolve(ctx, branchPrefix+branch)
}

// Tip is the commit of a full ref. One that keel has just written is a loose file, and needs no process.
func (r *Repo) Tip(ctx context.Context, ref string) (string, error) {
	if id := r.looseTip(ref); isID(id) {
		return id, nil
	}
	commit, err := r.Resolve(ctx, ref)
	return commit.ID, err
}

func (r *Repo) looseTip(ref string) string {
	text, _ := os.ReadFile(filepath.Join(r.CommonDir, ref))
	return strings.TrimSpace(string(text))
}

// Contains reports whether commit is in the history of head.
func (r *Repo) Contains(ctx context.Context, head, commit string) bool {
	return r.git().run(ctx, "merge-base", "--is-ancestor", commit, head) == nil
}

// Incoming lists the commits that from has and commit lacks, newest first, each as an id and a subject.
func (r *Repo) Incoming(ctx context.Context, commit, from string) ([]string, error) {
	return r.git().log(ctx, "--end-of-options", commit+".."+from)
}

// Fork returns the last commit that HEAD has in common with ref. A branch's change starts
// there, so that what ref has gained since is no part of it.
func (r *Repo) Fork(ctx context.Context, ref string) (policy.Commit, error) {
	target, err := r.Resolve(ctx, ref)
	if err != nil {
		return policy.Commit{}, err
	}
	fork, err := r.git().line(ctx, "merge-base", target.ID, "HEAD")
	if exitedWith(err, 1) {
		err = fmt.Errorf("%s and HEAD have no commit in common here; in a shallow clone, run `git fetch --unshallow`", ref)
	}
	if err != nil {
		return policy.Commit{}, err
	}
	return r.Resolve(ctx, fork)
}

// log lists commits, each as an id and a subject.
func (g git) log(ctx context.Context, revisions ...string) ([]string, error) {
	args := append([]string{"log", "-z", "--no-show-signature", "--format=%h %s"}, revisions...)
	return g.records(ctx, append(args, "--")...)
}
