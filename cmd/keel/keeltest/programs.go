package keeltest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"keel/policy"
	"keel/turn/modeltest"
	"keel/turn/process"
)

// Model starts a scripted model, and from then on gives the world's keels the real CLI, pointed at it.
// It skips the test where that CLI is missing.
func (w *World) Model(provider policy.Provider, steps ...modeltest.Step) *modeltest.Model {
	w.T.Helper()
	model := modeltest.Start(w.T, steps...)
	w.Env = append(append(w.Env, model.Environ(provider)...), "KEEL_DEFAULT_PROVIDER="+string(provider))
	w.T.Cleanup(w.stopWorkers) // Before the model stops, and its folders go.
	return model
}

// Getenv returns a variable of the world's environment.
func (w *World) Getenv(name string) string { return process.Getenv(w.Env, name) }

// Run runs another program in the repository, with the world's environment. It must succeed.
func (w *World) Run(program string, args ...string) (stdout string) {
	w.T.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(w.T.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = w.Repo, w.Env, &stderr
	out, err := cmd.Output()
	if err != nil {
		w.T.Fatalf("%s: %v\n%s%s", program, err, out, &stderr)
	}
	return string(out)
}

// NPM returns the path of a file in KEEL_TEST_NPM's node_modules, or skips the test.
func NPM(t testing.TB, name string) string {
	t.Helper()
	prefix := os.Getenv("KEEL_TEST_NPM")
	path := filepath.Join(prefix, "node_modules", name)
	if _, err := os.Stat(path); err != nil || prefix == "" {
		t.Skipf("needs %s: set KEEL_TEST_NPM to an npm prefix that holds it", name)
	}
	return path
}

// StopWorkers ends the world's workers, and returns when they have exited.
func (w *World) StopWorkers() {
	pids := w.Workers()
	w.stopWorkers()
	// A worker flushes its telemetry after it has let go of its lock, and it is no child of the test's.
	for _, pid := range pids {
		for tick := time.Tick(10 * time.Millisecond); ; <-tick {
			state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
			if len(state) == 0 || bytes.Contains(state, []byte("Z")) {
				break
			}
		}
	}
}
