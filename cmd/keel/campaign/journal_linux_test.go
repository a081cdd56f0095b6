package campaign

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"keel/policy"
	"keel/resources"
	"keel/store"
)

// journal is what the agents and the checks say that they did: the truth that keel's own books are held to.
type journal struct {
	path            string
	offset, entries int
	// turns are named SESSION-RUN.
	turns map[string]*turn
}

type turn struct {
	machine, edited, overlapped string
	starts                      int
	spent, passed               bool
	heard                       []string
}

// read takes in the new entries.
func (j *journal) read() *journal {
	data, _ := os.ReadFile(j.path) // It was made with the world.
	for line := range strings.Lines(string(data[j.offset:])) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		j.offset, j.entries = j.offset+len(line), j.entries+1
		var what, name, detail string
		_, _ = fmt.Sscan(line, &what, &name, &detail) // Some have no detail.
		t := j.turn(name)
		switch j.turns[name] = t; what {
		case "start":
			t.machine, t.starts = detail, t.starts+1
		case "overlap":
			t.overlapped = detail
		case "heard":
			t.heard = append(t.heard, detail)
		case "spent":
			t.spent = true
		case "edit":
			t.edited = detail
		case "passed":
			t.passed = true
		}
	}
	return j
}

func (j *journal) turn(name string) *turn { return cmp.Or(j.turns[name], &turn{}) }

func (j *journal) of(session string) map[string]*turn {
	turns := map[string]*turn{}
	for name, t := range j.turns {
		if strings.HasPrefix(name, session+"-") {
			turns[name] = t
		}
	}
	return turns
}

// evidence is what a failure shows, since the world's files go with it. With no session it has the latest.
func (w *world) evidence(session string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	var text strings.Builder
	sessions := []string{session}
	if session == "" {
		sessions = nil
		for _, j := range w.jobs[max(0, len(w.jobs)-len(w.clients)):] {
			sessions = append(sessions, j.session)
		}
	}
	for _, id := range sessions {
		fmt.Fprintf(&text, "--- session %s\n", id)
		entries, _ := w.store.Events(ctx, id, store.Selection{})
		for _, e := range entries[max(0, len(entries)-60):] {
			if e.Kind == policy.Acted {
				continue
			}
			fmt.Fprintf(&text, "%s %s run %d %s %.7s %.400q\n", e.At.Format("15:04:05.0"), e.Kind, e.Run, e.Worker, e.Head.ID, resources.Tell(e.Event))
		}
	}
	queues, _ := w.store.BusyQueues(ctx)
	for _, queue := range queues {
		jobs, _ := w.store.Jobs(ctx, queue)
		fmt.Fprintf(&text, "--- queue %s: %+v\n", queue, jobs)
	}
	logs := []string{filepath.Join(w.Home, "worker.log")}
	for _, s := range append([]*site{w.server}, w.fleet...) {
		logs = append(logs, s.log.Name())
	}
	for _, log := range logs {
		data, _ := os.ReadFile(log)
		fmt.Fprintf(&text, "--- %s\n%s\n", filepath.Base(log), data[max(0, len(data)-1500):])
	}
	return text.String()
}
