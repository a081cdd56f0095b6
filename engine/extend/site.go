package extend

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/config/safefs"
	"keel/policy"
	"keel/turn/process"
)

// Site is where extensions run: in a turn, or nowhere in particular for a probe.
type Site struct {
	Vault *Vault
	// Home holds the extensions' own folders. It lies in keel's home, so no turn can read it.
	Home string
	// Worktree is the turn's folder, and Checkout the user's. Either may be empty.
	Worktree, Checkout string
	// Env is the session's environment, and Confine the turn's confinement.
	Env     []string
	Confine *process.Confinement
	Tag     string
}

// A launch is all that one process of an extension is started with, but for its program.
type launch struct {
	process.Spec
	// private is a folder that it can read and a turn cannot.
	private string
}

func (l launch) close() { _ = os.RemoveAll(l.private) } // What stays is a cache to gc.

// prepare fails closed where a secret is not to be had.
//
// An extension with no secret can do no more than the turn itself, and works in the worktree.
// One with a secret must run nothing that a turn could have written: it gets an empty working
// folder and caches of its own, and cannot read those of turns.
func (s Site) prepare(ctx context.Context, x policy.Extension) (l launch, err error) {
	values, err := s.Vault.Values(ctx, x)
	if err != nil {
		return l, err
	}
	if err := os.MkdirAll(s.Home, 0o700); err != nil {
		return l, err
	}
	if l.private, err = os.MkdirTemp(s.Home, "run-"); err != nil {
		return l, err
	}
	empty := filepath.Join(l.private, "work")
	l.Dir = cmp.Or(s.Worktree, empty)
	if err = os.Mkdir(empty, 0o700); err == nil && len(values) > 0 {
		l.Dir = empty
		s, err = s.Shielded(x.Receiver())
	}
	if err != nil {
		l.close()
		return l, err
	}
	l.Confine, l.Tag, l.Timeout = s.Confine.Reading(l.private).Writing(empty).Keyed(""), s.Tag, x.Timeout()
	l.Env = slices.Concat(s.Env, []string{
		"PATH=" + s.safePath(), "PYTHONSAFEPATH=1", "KEEL_WORKTREE=" + s.Worktree,
		// Hooks written for claude find their scripts by this. The worktree's copies are the turn's to edit.
		"CLAUDE_PROJECT_DIR=" + s.Checkout,
	})
	for _, name := range slices.Sorted(maps.Keys(x.Env)) {
		l.Env = append(l.Env, name+"="+policy.Fill(x.Env[name], func(secret string) string { return values[secret] }))
	}
	for _, name := range x.Secrets {
		l.Env = append(l.Env, name+"="+values[name])
	}
	return l, nil
}

// Shielded returns the site for a receiver of secrets. That has caches of its own, and can
// neither read nor run what a turn can write, but for the worktree.
func (s Site) Shielded(to policy.Receiver) (Site, error) {
	cache := filepath.Join(s.Home, filepath.Base(to.Name)+"-"+to.Digest)
	s.Env = slices.Concat(s.Env, cachesIn(cache), []string{"PATH=" + s.safePath()})
	if s.Confine != nil {
		c := *s.Confine
		c.Write, c.Locks, c.Hide = []string{cache}, nil, slices.Clone(c.Hide)
		for _, path := range s.Confine.Write {
			if path == s.Worktree {
				c.Write = append(c.Write, path)
			} else {
				c.Hide = append(c.Hide, path)
			}
		}
		s.Confine = &c
	}
	return s, os.MkdirAll(cache, 0o700)
}

// safePath is the session's PATH without the folders that depend on where a program runs, or that a turn can write to.
func (s Site) safePath() string {
	writable := []string{s.Worktree}
	if s.Confine != nil {
		writable = append(writable, s.Confine.Write...)
	}
	return strings.Join(slices.DeleteFunc(filepath.SplitList(process.Getenv(s.Env, "PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || slices.ContainsFunc(writable, func(path string) bool { return safefs.Within(path, filepath.Clean(dir)) })
	}), ":")
}

// cachesIn points the tools that fetch and keep code at dir.
func cachesIn(dir string) (env []string) {
	for variable := range strings.FieldsSeq(`XDG_CACHE_HOME YARN_CACHE_FOLDER COREPACK_HOME BUN_INSTALL_CACHE_DIR DENO_DIR npm_config_store_dir
		UV_CACHE_DIR UV_TOOL_DIR PIP_CACHE_DIR POETRY_CACHE_DIR GOCACHE GOMODCACHE GOPATH CARGO_HOME GRADLE_USER_HOME npm_config_cache NPM_CONFIG_CACHE`) {
		env = append(env, variable+"="+filepath.Join(dir, strings.ToLower(variable)))
	}
	return append(env, "GOTMPDIR=")
}
