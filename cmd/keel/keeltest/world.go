// Package keeltest drives the built keel binary as its users do, in a world of its own:
// a scratch home, a real git repository, a clean environment and a scripted agent.
package keeltest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"keel/engine/workspace/gittest"
	"keel/store/storetest"
)

// Root is the module's folder.
var Root = sync.OnceValue(func() string {
	out, _ := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out)))
})

var build = sync.OnceValues(func() (string, error) {
	if built := os.Getenv("KEEL_TEST_BINARY"); built != "" {
		return built, nil
	}
	// go test caches a result by the files that the test itself has looked at.
	err := filepath.WalkDir(Root(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", ".ci", "testdata"}, entry.Name()) {
			return fs.SkipDir
		}
		_, _ = os.Stat(path)
		return err
	})
	cache, cacheErr := os.UserCacheDir()
	dir := filepath.Join(cache, "keel-tests", strings.ReplaceAll(filepath.Clean(Root()), string(filepath.Separator), "_"))
	if err := cmp.Or(err, cacheErr, os.MkdirAll(dir, 0o700)); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(dir, "keel"), "./cmd/keel")
	cmd.Dir = Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return filepath.Join(dir, "keel"), nil
})

// Binary builds keel, once, and returns its path. KEEL_TEST_BINARY names one to test instead.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var goEnv = sync.OnceValue(func() []string {
	out, _ := exec.Command("go", "env", "GOCACHE").Output()
	return []string{"GOCACHE=" + strings.TrimSpace(string(out)), "GOTOOLCHAIN=local", "GOPROXY=off", "GOFLAGS=-mod=mod"}
})

// World is one user's machine.
type World struct {
	T testing.TB
	// Dir holds the test's own files, and confined agents may write there. Home is keel's. Commands run in Repo.
	Dir, Home, Repo string
	// Env is the whole environment of every keel that the world starts. A later entry holds.
	Env []string
}

// New makes a world whose repository has one commit, of the files that script writes.
func New(t testing.TB, script string) *World {
	t.Helper()
	w := &World{T: t, Dir: gittest.Dir(t), Repo: gittest.New(t, script)}
	w.Home = filepath.Join(gittest.Dir(t), "keel")
	// Without its first entry, PATH could be taken for a desktop client's bare one.
	w.Env = slices.Concat(gittest.Env(), goEnv(), []string{"PATH=" + filepath.Join(w.Dir, "bin") + ":" + os.Getenv("PATH"), "HOME=" + w.Dir, "KEEL_SECRETS_KEYRING=false", "KEEL_HOME=" + w.Home})
	w.Env = append(w.Env, "KEEL_DATABASE_URL="+storetest.URL(t))
	w.Env = append(w.Env, "KEEL_CONFINEMENT_WRITABLE="+w.Dir)
	Binary(t)
	t.Cleanup(w.stopWorkers)
	return w
}

// Sh runs a shell script in the repository, and returns its trimmed output.
func (w *World) Sh(script string) string {
	w.T.Helper()
	return gittest.Sh(w.T, w.Repo, script)
}

// Write writes an executable file under Dir, and returns its path.
func (w *World) Write(name, content string) string {
	w.T.Helper()
	path := filepath.Join(w.Dir, name)
	// A child that another test forks meanwhile would hold the file open, and running it would fail.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o700)); err != nil {
		w.T.Fatal(err)
	}
	return path
}

// Configure writes keel's settings file, and returns its path.
func (w *World) Configure(content string) string {
	w.T.Helper()
	path, _ := filepath.Rel(w.Dir, filepath.Join(w.Home, "config.yaml"))
	return w.Write(path, content)
}

// ConfigureByFile writes the world's settings to keel's file, for a keel that does not get the world's environment.
func (w *World) ConfigureByFile() {
	w.T.Helper()
	w.Configure(fmt.Sprintf("{database_url: %q, confinement: {writable: [%q]}, secrets: {keyring: false}}", w.Getenv("KEEL_DATABASE_URL"), w.Dir))
}

// Command prepares a run of keel in the repository.
func (w *World) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(Binary(w.T), args...)
	cmd.Dir, cmd.Env = w.Repo, w.Env
	return cmd
}

// Output is what a command came to.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Keel runs a command to its end.
func (w *World) Keel(args ...string) Output {
	w.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := w.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		w.T.Fatal(err)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// JSON runs a command with --json, which must exit with code, and decodes what it prints.
func JSON[T any](w *World, code int, args ...string) T {
	w.T.Helper()
	out := w.Keel(append(args, "--json")...)
	if out.Code != code {
		w.T.Fatalf("keel %q exited with %d, want %d\n%s%s", args, out.Code, code, out.Stdout, out.Stderr)
	}
	return Decode[T](w.T, out.Stdout)
}

// Decode parses JSON.
func Decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// Workers lists the process ids of the world's detached workers.
func (w *World) Workers() (pids []int) {
	w.T.Helper()
	var page struct {
		Data struct {
			Items []struct {
				PID   int
				Queue string
			}
		}
	}
	cmd := w.Command("call", "read", `{"uri": "keel://workers"}`)
	cmd.Dir, cmd.Env = w.Dir, []string{"KEEL_HOME=" + w.Home, "KEEL_DATABASE_URL=" + w.Getenv("KEEL_DATABASE_URL"), "KEEL_READ_ONLY=true", "KEEL_CONFIG=" + w.Write("empty.yaml", "")}
	if out, err := cmd.Output(); err == nil {
		_ = json.Unmarshal(out, &page)
	}
	for _, worker := range page.Data.Items {
		if lock := flock.New(filepath.Join(w.Home, "run", worker.Queue+".lock")); !strings.HasPrefix(worker.Queue, "ephemeral") && held(lock) {
			pids = append(pids, worker.PID)
		}
	}
	return pids
}

func held(lock *flock.Flock) bool {
	defer lock.Close()
	free, err := lock.TryLock()
	return !free && err == nil
}

func (w *World) stopWorkers() {
	locks, _ := filepath.Glob(filepath.Join(w.Home, "run", "*.lock"))
	for tick, tries := time.Tick(10*time.Millisecond), 0; tries < 1000; tries++ {
		if !slices.ContainsFunc(locks, func(path string) bool { return held(flock.New(path)) }) {
			break
		}
		if tries%50 == 0 {
			for _, pid := range w.Workers() {
				_ = syscall.Kill(pid, syscall.SIGTERM)
			}
		}
		<-tick
	}
	if log, _ := os.ReadFile(filepath.Join(w.Home, "worker.log")); w.T.Failed() && len(log) > 0 {
		w.T.Logf("worker.log:\n%s", log)
	}
}

// Contains fails the test unless text holds every one of the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.6000s", part, text)
		}
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// Eventually asks until the condition holds, for what gives no event to wait for.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for tick, limit := time.Tick(50*time.Millisecond), time.After(4*time.Minute); !holds(); {
		select {
		case <-tick:
		case <-limit:
			t.Fatal("it never came about that ", what)
		}
	}
}
