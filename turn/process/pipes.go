package process

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"reflect"
	"syscall"
	"time"
)

// pipeBytes is the most that a pipe holds.
const pipeBytes = 1 << 20

// pipeOutput carries a command's output to its writers. Call finish once the command has ended, or has failed to start.
//
// A descendant may keep a pipe open, so the wait for its end has a limit. Package exec would then drop what
// is still in the pipe, which is the end of the output if a writer was slow or this process has stalled.
func pipeOutput(cmd *exec.Cmd) (finish func() error, err error) {
	var reads, writes []*os.File
	copied := make(chan error, 2)
	finish = func() (err error) {
		for i := range reads {
			_, _ = writes[i].Close(), reads[i].SetReadDeadline(time.Now().Add(cmd.WaitDelay)) // A reader that has failed is closed.
		}
		for range reads {
			err = cmp.Or(err, <-copied)
		}
		return err
	}
	shared := reflect.ValueOf(cmd.Stdout).Comparable() && cmd.Stdout == cmd.Stderr
	for _, stream := range []*io.Writer{&cmd.Stdout, &cmd.Stderr} {
		to := *stream
		if _, isFile := to.(*os.File); to == nil || isFile {
			continue
		}
		r, w, err := os.Pipe()
		if err != nil {
			return nil, errors.Join(err, finish())
		}
		if reads, writes, *stream = append(reads, r), append(writes, w), w; shared {
			cmd.Stderr = w
		}
		go func() { copied <- drain(to, r) }()
	}
	return finish, nil
}

// drain copies until the pipe ends or, once its deadline has passed, is empty.
func drain(to io.Writer, pipe *os.File) error {
	defer pipe.Close()
	if _, err := io.Copy(to, pipe); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	conn, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	rest, n := make([]byte, pipeBytes), 0
	// The pipe does not block, so an error means that it is empty.
	if err := conn.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), rest) }); err != nil || n <= 0 {
		return err
	}
	_, err = to.Write(rest[:n])
	return err
}
