// Package process starts every child process of keel, and sees it end.
//
// When [Run] returns, the child and its descendants are gone, whatever process
// group or session they moved to. If keel is killed first, a guardian process
// ends them: see [Init]. [Output] is the cheap way to run a short helper such as git.
//
// A descendant that leaves the child's session, clears its environment and is
// orphaned cannot be told from a stranger. It stays under the child's [Confinement].
package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"syscall"
	"time"

	"keel/config/scrub"
)

// drainLimit bounds the wait for output that an ended child left in its pipes.
const drainLimit = 5 * time.Second

// ErrUnwanted has [Run] kill the child with no time to save anything, when it is the cause for which the context ends.
var ErrUnwanted = errors.New("the process is not wanted")

// Spec describes a child process.
type Spec struct {
	// Path is the program. Without a slash it is looked up on the PATH of Env.
	Path string
	Args []string
	Dir  string
	// Env is the child's whole environment. Of two values for one name, the later holds.
	Env []string
	// Stdin is written and then closed, so it must not block. Nil is empty.
	Stdin io.Reader
	// Stdout and Stderr may be the same writer. Nil discards.
	Stdout, Stderr io.Writer
	// Raw leaves secrets in the output of [Run], for a protocol or for binary data.
	Raw bool
	// Timeout is required.
	Timeout time.Duration
	// Tag names the run, so that another keel process can [Reap] it.
	Tag string
	// Confine, if set, limits the files that the child can reach. Where that cannot be done, it does not start.
	Confine *Confinement
	// Started, if set, is called by [Run] once the child exists.
	Started func()
}

// Exit says how a child ended.
type Exit struct {
	// Code is the exit status, or 128 plus the number of the signal that ended the child.
	Code     int
	TimedOut bool
	Duration time.Duration
}

// Shell returns the Spec that runs command with sh.
func Shell(command string) Spec {
	return Spec{Path: "/bin/sh", Args: []string{"-c", command}}
}

// Run runs a child to its end, then ends whatever it left running. It returns an
// error only when the child could not start or ctx ended. A program that is
// missing gives [exec.ErrNotFound] or [os.ErrNotExist].
func Run(ctx context.Context, spec Spec) (Exit, error) {
	if err := spec.ready(ctx); err != nil {
		return Exit{}, err
	}
	ownerMark, err := self.guard()
	if err != nil {
		return Exit{}, err
	}
	defer spec.scrubOutput()()
	mark := rand.Text()
	cmd, err := spec.command(ownerMark, mark, tagMark(spec.Tag))
	if err != nil {
		return Exit{}, err
	}
	finish, err := pipeOutput(cmd)
	if err != nil {
		return Exit{}, err
	}
	defer finish() //nolint:errcheck // A listener's error is its own.
	began := time.Now()
	done, err := spec.Confine.start(cmd)
	if err != nil {
		return Exit{}, fmt.Errorf("start %s: %w", spec.Path, err)
	}
	defer done()
	pid := cmd.Process.Pid
	self.watch(pid)
	defer self.forget(pid)
	kin := newFamily(mark, pid)
	kin.since = startOf(pid)
	// Kernel threads have no session, and no process can join that of another run.
	kin.foreign = func(session int) bool { return session == 0 || session != pid && self.watches(session) }

	// cmd.Wait would also wait for the pipes, which descendants may hold open.
	exited := make(chan Exit, 1)
	go func() {
		awaitExit(pid)
		state, _ := cmd.Process.Wait()
		exited <- Exit{Code: exitCode(state), Duration: time.Since(began)}
	}()
	if spec.Started != nil {
		spec.Started()
	}

	limit := time.NewTimer(spec.Timeout)
	defer limit.Stop()
	var timedOut bool
	select {
	case exit := <-exited:
		exited <- exit
	case <-limit.C:
		timedOut = true
	case <-ctx.Done():
		err = ctx.Err()
	}
	if errors.Is(context.Cause(ctx), ErrUnwanted) {
		_, _ = kin.signal(syscall.SIGKILL) // end looks again.
	}
	if kin.end() != nil {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	exit := <-exited
	exit.TimedOut = timedOut
	_ = cmd.Process.Release()
	_ = cmd.Wait() // Only the input is left to wait for.
	return exit, err
}

// Detach starts a long-lived process in a session of its own, and does not wait
// for it. Stdout and Stderr are files or nil; Timeout does not apply.
// If it ends before this process does, exited is told how.
func Detach(spec Spec, exited func(Exit)) error {
	for _, stream := range []any{spec.Stdin, spec.Stdout, spec.Stderr} {
		if _, isFile := stream.(*os.File); stream != nil && !isFile {
			return fmt.Errorf("detach %s: its streams must be files, since a pipe would close with this process", spec.Path)
		}
	}
	cmd, err := spec.command(tagMark(spec.Tag))
	if err != nil {
		return err
	}
	done, err := spec.Confine.start(cmd)
	if err != nil {
		return fmt.Errorf("start %s: %w", spec.Path, err)
	}
	go func(began time.Time) {
		_ = cmd.Wait()
		done()
		exited(Exit{Code: exitCode(cmd.ProcessState), Duration: time.Since(began)})
	}(time.Now())
	return nil
}

// Reap ends what a dead keel process left running under tag, and returns when it is gone.
func Reap(tag string) error {
	if tag == "" {
		return errors.New("reap: the tag is empty")
	}
	return newFamily(tagMark(tag)).end()
}

// scrubOutput keeps secrets from the child's listeners. Call flush once the child has ended.
func (s *Spec) scrubOutput() (flush func()) {
	if s.Raw {
		return func() {}
	}
	var writers []*scrub.Writer
	wrap := func(to io.Writer) io.Writer {
		if to == nil {
			return nil
		}
		writers = append(writers, scrub.NewWriter(to))
		return writers[len(writers)-1]
	}
	shared := reflect.ValueOf(s.Stdout).Comparable() && s.Stdout == s.Stderr
	if s.Stdout = wrap(s.Stdout); shared {
		s.Stderr = s.Stdout
	} else {
		s.Stderr = wrap(s.Stderr)
	}
	return func() {
		for _, w := range writers {
			_ = w.Flush() // As with any other write, a listener's error is its own.
		}
	}
}

func (s Spec) ready(ctx context.Context) error {
	if s.Timeout <= 0 {
		return fmt.Errorf("start %s: no time limit is set", s.Path)
	}
	return ctx.Err()
}

// command gives the child a session of its own, so it has no terminal to prompt on.
func (s Spec) command(marks ...string) (*exec.Cmd, error) {
	path, err := LookPath(s.Path, s.Env)
	if err != nil {
		return nil, err
	}
	// Otherwise a missing folder is reported as a missing program.
	if s.Dir != "" {
		if _, err := os.Stat(s.Dir); err != nil {
			return nil, fmt.Errorf("start %s: cannot work in %s: %s", s.Path, s.Dir, errors.Unwrap(err).Error())
		}
	}
	return &exec.Cmd{
		Path:        path,
		Args:        append([]string{path}, s.Args...),
		Dir:         s.Dir,
		Env:         append(slices.Clip(s.Env), marksEntry(marks)),
		Stdin:       s.Stdin,
		Stdout:      s.Stdout,
		Stderr:      s.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   drainLimit,
	}, nil
}

func exitCode(state *os.ProcessState) int {
	if state == nil {
		return -1
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
