package workspace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
)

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

// unprompted has git fail where it would ask for a password.
func (r *Repo) unprompted(ctx context.Context, g git) git {
	g = g.with("GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
	if !r.choosesSSH(ctx) {
		g = g.with("GIT_SSH_COMMAND=ssh -o BatchMode=yes")
	}
	return g
}
