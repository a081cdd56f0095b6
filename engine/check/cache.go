package check

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"keel/engine/check/deps"
	"keel/policy"
	"keel/turn/process"
)

// maxAge bounds what the key cannot see, such as a database that tests use.
const maxAge = 24 * time.Hour

// cacheFile names a result by all that keel knows it to depend on.
func (s *site) cacheFile(ctx context.Context, check policy.Check) (string, error) {
	if s.fingerprint == "" {
		installed, err := s.tree.Fingerprint(ctx)
		if err != nil {
			return "", err
		}
		self, _ := os.Executable()
		programs := []string{self}
		for _, name := range []string{"go", "node", "java", "mvn", "gradle", "cargo", "make"} {
			if program, err := process.LookPath(name, s.Repo.Env); err == nil {
				programs = append(programs, program)
			}
		}
		env := slices.DeleteFunc(slices.Sorted(slices.Values(s.Repo.Env)), func(entry string) bool {
			key, _, _ := strings.Cut(entry, "=")
			return slices.Contains([]string{"_", "PWD", "OLDPWD", "SHLVL"}, key)
		})
		s.fingerprint = fmt.Sprintf("%q", slices.Concat(env, []string{s.Repo.Root, s.commit.Tree, installed, deps.Stats(programs...)}))
	}
	return filepath.Join(s.Dir, "results", fmt.Sprintf("%x.json", sha256.Sum256([]byte(s.fingerprint+check.Command)))), nil
}

// remember keeps a result that a second run should repeat. A cache that cannot be written only costs time.
func (s *site) remember(ctx context.Context, o outcome) {
	name, err := s.cacheFile(ctx, o.Check)
	if err != nil {
		return
	}
	// A failure that names no test is as likely the network's as the code's.
	if o.Result != policy.Passed && o.Result != policy.NoTests && (o.Result != policy.Failed || len(o.Report.Failures) == 0) {
		os.Remove(name)
		return
	}
	if data, err := json.Marshal(o); err == nil && os.MkdirAll(filepath.Dir(name), 0o700) == nil {
		_ = renameio.WriteFile(name, data, 0o600)
	}
}

// recall returns the result of an earlier run of the check on this tree, or else runs it.
func (s *site) recall(ctx context.Context, check policy.Check) (outcome, error) {
	if name, err := s.cacheFile(ctx, check); err == nil {
		var o outcome
		if data, err := os.ReadFile(name); err == nil && json.Unmarshal(data, &o) == nil && time.Since(o.Started) < maxAge {
			o.Check, o.cached = check, true
			return o, nil
		}
	}
	return s.run(ctx, check)
}

// sweep removes the results and logs that have grown old.
func (r *Runner) sweep() {
	for _, dir := range []string{filepath.Join(r.Dir, "results"), filepath.Join(r.Dir, "logs")} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 2*maxAge {
				os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
	}
}
