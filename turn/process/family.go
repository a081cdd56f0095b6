package process

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// marksVariable lists the runs that a process descends from, outermost first.
const marksVariable = "KEEL_PROCESS_MARKS"

// grace is how long a process has to obey one signal before it gets the next.
const grace = 2 * time.Second

// marksEntry keeps keel's own marks, since keel may itself run under a turn or a check.
func marksEntry(marks []string) string {
	all := os.Getenv(marksVariable) + " " + strings.Join(marks, " ")
	return marksVariable + "=" + strings.Join(strings.Fields(all), " ")
}

// Marked reports whether this process descends from any run of any keel.
func Marked() bool { return os.Getenv(marksVariable) != "" }

// Under reports whether this process descends from the run with that tag.
func Under(tag string) bool {
	return tag != "" && strings.Contains(os.Getenv(marksVariable), tagMark(tag))
}

// tagMark hashes a tag, so that none is part of another.
func tagMark(tag string) string {
	if tag == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(tag))
	return hex.EncodeToString(sum[:16])
}

// A proc is a live process, as the system's table shows it.
type proc struct {
	pid, parent, session int
	// start orders processes by age, and tells a process from a later one with its id.
	start uint64
	// ignored is the mask of the signals that it ignores.
	ignored uint64
	// loading says that it is in the middle of an exec.
	loading bool
}

func (p proc) ignores(signal syscall.Signal) bool { return p.ignored&(1<<(signal-1)) != 0 }

// A family is the processes that carry a mark, their descendants, and the sessions that they lead.
type family struct {
	mark string
	// No member started before since, or is in a foreign session. Both only spare work.
	since    uint64
	foreign  func(session int) bool
	sessions map[int]bool
	// known maps members' ids to their starts, so that an orphan stays a member.
	known map[int]uint64
}

func newFamily(mark string, sessions ...int) *family {
	f := &family{mark: mark, foreign: func(int) bool { return false }, sessions: map[int]bool{}, known: map[int]uint64{}}
	for _, session := range sessions {
		f.sessions[session] = true
	}
	return f
}

// end starts with SIGINT, on which agent CLIs save their conversation and report their usage.
func (f *family) end() error {
	var left []proc
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		var err error
		if left, err = f.signal(signal); err != nil || len(left) == 0 {
			return err
		}
	}
	return fmt.Errorf("process %d survives SIGKILL", left[0].pid)
}

// endNow gives the members only the moment in which git removes its locks.
func (f *family) endNow() {
	members, _ := f.members() // SIGKILL looks again, and there is nobody to tell.
	for _, p := range members {
		_ = syscall.Kill(p.pid, syscall.SIGTERM)
	}
	if len(members) > 0 {
		<-time.After(grace / 20)
		_, _ = f.signal(syscall.SIGKILL)
	}
}

// signal sends a signal to the members, and returns those that ignore it or outlast the grace.
// What they start in order to clean up is spared all but SIGKILL.
func (f *family) signal(signal syscall.Signal) ([]proc, error) {
	deadline, first := time.Now().Add(grace), true
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		members, err := f.members()
		if err != nil {
			return nil, err
		}
		awaited := false
		for _, p := range members {
			if first || signal == syscall.SIGKILL {
				_ = syscall.Kill(p.pid, signal)
			}
			awaited = awaited || !p.ignores(signal)
		}
		first = false
		if !awaited || time.Now().After(deadline) {
			return members, nil
		}
		<-time.After(pause) // No event tells of the end of a process that is not a child.
	}
}

// scanning has runs that end together read the system's table in turn, so that other goroutines still get a processor.
var scanning sync.Mutex

func (f *family) members() ([]proc, error) {
	scanning.Lock()
	others, err := processes(f.foreign)
	scanning.Unlock()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	own := os.Getpid()
	others = slices.DeleteFunc(others, func(p proc) bool { return p.pid == own || p.start < f.since })

	var members []proc
	joined := map[int]bool{}
	admit := func(belongs func(proc) bool) bool {
		before := len(members)
		others = slices.DeleteFunc(others, func(p proc) bool {
			if !belongs(p) {
				return false
			}
			members, joined[p.pid], f.known[p.pid] = append(members, p), true, p.start
			if p.session == p.pid {
				f.sessions[p.pid] = true
			}
			return true
		})
		return len(members) > before
	}
	related := func(p proc) bool { return f.sessions[p.session] || joined[p.parent] }
	grew := admit(func(p proc) bool {
		start, known := f.known[p.pid]
		return known && start == p.start || related(p) || f.marks(p)
	})
	for grew {
		grew = admit(related)
	}
	return members, nil
}

func (f *family) marks(p proc) bool {
	for entry := range bytes.SplitSeq(environOf(p.pid), []byte{0}) {
		if marks, ok := bytes.CutPrefix(entry, []byte(marksVariable+"=")); ok {
			return bytes.Contains(marks, []byte(f.mark))
		}
	}
	return false
}
