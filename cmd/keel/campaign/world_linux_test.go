package campaign

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	kt "keel/cmd/keel/keeltest"
	"keel/engine"
	"keel/engine/workspace/github/githubtest"
	"keel/policy"
	"keel/policy/plan"
	"keel/store"
)

const (
	poll     = 50 * time.Millisecond
	machines = 2
	// turnCost is the price of the 1000 tokens that the agent reports.
	turnCost = 0.01
)

// world is one team's keel: a server's machine, and on PostgreSQL some enrolled ones.
type world struct {
	*kt.World
	// ctx ends at the first failure.
	ctx             context.Context
	cancel          context.CancelFunc
	storeKind, only string
	seed            uint64
	random          *rand.Rand
	counts          *tally

	store            *store.Store
	github           *githubtest.Server
	remote, postgres string
	server           *site
	fleet            []*site
	clients          []*client
	journal          journal
	// gone names the machines that never returned.
	gone []string
	// owed are edits that the session went on without, which their worker has yet to save.
	owed []edit
	// spent is the cost of the closed sessions.
	spent float64

	mu   sync.Mutex
	jobs []*job
	// closed are the sessions that have passed their last audit.
	closed []string
	told   map[string]bool
	struck []string
}

func newWorld(t *testing.T, storeKind, only string, seed uint64, counts *tally) *world {
	w := &world{World: kt.New(t, "echo hello >readme"), storeKind: storeKind, only: only, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), counts: counts, told: map[string]bool{}}
	w.ctx, w.cancel = context.WithCancel(t.Context())
	w.github, w.remote = githubtest.New(t), filepath.Join(w.Dir, "remote.git")
	w.journal = journal{path: w.Write("journal", ""), turns: map[string]*turn{}}
	notices := httptest.NewServer(http.HandlerFunc(w.hear))
	t.Cleanup(notices.Close)
	w.cast()
	var config strings.Builder
	config.WriteString("prices:\n")
	for _, model := range append(scripts(), "other") {
		fmt.Fprintf(&config, "  - {model: %s, input: %g}\n", model, turnCost*1000)
	}
	w.Env = append(w.Env, "PATH="+w.Dir+"/bin:/usr/bin:/bin", "TMPDIR="+os.TempDir(), "KEEL_CONFIG="+w.Write("config.yaml", config.String()),
		"GIT_CONFIG_GLOBAL="+w.Write(".gitconfig", fmt.Sprintf("[url %q]\ninsteadOf = %s\n", w.remote, githubtest.RemoteURL)),
		"KEEL_PROVIDERS_CLAUDE_PATH="+w.Dir+"/bin/claude", "KEEL_DEFAULT_PROVIDER=claude", "KEEL_WORKER_LEASE="+lease.String(),
		"KEEL_GITHUB_API_URL="+w.github.URL, "GH_TOKEN="+githubtest.Token, "KEEL_NOTIFY_WEBHOOK="+notices.URL)
	if storeKind == "postgres" {
		w.startPostgres()
	}
	w.server = w.newSite("server")
	w.Home = w.server.home
	w.store = w.Store()
	t.Cleanup(w.powerOff)

	w.Sh("git clone -q --bare . " + w.remote)
	w.clients = []*client{w.newClient(0, "local"), w.newClient(1, "local")}
	if w.postgres != "" {
		w.clients[1] = w.newClient(1, "fleet")
		w.clients = append(w.clients, w.newClient(2, "fleet"))
		for range machines {
			w.fleet = append(w.fleet, w.boot())
		}
	}
	return w
}

// cast installs the agent, its plan and the check.
func (w *world) cast() {
	for name, source := range map[string]string{"claude": "agent.sh", "check": "check.sh"} {
		script, err := os.ReadFile(filepath.Join("testdata", source))
		w.must(err)
		w.Write("bin/"+name, string(script))
	}
	proposal := plan.Plan{Objective: "Make both parts", Requirements: []plan.Requirement{{Text: "Both parts exist"}}}
	for _, id := range []string{"a", "b"} {
		files := []string{"work-" + id}
		proposal.Nodes = append(proposal.Nodes, plan.Node{ID: id, Title: "Make " + id, Files: files, Verify: []string{"check work-" + id}, Contract: &plan.Contract{Out: files}})
	}
	outcome, err := json.Marshal(policy.Outcome{Status: policy.OutcomeDone, Plan: &proposal})
	w.must(err)
	w.Write("plan", strings.ReplaceAll(string(outcome), `"`, `\"`)+"\n")
	w.must(os.Mkdir(filepath.Join(w.Dir, "locks"), 0o700))
}

func (w *world) startPostgres() {
	// The server may run as another user, who cannot enter the test's own folders.
	w.postgres = filepath.Join(os.TempDir(), fmt.Sprint("postgres-", w.seed))
	w.Env = append(w.Env, "KEEL_DATABASE_URL="+w.controlPostgres("start"))
	w.T.Cleanup(func() { w.controlPostgres("stop") })
}

func (w *world) controlPostgres(command string) string {
	var said strings.Builder
	cmd := exec.Command(filepath.Join(kt.Root(), ".ci/postgres"), command, w.postgres)
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		w.T.Fatal(err, &said)
	}
	return strings.TrimSpace(string(out))
}

// hear takes a notice from the webhook.
func (w *world) hear(_ http.ResponseWriter, r *http.Request) {
	var notice engine.Notice
	if json.NewDecoder(r.Body).Decode(&notice) == nil && notice.State == policy.Done {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.told[notice.Session] = true
	}
}

// campaign strikes while the clients work, and then lets the work end.
func (w *world) campaign() {
	var working sync.WaitGroup
	defer working.Wait()
	defer w.cancel()
	open, closeShop := context.WithCancel(w.ctx)
	defer closeShop()
	for _, c := range w.clients {
		working.Go(func() { c.work(open) })
	}
	kinds, began := w.kinds(), time.Now()
	for i := 0; (i < *faults || *faults == 0 && i < len(kinds)) && w.ctx.Err() == nil && (*until == 0 || time.Since(began) < *until); i++ {
		if i%len(kinds) == 0 {
			w.random.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
		}
		w.strike(kinds[i%len(kinds)], i < len(kinds))
		w.audit()
	}
	closeShop()
	working.Wait()
	w.finalAudit()
}

func (w *world) must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// fail ends the campaign in this world, and tells all that is known of the session, if there is one.
func (w *world) fail(session, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return
	}
	w.cancel()
	w.T.Errorf("%s\nThe last faults: %s\nTo replay: go test ./cmd/keel/campaign -timeout 0 -v -store %s -seed %d -faults %d -lease %s -only %q\n%s",
		fmt.Sprintf(format, args...), strings.Join(w.struck[max(0, len(w.struck)-6):], "; "), w.storeKind, w.seed, len(w.struck), *lease, w.only, w.evidence(session))
}

// await reports whether the condition came to hold. If it does not in time, the campaign fails.
func (w *world) await(session, otherwise string, holds func() bool) bool {
	for began := time.Now(); w.ctx.Err() == nil; w.sleep(poll) {
		if holds() {
			return true
		} else if time.Since(began) > *patience {
			w.fail(session, "%s", otherwise)
		}
	}
	return false
}

func (w *world) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-w.ctx.Done():
	}
}

// processes lists those of the world's whose arguments hold the text, and that have those variables.
func (w *world) processes(text string, env ...string) []proc {
	return slices.DeleteFunc(processes(text), func(p proc) bool {
		return slices.ContainsFunc(append(env, "HOME="+w.Dir), func(entry string) bool { return !strings.Contains(p.env, "\x00"+entry+"\x00") })
	})
}

func (w *world) powerOff() {
	for _, s := range w.fleet {
		s.powerOff()
	}
	for left := w.processes(""); len(left) > 0; left = w.processes("") {
		signal(left, unix.SIGKILL)
	}
}
