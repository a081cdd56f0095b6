package keeltest

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"github.com/creack/pty"
)

// Terminal is a keel that runs on a terminal, with all three of its streams.
type Terminal struct {
	w        *World
	cmd      *exec.Cmd
	keyboard *os.File
	// Sent is all that keel has written, with its escape codes.
	Sent string
}

// Terminal starts a command on a terminal of 100 columns that can redraw.
func (w *World) Terminal(args ...string) *Terminal {
	w.T.Helper()
	cmd := w.Command(args...)
	cmd.Env = append([]string{"TERM=xterm"}, cmd.Env...)
	keyboard, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	if err != nil {
		w.T.Fatal(err)
	}
	w.T.Cleanup(func() {
		keyboard.Close()
		_, _ = cmd.Process.Kill(), cmd.Wait() // It has mostly ended by now.
	})
	return &Terminal{w: w, cmd: cmd, keyboard: keyboard}
}

func (t *Terminal) read() bool {
	buffer := make([]byte, 4096)
	n, err := t.keyboard.Read(buffer)
	t.Sent += string(buffer[:n])
	return err == nil
}

// Screen is what a person sees now.
func (t *Terminal) Screen() string {
	erasure, style := regexp.MustCompile(`\r\x1b\[(\d+)A\x1b\[J`), regexp.MustCompile(`\x1b\[[\d?]*[mhl]|\r`)
	lines, erasures := []string{""}, erasure.FindAllStringSubmatch(t.Sent, -1)
	for i, text := range erasure.Split(t.Sent, -1) {
		lines = append(lines[:len(lines)-1], strings.Split(style.ReplaceAllString(text, ""), "\n")...)
		if i < len(erasures) {
			up, _ := strconv.Atoi(erasures[i][1])
			lines = lines[:len(lines)-up]
		}
	}
	return strings.Join(lines, "\n")
}

// Shows waits until the screen holds the text, and returns the screen.
func (t *Terminal) Shows(text string) string {
	t.w.T.Helper()
	for !strings.Contains(t.Screen(), text) {
		if !t.read() {
			t.w.T.Fatalf("keel ended, and never showed %q:\n%s", text, t.Screen())
		}
	}
	return t.Screen()
}

// Type presses keys.
func (t *Terminal) Type(keys string) {
	_, _ = t.keyboard.WriteString(keys) // If keel is gone, its exit says why.
}

// End waits for keel to exit, and returns the last screen as Stdout.
func (t *Terminal) End() Output {
	for t.read() {
	}
	_ = t.cmd.Wait() // The exit code is the result.
	return Output{Stdout: t.Screen(), Code: t.cmd.ProcessState.ExitCode()}
}
