// Package gittest makes real git repositories for tests, out of reach of the machine's own git configuration.
package gittest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keel/turn/process"
)

// Env is an environment in which git has no identity and reads no file of the machine's.
func Env() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1"}
}

// Sh runs a shell script in dir, with a git identity, and returns its trimmed output. The first command that fails ends the test.
func Sh(t testing.TB, dir, script string) string {
	t.Helper()
	spec := process.Shell("set -e\n" + script)
	spec.Dir, spec.Timeout = dir, time.Minute
	spec.Env = append(Env(), "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com", "GIT_EDITOR=true")
	out, err := process.Output(t.Context(), spec)
	if err != nil {
		t.Fatalf("%s\n%s%v", script, out, err)
	}
	return strings.TrimSpace(string(out))
}

// Dir returns a temporary folder by the path that git reports for it.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// New returns the folder of a repository whose branch main has one commit, of the files that script writes.
func New(t testing.TB, script string, initOptions ...string) string {
	t.Helper()
	dir := Dir(t)
	Sh(t, dir, "git init -q -b main "+strings.Join(initOptions, " ")+"\n"+script+"\ngit add -A; git commit -q --allow-empty -m base")
	return dir
}
