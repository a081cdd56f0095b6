package process

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// stalled is a writer that takes its first write only when it is let.
type stalled struct {
	strings.Builder
	reached, let chan struct{}
}

func (s *stalled) Write(data []byte) (int, error) {
	if s.Len() == 0 {
		close(s.reached)
		<-s.let
	}
	return s.Builder.Write(data)
}

func TestASlowWriterMissesNoOutput(t *testing.T) {
	out := &stalled{reached: make(chan struct{}), let: make(chan struct{})}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close() // As a descendant would, it keeps the pipe open.
	drained := make(chan error)
	go func() { drained <- drain(out, r) }()
	_, _ = w.WriteString("first ")
	<-out.reached
	_, _ = w.WriteString("last")
	_ = r.SetReadDeadline(time.Now().Add(-time.Second))
	close(out.let)
	if err := <-drained; err != nil || out.String() != "first last" {
		t.Errorf("the output is %q, %v", out, err)
	}
}

func TestBothStreamsKeepTheirOrderInOneWriter(t *testing.T) {
	var out strings.Builder
	cmd := exec.Command("sh", "-c", "echo 1; echo 2 >&2; echo 3")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, time.Minute
	finish, err := pipeOutput(cmd)
	if err != nil {
		t.Fatal(err)
	}
	if runErr, err := cmd.Run(), finish(); runErr != nil || err != nil || out.String() != "1\n2\n3\n" {
		t.Errorf("the output is %q, %v, %v", &out, runErr, err)
	}
}
