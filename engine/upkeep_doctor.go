package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"keel/engine/app/browser"
	"keel/engine/check/suite"
	"keel/engine/code"
	"keel/engine/ledger"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn/process"
)

// Health is how one thing that keel needs is doing.
type Health string

// Red is what stops keel or makes it wrong, and Yellow what only limits it.
const (
	Green  Health = "green"
	Yellow Health = "yellow"
	Red    Health = "red"
	// Absent is something that is not there, and need not be.
	Absent Health = "absent"
)

// Finding is one line of the doctor's report.
type Finding struct {
	Name   string `json:"name"`
	Health Health `json:"health"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// graphTime bounds the timed build of the import graph.
const graphTime = time.Minute

// Examine looks at everything that keel needs. It starts no turn and reaches no model.
func (e *Engine) Examine(ctx context.Context) []Finding {
	parts := []func(context.Context) []Finding{e.examineGit, e.examineStore, e.examineAgents, e.examineConfinement, e.examineBinary}
	found := make([][]Finding, len(parts))
	var group sync.WaitGroup
	for i, examine := range parts {
		group.Go(func() { found[i] = examine(ctx) })
	}
	group.Wait()
	return append(slices.Concat(found...), e.examineProject(ctx)...) // Alone, since it is timed.
}

func (e *Engine) examineGit(ctx context.Context) []Finding {
	out, err := process.Output(ctx, process.Spec{Path: "git", Args: []string{"version"}, Dir: "/", Env: e.env(), Timeout: 10 * time.Second})
	finding := Finding{Name: "git", Health: Green, Detail: strings.TrimSpace(string(out))}
	var major, minor int
	if err != nil {
		finding.Detail = err.Error()
	}
	if _, _ = fmt.Sscanf(finding.Detail, "git version %d.%d", &major, &minor); major*1000+minor < 2038 {
		finding.Health, finding.Fix = Red, "install git 2.38 or later"
	}
	return []Finding{finding}
}

// examineStore also looks at what the store knows of: secrets, failures and workers.
func (e *Engine) examineStore(ctx context.Context) []Finding {
	if !e.HasStore() {
		if err := writable(e.Config.Home); err != nil {
			return []Finding{{"store", Red, err.Error(), "set KEEL_HOME to a folder that you can write to"}}
		}
		return []Finding{{"store", Green, "none yet; it will be made in " + e.Config.Home, ""}, {"worker", Absent, "none runs", ""}}
	}
	if err := e.Ready(ctx); err != nil {
		return []Finding{{"store", Red, err.Error(), ""}}
	}
	if err := cmp.Or(e.Store.Check(ctx), writable(e.Config.Home)); err != nil {
		return []Finding{{"store", Red, e.Store.Name + ": " + err.Error(), "free some space and check the permissions; if it is damaged, run keel restore in a new home"}}
	}
	findings := []Finding{{"store", Green, fmt.Sprintf("%s, format %d", e.Store.Name, e.Store.Format()), ""}}
	if err := e.Vault.Conceal(ctx); err != nil {
		findings = append(findings, Finding{"secrets", Red, err.Error(), "bring the key back, or set them again with keel secret set"})
	}
	if unread, err := e.Store.UnreadFailures(ctx); unread > 0 && err == nil {
		findings = append(findings, Finding{"failures", Yellow, fmt.Sprint(unread, " unread"), "keel failures"})
	}
	return append(findings, e.examineWorkers(ctx)...)
}

// writable tries the folder or, if it is yet to be made, the nearest one above it.
func writable(dir string) error {
	file, err := os.CreateTemp(dir, ".keel-doctor-")
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return writable(filepath.Dir(dir))
	} else if err != nil {
		return err
	}
	_, err = file.Write([]byte{0})
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}

func (e *Engine) examineWorkers(ctx context.Context) (findings []Finding) {
	leases, err := e.Store.Leases(ctx)
	if err != nil {
		return []Finding{{"worker", Red, err.Error(), ""}}
	} else if len(leases) == 0 {
		return []Finding{{"worker", Absent, "none runs", ""}}
	}
	for _, lease := range leases {
		f := Finding{Name: "worker", Health: Yellow, Detail: fmt.Sprintf("process %d, keel %s", lease.PID, lease.Version)}
		switch {
		case lease.Expired():
			f.Detail, f.Fix = f.Detail+", is dead or stuck", "keel status, which takes up its jobs"
		case lease.Successor != "":
			f.Detail += ", has handed over and is finishing its turns"
		case lease.Before(e.build):
			f.Detail, f.Fix = f.Detail+", is older than this binary", "keel status, which has it hand over"
		default:
			f.Health = Green
		}
		findings = append(findings, f)
	}
	return findings
}

// examineBinary compares this binary with the source that it was built from, where that is still on this machine.
func (e *Engine) examineBinary(context.Context) []Finding {
	path, _ := installed()
	f := Finding{Name: "binary", Health: Green, Detail: "keel " + e.build.Version + " at " + path}
	source := "." // A build that trims its paths does not say where it was made.
	if _, file, _, _ := runtime.Caller(0); filepath.IsAbs(file) {
		source = filepath.Dir(filepath.Dir(file))
	}
	if module, _ := os.ReadFile(filepath.Join(source, "go.mod")); !strings.HasPrefix(string(module), "module keel\n") {
		return []Finding{f}
	}
	source, _ = filepath.Abs(source)
	_ = filepath.Walk(source, func(name string, info fs.FileInfo, err error) error { // What cannot be read is not newer.
		compiled := slices.Contains([]string{".go", ".mod", ".sql"}, filepath.Ext(name)) && !strings.HasSuffix(name, "_test.go")
		switch {
		case err != nil:
		case info.IsDir() && name != source && (strings.HasPrefix(info.Name(), ".") || info.Name() == "testdata"):
			return fs.SkipDir
		case compiled && info.ModTime().UnixMicro() > e.build.Built:
			f.Health, f.Detail, f.Fix = Yellow, f.Detail+" is older than its source "+name, "go install ./cmd/keel, in "+source
			return fs.SkipAll
		}
		return nil
	})
	return []Finding{f}
}

// examineProject looks at the repository of the working directory.
func (e *Engine) examineProject(ctx context.Context) []Finding {
	chromium := Finding{Name: "chromium", Health: Green}
	var err error
	if chromium.Detail, err = browser.Find(e.Config.Preview.Chromium, e.env()); err != nil {
		chromium.Health, chromium.Detail = Absent, "only previews need it: "+err.Error()
	}
	repo, err := workspace.Open(ctx, cmp.Or(e.named, "."), e.env())
	if err != nil {
		const why = "run keel doctor in a repository to have this checked"
		return []Finding{chromium, {"runners", Absent, why, ""}, {"graph", Absent, why, ""}}
	}
	return slices.Concat(e.examineRunners(ctx, repo), e.examineLedger(ctx, repo), []Finding{chromium, examineGraph(ctx, repo)})
}

func (e *Engine) examineLedger(ctx context.Context, repo *workspace.Repo) []Finding {
	records := ledger.Open(repo, e.path("memory"))
	defer records.Close()
	if bad, err := records.BadLines(ctx); err != nil {
		return []Finding{{"ledger", Yellow, err.Error(), ""}}
	} else if len(bad) > 0 {
		return []Finding{{"ledger", Yellow, fmt.Sprintf("%d lines are no records, the first %v", len(bad), bad[0]), "mend or remove them"}}
	}
	return nil
}

// examineRunners finds the program of each check that a session would run. It runs none.
func (e *Engine) examineRunners(ctx context.Context, repo *workspace.Repo) (findings []Finding) {
	project, _ := e.knownProject(ctx, repo.Root) // The store has a finding of its own.
	head, _, err := repo.Head(ctx)
	var checks []policy.Check
	if err == nil {
		checks, err = checksFor(ctx, repo, head, project.Checks, nil)
	}
	if err != nil {
		return []Finding{{"runners", Yellow, err.Error(), ""}}
	} else if len(checks) == 0 {
		return []Finding{{"runners", Yellow, "no test command was found, so sessions end unproven at best", "give the project checks with put_project"}}
	}
	for _, check := range checks {
		command := suite.Parse(check.Command)
		words := slices.DeleteFunc(strings.Fields(command.Text), func(word string) bool { return strings.Contains(word, "=") })
		f := Finding{Name: "runners", Health: Green, Detail: check.Command}
		if command.Runner == "" || len(words) == 0 || strings.Contains(words[0], "/") {
			f.Detail += " (not looked up)"
		} else if path, err := process.LookPath(words[0], e.runnerEnv(repo, command)); err == nil {
			if f.Detail += ", by " + path; strings.Contains(command.Text, "-m pytest") && strings.HasPrefix(words[0], "python") && !e.hasPytest(ctx, path) {
				f.Health, f.Fix = Yellow, "install pytest for that Python, unless the project's requirements or set-up do"
			}
		} else if f.Health, f.Fix = Red, "install "+words[0]+", or put it on PATH"; project.Setup.Command != "" {
			f.Health, f.Fix = Yellow, f.Fix+", unless the project's set-up does"
		}
		findings = append(findings, f)
	}
	return findings
}

func (e *Engine) hasPytest(ctx context.Context, python string) bool {
	_, err := process.Output(ctx, process.Spec{Path: python, Args: []string{"-c", "import pytest"}, Dir: "/", Env: e.env(), Timeout: 10 * time.Second})
	return err == nil
}

// runnerEnv has the PATH of a check, which includes the checkout's own installed programs.
func (e *Engine) runnerEnv(repo *workspace.Repo, command suite.Command) []string {
	path := process.Getenv(e.env(), "PATH")
	for _, own := range []string{".venv/bin", "venv/bin", "node_modules/.bin"} {
		path = strings.Join([]string{filepath.Join(repo.Root, command.Dir, own), filepath.Join(repo.Root, own), path}, ":")
	}
	return []string{"PATH=" + path}
}

func examineGraph(ctx context.Context, repo *workspace.Repo) Finding {
	ctx, cancel := context.WithTimeout(ctx, graphTime)
	defer cancel()
	index, began := code.Open(repo, code.Options{}), time.Now()
	defer index.Close()
	graph, err := index.Graph(ctx)
	if err != nil {
		return Finding{"graph", Red, err.Error(), "ignore generated and vendored folders in .gitignore, if it ran out of time"}
	}
	return Finding{"graph", Green, fmt.Sprintf("%d files, %d of them tests, in %s with no cache", len(graph.Files()), len(graph.Tests()), time.Since(began).Round(time.Millisecond)), ""}
}
