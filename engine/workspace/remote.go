package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// RemoteURL returns a remote's URL as configured, before any insteadOf rewriting, or [ErrNoRemote]. It may hold a password.
func (r *Repo) RemoteURL(ctx context.Context, remote string) (string, error) {
	urls, err := r.git().records(ctx, "config", "-z", "--get-all", "remote."+remote+".url")
	if err != nil && !exitedWith(err, 1) {
		return "", err
	}
	if len(urls) == 0 {
		return "", fmt.Errorf("%w: %q in %s: add it with `git remote add`, or name another", ErrNoRemote, remote, r.Root)
	}
	return urls[0], nil
}

// Push sets branch on a configured remote to commit. It returns [ErrMoved] where that would drop commits there.
//
// The user's pre-push hook runs, since that is what scans for secrets and uploads LFS files.
func (r *Repo) Push(ctx context.Context, remote, branch, commit string) error {
	if _, err := r.RemoteURL(ctx, remote); err != nil {
		return err
	}
	// Resolved, it can hold neither the + that forces nor the emptiness that deletes.
	resolved, err := r.Resolve(ctx, commit)
	if err != nil {
		return err
	}
	err = r.unprompted(ctx, r.git().withHooks()).push(ctx, remote, resolved.ID+":"+branchPrefix+branch)
	switch {
	case gitSaid(err, "(non-fast-forward)", "(fetch first)"):
		return fmt.Errorf("%w: %s on %s has commits that the change lacks: merge them into the local branch, then deliver again", ErrMoved, branch, remote)
	case err != nil:
		return fmt.Errorf("%w\ncheck that `git push %s %s` works in %s without asking anything, then deliver again", err, remote, branch, r.Root)
	}
	return nil
}

func (g git) push(ctx context.Context, remote string, specs ...string) error {
	return g.run(ctx, append([]string{"push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", "--", remote}, specs...)...)
}

// choosesSSH reports whether the user has an ssh command of their own.
func (r *Repo) choosesSSH(ctx context.Context) bool {
	return slices.ContainsFunc(r.Env, func(v string) bool {
		return strings.HasPrefix(v, "GIT_SSH=") || strings.HasPrefix(v, "GIT_SSH_COMMAND=")
	}) || r.git().run(ctx, "config", "core.sshCommand") == nil
}

// unprompted has git fail where it would ask for a password.
func (r *Repo) unprompted(ctx context.Context, g git) git {
	g = g.with("GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
	if !r.choosesSSH(ctx) {
		g = g.with("GIT_SSH_COMMAND=ssh -o BatchMode=yes")
	}
	return g
}

// Mirror makes dir hold the files at the tip of a remote's branch, or of its default one. It runs no hook or filter.
func Mirror(ctx context.Context, url, branch, dir string, env []string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	r := &Repo{Root: dir, GitDir: filepath.Join(dir, ".git"), Env: env}
	if err := r.git().run(ctx, "init", "--quiet", "--template="); err != nil {
		return err
	}
	g := r.unprompted(ctx, r.gitIn(dir, r.GitDir))
	if err := g.run(ctx, "fetch", "--quiet", "--depth=1", "--no-tags", "--", url, cmp.Or(branch, "HEAD")); err != nil {
		return err
	}
	return g.with("GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1").run(ctx, "checkout", "--quiet", "--force", "--detach", "FETCH_HEAD")
}
