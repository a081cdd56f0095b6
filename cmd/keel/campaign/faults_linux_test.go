package campaign

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// agentKill is always aimed.
const agentKill = "kill -9 of an agent"

// kind is a kind of fault, which strikes the server's machine or an enrolled one.
type kind struct {
	name     string
	enrolled bool
	do       func(blow)
}

func (k kind) String() string {
	if k.enrolled {
		return k.name + ", enrolled"
	}
	return k.name + ", local"
}

// blow is one fault. All that is random in it is drawn beforehand, so that a seed always gives the same series.
type blow struct {
	site   *site
	client *client
	// lasts is how long a pause, a partition or a full disk goes on.
	lasts time.Duration
	// harsh has a partition drop its connections, and a full disk leave not one page.
	harsh bool
}

func (w *world) kinds() []kind {
	all := []kind{
		{"kill -9 of a server", false, func(b blow) { w.await("", "no server runs", b.client.killServer) }},
		{"a client vanishes", false, func(b blow) { w.await("", "no server runs", b.client.vanish) }},
		{agentKill, false, w.killAgent},
		{"kill -9 of a worker", false, w.killWorker},
		{"a paused worker", false, w.pauseWorker},
		{"a full disk", false, w.fillDisk},
	}
	if w.postgres != "" {
		all = append(all, []kind{
			{"a PostgreSQL restart", false, func(blow) { w.controlPostgres("restart") }},
			{"a partition", false, w.partition},
			{agentKill, true, w.killAgent},
			{"kill -9 of a worker", true, w.killWorker},
			{"a paused worker", true, w.pauseWorker},
			{"a full disk", true, w.fillDisk},
			{"a partition", true, w.partition},
			{"a machine never returns", true, w.loseMachine},
		}...)
	}
	if all = slices.DeleteFunc(all, func(k kind) bool { return !strings.Contains(k.String(), w.only) }); len(all) == 0 {
		w.T.Fatalf("no kind of fault on %s has %q in its name", w.storeKind, w.only)
	}
	return all
}

// strike deals one fault, after a random wait. An aimed one finds a turn running, and holds all turns while it lasts.
func (w *world) strike(k kind, aimed bool) {
	delay := time.Duration(w.random.Int64N(int64(300 * time.Millisecond)))
	aimed = w.random.IntN(5) == 0 || aimed || k.name == agentKill
	b := blow{client: w.clients[w.random.IntN(len(w.clients))], lasts: time.Duration(w.random.Int64N(int64(time.Second))), harsh: w.random.IntN(2) == 0}
	sites, first := []*site{w.server}, w.random.IntN(machines)
	if k.enrolled {
		sites = slices.Concat(w.fleet[first:], w.fleet[:first])
	}
	if w.random.IntN(6) == 0 || aimed && k.enrolled {
		b.lasts = *lease + 2500*time.Millisecond // Long enough for another keel to take over.
	}
	// Most faults come while keel still recovers from the last.
	if before := w.journal.read().entries; w.random.IntN(4) == 0 {
		w.await("", "the work has stopped", func() bool { return w.journal.read().entries > before })
	}
	w.sleep(delay)
	b.site = sites[0]
	if aimed {
		hold := flock.New(filepath.Join(w.Dir, "hold"))
		w.must(hold.Lock())
		defer func() { _, _ = os.Remove(hold.Path()), hold.Close() }()
		b.site = w.atWork(sites)
	}
	if w.ctx.Err() != nil {
		return
	}
	w.mu.Lock()
	w.struck = append(w.struck, fmt.Sprintf("%s %s (%s)", time.Now().UTC().Format("15:04:05.0"), k, b.site.name))
	w.mu.Unlock()
	k.do(b)
	w.counts.add(w.storeKind+" fault: "+k.String(), 1)
	w.counts.add("faults in all", 1)
}

// atWork returns the first of the sites to have an agent running.
func (w *world) atWork(sites []*site) *site {
	i := 0
	w.await("", "no turn starts", func() bool {
		i = slices.IndexFunc(sites, func(s *site) bool { return len(w.agents(s)) > 0 })
		return i >= 0
	})
	return sites[max(i, 0)]
}

func (w *world) killAgent(b blow) {
	sites := []*site{b.site}
	if b.site != w.server {
		sites = append(sites, w.fleet...)
	}
	w.await("", "no turn starts", func() bool {
		agents := w.agents(w.atWork(sites))
		return signal(agents[:min(len(agents), 1)], unix.SIGKILL)
	})
}

func (w *world) killWorker(b blow) {
	w.await("", "no worker runs", func() bool { return signal(w.workers(b.site), unix.SIGKILL) })
}

// pauseWorker leaves the worker's agents running, as a debugger or a swap storm would.
func (w *world) pauseWorker(b blow) {
	var paused []proc
	w.await("", "no worker runs", func() bool {
		paused = w.workers(b.site)
		return signal(paused, unix.SIGSTOP)
	})
	w.sleep(b.lasts)
	signal(paused, unix.SIGCONT)
}

func (w *world) fillDisk(b blow) {
	room := int64(64 << 10)
	if b.harsh {
		room = 0
	}
	w.must(b.site.resize(room))
	if b.harsh && b.site == w.server {
		w.isToldOfTheDisk()
	}
	w.sleep(min(b.lasts, 2*time.Second))
	w.must(b.site.resize(diskSize))
}

// isToldOfTheDisk sees that a caller who asks about unfinished work learns why it stands still.
func (w *world) isToldOfTheDisk() {
	w.mu.Lock()
	jobs := slices.Clone(w.jobs)
	w.mu.Unlock()
	if len(jobs) == 0 {
		return
	}
	cmd := w.Command("call", "status", fmt.Sprintf(`{"session": %q}`, jobs[len(jobs)-1].session))
	cmd.Env = w.server.env
	out, _ := cmd.CombinedOutput() // An error that names the cause will do.
	if said := string(out); !strings.Contains(said, "is full") && !strings.Contains(said, "no space left") {
		w.fail("", "the caller is not told that the disk is full: %s", said)
	}
}

func (w *world) partition(b blow) {
	b.site.line.cut.Lock()
	defer b.site.line.cut.Unlock()
	if w.sleep(b.lasts); b.harsh {
		b.site.line.reset()
	}
}

func (w *world) loseMachine(b blow) {
	b.site.powerOff()
	w.must(unix.Unmount(b.site.disk, unix.MNT_DETACH))
	i := slices.Index(w.fleet, b.site)
	w.fleet[i] = w.boot()
	w.gone = append(w.gone, b.site.name)
}
