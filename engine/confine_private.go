package engine

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"

	"keel/config/safefs"
	"keel/policy"
	"keel/store"
	"keel/turn/process"
)

// offLimits refuses a path that a caller must not have keel read or write for it, outside any sandbox.
func (e *Engine) offLimits(path string) error {
	path = safefs.Resolved(path)
	holds := func(dir string) bool { return filepath.IsAbs(dir) && safefs.Within(safefs.Resolved(dir), path) }
	private := slices.Concat(e.storeLogins(), e.view.Hidden(), []string{e.Config.Home, e.Config.File, "/proc"})
	if e.funder != nil { // keelai is a turn.
		private = append(private, e.confinementSettings().Hidden...)
	}
	work := []string{e.path("sessions"), e.path("worktrees"), e.path("cache")}
	if i := slices.IndexFunc(private, holds); i >= 0 && !slices.ContainsFunc(work, holds) {
		return fmt.Errorf("keel keeps %s from agents: name a file elsewhere", private[i])
	}
	return nil
}

func absolute(path string) error {
	if !filepath.IsAbs(path) {
		return fmt.Errorf("path %q is relative: give the whole path, from /", path)
	}
	return nil
}

// storeLogins lists the files that would let their reader into a PostgreSQL store.
func (e *Engine) storeLogins() []string {
	if e.Config.DatabaseURL == "" {
		return nil
	}
	var options url.Values
	if address, err := url.Parse(e.Config.DatabaseURL); err == nil {
		options = address.Query()
	}
	environ := e.environ()
	file := func(option, variable, inHome string) string {
		return safefs.Resolved(cmp.Or(options.Get(option), process.Getenv(environ, variable), filepath.Join(process.Getenv(environ, "HOME"), inHome)))
	}
	return []string{file("passfile", "PGPASSFILE", ".pgpass"), file("servicefile", "PGSERVICEFILE", ".pg_service.conf"), file("sslkey", "PGSSLKEY", ".postgresql/postgresql.key")}
}

// foreignBases lists the folders of other projects' knowledge bases, but for those that overlap something that work may need.
func (e *Engine) foreignBases(ctx context.Context, s policy.Session) (folders []string, err error) {
	projects, err := store.Items[policy.Project](ctx, e.whole.Store.Reader)
	var declared []string
	needed := append(filepath.SplitList(process.Getenv(s.Env, "PATH")), s.Project.Path)
	for _, p := range projects {
		declared, needed = append(declared, p.Guidance...), append(needed, p.Path)
	}
	if err != nil || s.Confinement.Off || len(declared) == 0 {
		return nil, err
	}
	all, err := store.Items[policy.Guidance](ctx, e.whole.Store.Reader, declared...)
	for _, g := range all {
		if slices.Contains(s.Project.Guidance, g.Name) {
			needed = append(needed, g.Source)
		} else if filepath.IsAbs(g.Source) {
			folders = append(folders, safefs.Resolved(g.Source))
		}
	}
	needed = append(needed, e.confinementOf(s).Write...)
	return slices.DeleteFunc(folders, func(folder string) bool {
		return slices.ContainsFunc(needed, func(path string) bool { return filepath.IsAbs(path) && overlap(folder, safefs.Resolved(path)) })
	}), err
}

func overlap(a, b string) bool { return safefs.Within(a, b) || safefs.Within(b, a) }
