package process

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// ExitError is a helper's non-zero exit.
type ExitError struct {
	Path   string
	Code   int
	Stderr string
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("%s exited with status %d: %s", filepath.Base(e.Path), e.Code, strings.TrimSpace(e.Stderr))
}

// Output runs a short helper and returns its standard output, also beside an
// [*ExitError]. A Spec.Stdout or Spec.Stderr takes that stream instead. Passing
// the time limit gives [context.DeadlineExceeded].
//
// A helper is stopped by SIGTERM, and is left to finish when keel is killed,
// because git removes its lock files only then.
func Output(ctx context.Context, spec Spec) ([]byte, error) {
	if err := spec.ready(ctx); err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	if spec.Stdout == nil {
		spec.Stdout = &stdout
	}
	if spec.Stderr == nil {
		spec.Stderr = &stderr
	}
	cmd, err := spec.command(tagMark(spec.Tag))
	if err != nil {
		return nil, err
	}
	finish, err := pipeOutput(cmd)
	if err != nil {
		return nil, err
	}
	done, err := spec.Confine.start(cmd)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", spec.Path, err), finish())
	}
	defer done()

	ctx, cancel := context.WithTimeout(ctx, spec.Timeout)
	defer cancel()
	group, waited := -cmd.Process.Pid, make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		_ = syscall.Kill(group, syscall.SIGTERM)
		select {
		case <-waited:
		case <-time.After(grace):
			_ = syscall.Kill(group, syscall.SIGKILL)
		}
	})
	if err = cmd.Wait(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil // A daemon that it started may hold its input.
	}
	err = cmp.Or(err, finish())
	close(waited)
	stopped := !spare()

	var exit *exec.ExitError
	switch {
	case err == nil:
		return stdout.Bytes(), nil
	case stopped:
		return stdout.Bytes(), fmt.Errorf("%s was stopped (its time limit is %s): %w", spec.Path, spec.Timeout, ctx.Err())
	case errors.As(err, &exit):
		return stdout.Bytes(), &ExitError{Path: spec.Path, Code: exitCode(exit.ProcessState), Stderr: stderr.String()}
	}
	return stdout.Bytes(), fmt.Errorf("run %s: %w", spec.Path, err)
}
