package keeltest

import (
	"bytes"
	"strings"

	"github.com/creack/pty"
)

// Person runs a command on a terminal, which is its Stderr. Whenever keel asks, answer gets what it has shown since it last did.
func (w *World) Person(answer func(shown string) string, args ...string) Output {
	w.T.Helper()
	keyboard, terminal, err := pty.Open()
	if err != nil {
		w.T.Fatal(err)
	}
	defer keyboard.Close()
	var stdout bytes.Buffer
	cmd := w.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, &stdout, terminal
	err = cmd.Start()
	if terminal.Close(); err != nil {
		w.T.Fatal(err)
	}
	var screen strings.Builder
	for buffer, seen := make([]byte, 4096), 0; err == nil; {
		var n int
		n, err = keyboard.Read(buffer)
		screen.Write(buffer[:n])
		if shown := screen.String()[seen:]; strings.HasSuffix(shown, "): ") || strings.HasSuffix(shown, "[y/N] ") {
			_, _ = keyboard.WriteString(answer(shown) + "\r") // If keel is gone, its exit says why.
			seen = screen.Len()
		}
	}
	_ = cmd.Wait() // The exit code is the result.
	return Output{stdout.String(), screen.String(), cmd.ProcessState.ExitCode()}
}

// SetSecret has a person set a secret, and grant it to all that ask for it.
func (w *World) SetSecret(name, value string) Output {
	w.T.Helper()
	out := w.Person(func(shown string) string {
		if strings.HasSuffix(shown, "[y/N] ") {
			return "y"
		}
		return value
	}, "secret", "set", name)
	if out.Code != 0 {
		w.T.Fatalf("keel secret set: %+v", out)
	}
	return out
}
