package keeltest

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"keel/engine/workspace/gittest"
	"keel/store/storetest"
)

// Machine is an enrolled worker with a home of its own.
type Machine struct {
	*exec.Cmd
	Name, Home string
	// Env adds to the world's environment.
	Env []string
	w   *World
}

// Fleet puts the world on PostgreSQL, and gives its repository a remote, whose path it returns.
func (w *World) Fleet() (remote string) {
	w.T.Helper()
	if w.Getenv("KEEL_DATABASE_URL") == "" {
		w.Env = append(w.Env, "KEEL_DATABASE_URL="+storetest.Database(w.T))
	}
	remote = gittest.Dir(w.T)
	w.Sh("git init -q --bare " + remote + " && git remote add origin " + remote)
	return remote
}

// Machine starts a worker, and returns once it has enrolled. Its agents find its name in $TZ, which turns are given.
func (w *World) Machine(name string, env ...string) *Machine {
	w.T.Helper()
	m := &Machine{Name: name, Home: filepath.Join(gittest.Dir(w.T), "keel"), Env: env, w: w}
	w.T.Cleanup(m.Kill)
	m.Start()
	return m
}

// Start starts the worker, again if it has ended, and returns once it has enrolled.
func (m *Machine) Start() {
	m.w.T.Helper()
	m.Cmd = m.w.Command("worker", "--name", m.Name)
	m.Dir, m.Cmd.Env = "/", slices.Concat(m.w.Env, []string{"KEEL_HOME=" + m.Home, "TZ=" + m.Name}, m.Env)
	said, saying, err := os.Pipe()
	if err == nil {
		m.Stderr = saying
		err = m.Cmd.Start()
		saying.Close()
	}
	if err != nil {
		m.w.T.Fatal(err)
	}
	var log strings.Builder
	for lines := bufio.NewReader(said); !strings.Contains(log.String(), "is enrolled"); {
		line, err := lines.ReadString('\n')
		if log.WriteString(line); err != nil {
			m.w.T.Fatalf("the worker %s did not enrol: %s", m.Name, &log)
		}
	}
	go func() {
		defer said.Close()
		_, _ = io.Copy(os.Stderr, said)
	}()
}

// Kill ends the worker as a power cut would.
func (m *Machine) Kill() {
	_ = m.Process.Signal(syscall.SIGKILL)
	_ = m.Wait()
}
