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

	"keel/config/safefs"
	"keel/engine/check/deps"
	"keel/policy"
	"keel/turn/process"
)

// maxAge bounds what the key cannot see, such as a database that tests use.
const maxAge = 24 * time.Hour

// cacheEntry is the file of one result. A cache that cannot be used only costs time.
type cacheEntry string

// cacheEntry names a result by all that keel knows it to depend on.
func (s *site) cacheEntry(ctx context.Context, command string, attempt int) cacheEntry {
	if s.fingerprint == "" {
		installed, err := s.tree.Fingerprint(ctx)
		if err != nil {
			return ""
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
		s.fingerprint = fmt.Sprintf("%q", slices.Concat(env, []string{s.Repo.Root, s.commit.Tree, installed, s.Confine.String(), deps.Stats(programs...)}))
	}
	key := sha256.Sum256(fmt.Appendln(nil, s.fingerprint, attempt, command))
	return cacheEntry(filepath.Join(s.Dir, "results", fmt.Sprintf("%x.json", key)))
}

// write keeps a result that a second run should repeat.
func (e cacheEntry) write(o outcome) {
	// A failure that names no test is as likely the network's as the code's.
	if o.Result != policy.Passed && o.Result != policy.NoTests && (o.Result != policy.Failed || len(o.Report.Failures) == 0) {
		os.Remove(string(e))
	} else if data, err := json.Marshal(o); err == nil && e != "" {
		_ = safefs.Replace(string(e), data)
	}
}

func (e cacheEntry) read() outcome {
	o := outcome{cached: true}
	if data, err := os.ReadFile(string(e)); err != nil || json.Unmarshal(data, &o) != nil || time.Since(o.Started) > maxAge {
		return outcome{}
	}
	return o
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
