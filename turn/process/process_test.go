package process

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets the test binary play a keel process, and a daemon that takes a session of its own.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "setsid":
		_, _ = syscall.Setsid()
		path, _ := exec.LookPath(os.Args[1])
		panic(syscall.Exec(path, os.Args[1:], os.Environ()))
	case "keel":
		if os.Getenv("UNGUARDED") == "" {
			Init()
		}
		spec := shell(os.Args[1])
		spec.Stdout, spec.Tag = os.Stdout, os.Getenv("TAG")
		_, _ = Run(context.Background(), spec)
	default:
		Init()
		m.Run()
	}
}

// roles puts the test binary on PATH under the names that TestMain knows.
func roles(t *testing.T) {
	binary, err := os.Executable()
	dir := t.TempDir()
	if err = errors.Join(err, os.Symlink(binary, dir+"/setsid"), os.Symlink(binary, dir+"/keel")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func shell(command string) Spec {
	spec := Shell(command)
	spec.Env, spec.Timeout = []string{"PATH=" + os.Getenv("PATH")}, time.Hour
	return spec
}

// sleeper prints its id and stays.
const sleeper = `/bin/sh -c 'echo $$; exec /bin/sleep 600'`

// brood starts three sleepers, each of which can be found in one way only: by its session, its mark or its parent.
const brood = `(env -i ` + sleeper + ` &); (setsid ` + sleeper + ` &); setsid env -i ` + sleeper + ` & wait`

// A stage is a pipe that children print their ids to. It ends when the last of them does.
type stage struct {
	*testing.T
	in  *os.File
	out *bufio.Reader
}

func newStage(t *testing.T) stage {
	roles(t)
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { in.Close(); out.Close() })
	return stage{t, in, bufio.NewReader(out)}
}

func (s stage) await(count int) (pids []int) {
	for range count {
		var pid int
		if _, err := fmt.Fscanln(s.out, &pid); err != nil {
			s.Error(err)
		}
		pids = append(pids, pid)
	}
	return pids
}

func living(t *testing.T, pids ...int) (count int) {
	all, err := processes(func(int) bool { return false })
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range all {
		if slices.Contains(pids, p.pid) {
			count++
		}
	}
	return count
}

// bystander starts a run that no other run may touch.
func bystander(t *testing.T, tag string) (pid int) {
	s, spec, ended := newStage(t), shell(sleeper), make(chan struct{})
	spec.Stdout, spec.Tag = s.in, tag
	go func() { _, _ = Run(t.Context(), spec); close(ended) }()
	t.Cleanup(func() { <-ended })
	return s.await(1)[0]
}

func TestRunPassesOnlyWhatItIsGiven(t *testing.T) {
	t.Setenv("INHERITED", "yes")
	var out strings.Builder
	started := false
	spec := shell(`cat; echo "$GIVEN$INHERITED"; ls >&2; exit 3`)
	spec.Env, spec.Dir = append(spec.Env, "GIVEN=first", "GIVEN=second"), t.TempDir()
	spec.Stdout, spec.Stderr, spec.Started = &out, &out, func() { started = true }
	exit, err := Run(t.Context(), spec)
	if err != nil || exit.Code != 3 || exit.TimedOut || !started || out.String() != "second\n" {
		t.Error(exit, err, started, out.String())
	}
}

func TestRunEndsEveryDescendant(t *testing.T) {
	other := bystander(t, "same")
	s, spec := newStage(t), shell(brood)
	spec.Stdout, spec.Tag = s.in, "same"
	ctx, cancel := context.WithCancel(t.Context())
	var pids []int
	spec.Started = func() { pids = s.await(3); cancel() }
	if _, err := Run(ctx, spec); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	if left, spared := living(t, pids...), living(t, other); left != 0 || spared != 1 {
		t.Errorf("%d descendants and %d bystanders live", left, spared)
	}
}

func TestRunEndsDaemonsThatAreJustStarting(t *testing.T) {
	roles(t)
	for range 50 {
		var out strings.Builder
		spec := shell(`setsid env env env sleep 600 & echo $!; setsid true`)
		spec.Stdout = &out
		exit, err := Run(t.Context(), spec)
		pid, _ := strconv.Atoi(strings.TrimSpace(out.String()))
		if err != nil || exit.Code != 0 || pid == 0 || living(t, pid) != 0 {
			t.Fatal(exit, err, pid)
		}
	}
}

func TestSignalsEscalate(t *testing.T) {
	if signal.Ignored(syscall.SIGINT) { // As in a background job. The children would inherit that.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	}
	for traps, want := range map[string]int{
		`trap 'sleep 0.05 && exit 7' INT`: 7,
		`trap '' INT`:                     128 + int(syscall.SIGTERM),
		`trap '' INT TERM`:                128 + int(syscall.SIGKILL),
		`trap : INT`:                      128 + int(syscall.SIGTERM),
	} {
		s, spec := newStage(t), shell(traps+"; while :; do "+sleeper+"; done")
		ctx, cancel := context.WithCancel(t.Context())
		spec.Stdout, spec.Started = s.in, func() { s.await(1); cancel() }
		if exit, _ := Run(ctx, spec); exit.Code != want {
			t.Errorf("%s: exit %d, want %d", traps, exit.Code, want)
		}
	}
}

func TestTimeLimits(t *testing.T) {
	spec := shell("sleep 600")
	spec.Timeout = time.Millisecond
	if exit, err := Run(t.Context(), spec); err != nil || !exit.TimedOut {
		t.Error(exit, err)
	}
	if _, err := Output(t.Context(), spec); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
	spec.Timeout = 0
	if _, err := Run(t.Context(), spec); err == nil {
		t.Error("ran without a time limit")
	}
}

// killedKeel starts a keel process that runs a brood, and kills it with SIGKILL.
func killedKeel(s stage, env ...string) (pids []int) {
	keel := exec.Command("keel", brood)
	keel.Stdout, keel.Env = s.in, append(os.Environ(), env...)
	if err := keel.Start(); err != nil {
		s.Fatal(err)
	}
	pids = s.await(3)
	_ = keel.Process.Kill()
	_ = keel.Wait()
	return pids
}

func TestGuardianEndsWhatAKilledKeelLeaves(t *testing.T) {
	other := bystander(t, "")
	s := newStage(t)
	killedKeel(s)
	s.in.Close()
	if _, err := io.Copy(io.Discard, s.out); err != nil || living(t, other) != 1 {
		t.Error(err, living(t, other))
	}
}

func TestReap(t *testing.T) {
	tag := t.TempDir()
	other := bystander(t, tag+"0")
	pids := killedKeel(newStage(t), "UNGUARDED=1", "TAG="+tag)
	before := living(t, pids...)
	if err := Reap(tag); err != nil || before != 3 || living(t, pids...) != 0 || living(t, other) != 1 {
		t.Error(err, before, living(t, pids...), living(t, other))
	}
	if Reap("") == nil {
		t.Error("an empty tag would match every run")
	}
}

func TestMarksNest(t *testing.T) {
	s := newStage(t)
	spec := shell(`UNGUARDED=1 keel "$BROOD" & read go; kill -9 $!; wait`)
	stdin, proceed := io.Pipe()
	var pids []int
	spec.Env, spec.Stdin, spec.Stdout = append(spec.Env, "BROOD="+brood), stdin, s.in
	spec.Started = func() { pids = s.await(3); proceed.Close() }
	if _, err := Run(t.Context(), spec); err != nil || living(t, pids...) != 0 {
		t.Error(err, living(t, pids...))
	}
}

func TestDetach(t *testing.T) {
	s, spec := newStage(t), shell("exec "+sleeper)
	spec.Stdout, spec.Tag = s.in, t.TempDir()
	if err := Detach(spec, func(Exit) {}); err != nil {
		t.Fatal(err)
	}
	defer Reap(spec.Tag) //nolint:errcheck // Only tidies up.
	pid := s.await(1)[0]
	if group, err := syscall.Getpgid(pid); group != pid {
		t.Error("it shares a process group", err)
	}
	spec.Stdout = &strings.Builder{}
	if Detach(spec, func(Exit) {}) == nil {
		t.Error("detached with a pipe")
	}
}

func TestOutput(t *testing.T) {
	spec := shell("cat; echo err >&2; exit 2")
	spec.Stdin = strings.NewReader("in")
	got, err := Output(t.Context(), spec)
	if failed, ok := errors.AsType[*ExitError](err); !ok || failed.Code != 2 || failed.Stderr != "err\n" || string(got) != "in" {
		t.Error(got, err)
	}

	s, spec := newStage(t), shell(`trap 'rm lock; exit' TERM; touch lock; `+sleeper)
	ctx, cancel := context.WithCancel(t.Context())
	spec.Dir, spec.Stdout = t.TempDir(), s.in
	go func() { s.await(1); cancel() }()
	_, err = Output(ctx, spec)
	if _, locked := os.Stat(spec.Dir + "/lock"); !errors.Is(err, context.Canceled) || locked == nil {
		t.Error(err, locked)
	}
}

func TestLookPathUsesTheGivenPath(t *testing.T) {
	sh, err := LookPath("sh", os.Environ())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Dir(sh))
	for _, path := range []string{"", ".", ":", t.TempDir()} {
		_, err := Run(t.Context(), Spec{Path: "sh", Env: []string{"PATH=" + path}, Timeout: time.Minute})
		if !errors.Is(err, exec.ErrNotFound) {
			t.Errorf("PATH=%s: %v", path, err)
		}
	}
}

// BenchmarkStart compares the ways to run a program, alone and beside 200 live runs of three processes.
func BenchmarkStart(b *testing.B) {
	spec := shell(":")
	each := func(b *testing.B) {
		for name, run := range map[string]func() error{
			"exec":   func() error { _, err := exec.Command(spec.Path, spec.Args...).Output(); return err },
			"Output": func() error { _, err := Output(b.Context(), spec); return err },
			"Run":    func() error { _, err := Run(b.Context(), spec); return err },
		} {
			b.Run(name, func(b *testing.B) {
				for b.Loop() {
					if err := run(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
	b.Run("alone", each)
	b.Run("crowded", func(b *testing.B) {
		live, started, ended := shell("sleep 600 | sleep 600"), make(chan bool), make(chan bool)
		live.Started = func() { started <- true }
		for range 200 {
			go func() { _, _ = Run(b.Context(), live); ended <- true }()
			<-started
			b.Cleanup(func() { <-ended })
		}
		each(b)
	})
}
