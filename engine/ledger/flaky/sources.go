package flaky

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"keel/engine/check/report"
	"keel/policy"
)

// The sources of a run.
const (
	CI  = "ci"
	Own = "keel"
)

// Saw keeps one of keel's own runs. Only the same command counts as a repeat, since a test may need others to run first.
func (r Runs) Saw(ctx context.Context, commit policy.Commit, command string, tests map[string]policy.Tally) {
	run := Run{ID: rand.Text(), Subject: fmt.Sprintf("%s %x", commit.Tree, sha256.Sum256([]byte(command))), Commit: commit.ID, Source: Own, At: time.Now(), Tests: map[string]policy.Tally{}}
	for test, t := range tests {
		// Within one of keel's runs, a name with both outcomes is two tests.
		if t.Failed > 0 {
			t = policy.Tally{Failed: 1}
		}
		run.Tests[test] = t
	}
	if _, err := r.Add(ctx, run); err != nil && ctx.Err() == nil {
		slog.Warn("keep a test run", "error", err)
	}
}

// Reports names the JUnit XML of one CI run.
type Reports struct {
	Paths     []string `json:"reports,omitempty" jsonschema_description:"JUnit XML files or folders."`
	Commit    string   `json:"sha,omitempty" jsonschema_description:"Their commit. Default HEAD."`
	RunID     string   `json:"run_id,omitempty"`
	Timestamp string   `json:"timestamp,omitempty"`
}

// Ingested is what some reports held.
type Ingested struct {
	Commit  string       `json:"commit"`
	Reports int          `json:"reports"`
	New     int          `json:"new"`
	Tests   policy.Tally `json:"tests"`
}

// Ingest keeps the reports, or none if one cannot be read. In a folder, it passes over XML that is no test report.
func (r Runs) Ingest(ctx context.Context, from Reports) (done Ingested, err error) {
	// CI's commit need not have been fetched.
	if done.Commit = strings.ToLower(from.Commit); !regexp.MustCompile(`^[0-9a-f]{40,64}$`).MatchString(done.Commit) {
		commit, err := r.Repo.Resolve(ctx, cmp.Or(from.Commit, "HEAD"))
		if done.Commit = commit.ID; err != nil {
			return done, err
		}
	}
	at := time.Now()
	if from.Timestamp != "" {
		if at, err = time.Parse(time.RFC3339, from.Timestamp); err != nil {
			return done, fmt.Errorf("%.60q is no timestamp: write it as 2026-01-31T09:30:00Z", from.Timestamp)
		}
	}
	var runs []Run
	for _, start := range from.Paths {
		if !filepath.IsAbs(start) {
			start = filepath.Join(r.Repo.Root, start)
		}
		err := filepath.WalkDir(start, func(name string, entry fs.DirEntry, err error) error {
			switch named := name == start; {
			case err != nil:
				return err
			case entry.IsDir() && !named && (entry.Name() == "node_modules" || entry.Name()[0] == '.'):
				return fs.SkipDir
			case entry.IsDir() || !named && !strings.EqualFold(filepath.Ext(name), ".xml"):
				return nil
			}
			found, sum, err := readReport(name)
			if errors.Is(err, report.ErrNotJUnit) && name != start {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			runs = append(runs, Run{fmt.Sprintf("%s %s %x", done.Commit, from.RunID, sum), done.Commit, done.Commit, CI, at, found.Tests})
			done.Tests = done.Tests.Plus(*found.Tally)
			return nil
		})
		if err != nil {
			return done, fmt.Errorf("no report was kept: %w", err)
		}
	}
	if done.Reports = len(runs); len(runs) == 0 {
		return done, fmt.Errorf("there is no JUnit XML in %s: name the test runner's reports", policy.List(from.Paths, 5))
	}
	done.New, err = r.Add(ctx, runs...)
	return done, err
}

func readReport(name string) (report.Report, []byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return report.Report{}, nil, err
	}
	defer f.Close()
	sum := sha256.New()
	found, err := report.JUnit(io.TeeReader(f, sum))
	return found, sum.Sum(nil), err
}
