// Package terminal draws what is under way at the foot of a terminal, below the lines that stay.
package terminal

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"keel/config/progress"
	"keel/config/scrub"
	"keel/policy"
)

// frame is the time between drawings. Work that ends sooner is never drawn.
const frame = 125 * time.Millisecond

// Screen is an output with a foot that is redrawn. On a file or a pipe it only passes on what is written.
type Screen struct {
	out *os.File
	// Live says that out is a terminal, and Redraws that its cursor can be moved.
	Live, Redraws bool
	colours       bool

	mu    sync.Mutex
	steps []step
	panel []Line
	// drawn counts the foot's lines on the terminal.
	drawn       int
	due, paused bool
	ticks       int
}

type step struct {
	id    *progress.Step
	text  string
	began time.Time
}

// New follows TERM and NO_COLOR.
func New(out *os.File) *Screen {
	s := &Screen{out: out, Live: term.IsTerminal(int(out.Fd()))}
	s.Redraws = s.Live && cmp.Or(os.Getenv("TERM"), "dumb") != "dumb"
	s.colours = s.Redraws && os.Getenv("NO_COLOR") == ""
	return s
}

// Write puts whole lines above the foot.
func (s *Screen) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drawn == 0 {
		return s.out.Write(lines)
	}
	_, err := s.out.WriteString(s.erasure() + string(lines) + s.foot())
	return len(lines), err
}

// Note leaves a line above the foot, on a terminal only.
func (s *Screen) Note(l Line) {
	if s.Live {
		fmt.Fprintln(s, s.paint(l, 200))
	}
}

// Step is a [progress.Watcher]. A terminal that cannot redraw gets a line for each change.
func (s *Screen) Step(id *progress.Step, text string) {
	if !s.Redraws {
		if text != "" {
			s.Note(Line{Text: text})
		}
		return
	}
	s.update(func() {
		switch i := slices.IndexFunc(s.steps, func(known step) bool { return known.id == id }); {
		case i >= 0 && text == "":
			s.steps = slices.Delete(s.steps, i, i+1)
		case i >= 0:
			s.steps[i].text = text
		case text != "":
			s.steps = append(s.steps, step{id, text, time.Now()})
		}
	})
}

// Show keeps these lines in the foot, in place of the steps, until it is called with none.
func (s *Screen) Show(panel []Line) { s.update(func() { s.panel = panel }) }

// Pause takes the foot away until resume is called, so that a person can type.
func (s *Screen) Pause() (resume func()) {
	s.update(func() { s.paused = true })
	return func() { s.update(func() { s.paused = false }) }
}

func (s *Screen) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change(); s.idle() {
		fmt.Fprint(s.out, s.erasure())
	} else if !s.due {
		s.due = true
		time.AfterFunc(frame, s.tick)
	}
}

func (s *Screen) idle() bool { return !s.Redraws || s.paused || len(s.steps)+len(s.panel) == 0 }

func (s *Screen) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.due = !s.idle(); !s.due {
		return
	}
	time.AfterFunc(frame, s.tick)
	// A job in the background would draw over the shell's prompt.
	if group, err := unix.IoctlGetInt(int(s.out.Fd()), unix.TIOCGPGRP); err == nil && group != 0 && group != unix.Getpgrp() {
		s.drawn = 0
		return
	}
	s.ticks++
	fmt.Fprint(s.out, s.erasure()+s.foot())
}

func (s *Screen) erasure() (codes string) {
	if s.drawn > 0 {
		codes, s.drawn = fmt.Sprintf("\r\x1b[%dA\x1b[J", s.drawn), 0
	}
	return codes
}

func (s *Screen) foot() string {
	lines := s.panel
	if len(lines) == 0 {
		for _, step := range s.steps {
			lines = append(lines, Line{Mark: Busy, Text: fmt.Sprintf("%s  %s", time.Since(step.began).Round(time.Second), step.text)})
		}
	}
	width, height, _ := term.GetSize(int(s.out.Fd())) // A terminal that does not say is taken for the usual.
	width, height = max(cmp.Or(width, 80), 10), max(cmp.Or(height, 24), 3)
	if len(lines) >= height {
		lines = append(slices.Clone(lines[:height-2]), Line{Text: fmt.Sprintf("and %d more lines", len(lines)-height+2)})
	}
	// Wrapping is off meanwhile, so that wide characters cannot make a line take two rows.
	var foot strings.Builder
	foot.WriteString("\x1b[?7l")
	for _, l := range lines {
		foot.WriteString(s.paint(l, width) + "\n")
	}
	s.drawn = len(lines)
	return foot.String() + "\x1b[?7h"
}

func (s *Screen) paint(l Line, width int) string {
	text := strings.ReplaceAll(policy.Headline(scrub.Text(l.Text), max(width-l.Indent-3, 2)), "\t", " ")
	look := l.Mark.look()
	if l.Mark == Busy {
		spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		look.sign = string(spinner[s.ticks%len(spinner)]) + " "
	}
	if s.colours && l.Mark == Aside {
		text = fmt.Sprintf("\x1b[%dm%s\x1b[0m", look.colour, text)
	} else if s.colours && look.sign != "" {
		look.sign = fmt.Sprintf("\x1b[%dm%s\x1b[0m", look.colour, look.sign)
	}
	return strings.Repeat(" ", l.Indent) + look.sign + text
}
