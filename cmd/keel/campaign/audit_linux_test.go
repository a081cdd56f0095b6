package campaign

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"keel/engine/workspace/github/githubtest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/store"
	"keel/tools"
)

// books are keel's records of one job, as of one moment.
type books struct {
	job
	policy.Session
	log   []store.Entry
	turns []store.Turn
	// ends holds the event that ended each turn, by the journal's name for it.
	ends map[string]policy.Event
}

// audit checks every invariant on every job, until that has finished and passed once more.
func (w *world) audit() {
	w.mu.Lock()
	jobs := slices.Clone(w.jobs)
	w.mu.Unlock()
	var ended []string
	for _, j := range jobs {
		var b books
		if !w.await(j.session, "the store cannot be read", func() bool { return w.readBooks(j, &b) == nil }) {
			return
		}
		w.journal.read()
		for _, check := range []func(books) error{w.callsAreKept, w.turnsRanAlone, w.doneHasEvidence, w.editsAreKept, w.onePullRequest, w.costsAddUp} {
			if err := check(b); err != nil {
				w.fail(j.session, "%v", err)
			}
		}
		for name := range b.ends {
			ended = append(ended, name)
		}
		if b.finished && w.ctx.Err() == nil {
			w.mu.Lock()
			w.jobs, w.closed = slices.DeleteFunc(w.jobs, func(other *job) bool { return other == j }), append(w.closed, b.ID)
			w.mu.Unlock()
		}
	}
	w.await("", "orphan process: a child of an agent outlives its turn", func() bool {
		return !slices.ContainsFunc(w.processes("\x00sleep\x003600\x00"), func(p proc) bool {
			return slices.ContainsFunc(ended, func(name string) bool { return strings.Contains(p.env, "\x00TURN="+name+"\x00") })
		})
	})
	w.owed = slices.DeleteFunc(w.owed, w.settled)
}

func (w *world) readBooks(j *job, b *books) (err error) {
	w.mu.Lock()
	*b = books{job: *j, ends: map[string]policy.Event{}}
	w.mu.Unlock()
	if b.Session, err = w.store.Session(w.ctx, j.session); errors.Is(err, store.ErrNotFound) {
		w.fail("", "acknowledged call lost: there is no session %s", j.session)
	}
	var logErr, turnsErr error
	b.log, logErr = w.store.Events(w.ctx, j.session, store.Selection{Limit: int(b.Seq)})
	b.turns, turnsErr = w.store.Turns(w.ctx, j.session)
	for _, e := range b.log {
		if e.Result != nil {
			b.ends[fmt.Sprint(b.ID, "-", e.Run)] = e.Event
		}
	}
	return errors.Join(err, logErr, turnsErr)
}

func (b books) count(match func(policy.Event) bool) (n int) {
	for _, e := range b.log {
		if match(e.Event) {
			n++
		}
	}
	return n
}

func (w *world) callsAreKept(b books) error {
	var heard []string
	for _, t := range w.journal.of(b.ID) {
		heard = append(heard, t.heard...)
	}
	for _, word := range b.words {
		text := "[word-" + word + "]"
		if n := b.count(func(e policy.Event) bool {
			return e.Input != nil && e.Input.Text == text || e.Answer != nil && e.Answer.Text == text
		}); n != 1 {
			return fmt.Errorf("acknowledged call lost or doubled: %s is in the log %d times", text, n)
		} else if b.finished && !slices.Contains(heard, word) {
			return fmt.Errorf("acknowledged call lost: no agent was told %s", text)
		}
	}
	for _, id := range b.decisions {
		if n := b.count(func(e policy.Event) bool { return e.Answer != nil && e.Answer.Decision == id }); n != 1 {
			return fmt.Errorf("acknowledged call lost or doubled: %s has %d answers", id, n)
		}
	}
	if b.pullRequest != "" && !slices.ContainsFunc(b.Deliveries, func(d policy.Delivery) bool { return d.Where == b.pullRequest }) {
		return errors.New("acknowledged call lost: the delivery is not recorded")
	} else if b.finished && b.State() != policy.Done {
		return fmt.Errorf("acknowledged call lost: the session was done, and is %s", b.State())
	}
	return nil
}

// turnsRanAlone relies on a lock for each node, which an agent holds for as long as it lives.
func (w *world) turnsRanAlone(b books) error {
	for name, t := range w.journal.of(b.ID) {
		if t.overlapped != "" || t.starts > 1 {
			return fmt.Errorf("two live turns: %s started %d times, and found %q taken", name, t.starts, t.overlapped)
		}
	}
	return nil
}

func (w *world) doneHasEvidence(b books) error {
	passes := func(proof *policy.Proof, head policy.Commit) bool {
		return proof != nil && proof.Tree == head.Tree && len(proof.Evidence) > 0 &&
			!slices.ContainsFunc(proof.Evidence, func(e policy.Evidence) bool { return e.Result != policy.Passed || e.Tree != head.Tree })
	}
	for _, n := range b.Nodes {
		proved := func(e policy.Event) bool { return e.Kind == policy.Merged && e.Node == n.ID && passes(e.Proof, e.Head) }
		if n.State == policy.NodeDone && n.Slot != "" && b.count(proved) == 0 {
			return fmt.Errorf("done without evidence: node %s", n.ID)
		}
	}
	if b.State() == policy.Done && !passes(b.Proof, b.Head) {
		return errors.New("done without evidence: the session's proof is not a pass of its head")
	} else if !b.finished {
		return nil
	}
	latest := map[string]string{}
	for _, e := range edits(b.repo, b.Branch) {
		latest[e.file] = e.turn
	}
	for file, name := range latest {
		if !w.journal.turn(name).passed {
			return fmt.Errorf("done without evidence: no check has passed %s as the branch has it", file)
		}
	}
	if len(latest) == 0 {
		return errors.New("done without evidence: the branch has no work")
	}
	return nil
}

// edit is a line that a turn added to a file.
type edit struct{ turn, file string }

func git(repo string, args ...string) string {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = repo, gittest.Env()
	out, _ := cmd.Output() // What git cannot read is missing.
	return string(out)
}

// edits lists those that the revisions hold, in order.
func edits(repo string, revisions ...string) (all []edit) {
	for line := range strings.Lines(git(repo, slices.Concat([]string{"grep", "-e", " "}, revisions, []string{"--", "work*"})...)) {
		parts := strings.SplitN(line, ":", 3)
		all = append(all, edit{strings.Fields(parts[2])[0], parts[1]})
	}
	return all
}

// editsAreKept wants each edit on the branch. Only an enrolled worker's turn whose commit keel never got may be elsewhere.
func (w *world) editsAreKept(b books) error {
	if !b.finished {
		return nil
	}
	kept := edits(b.repo, b.Branch)
	for name, t := range w.journal.of(b.ID) {
		switch e := (edit{name, t.edited}); {
		case t.edited == "":
		case slices.Contains(kept, e):
			w.counts.add("edits on their branch", 1)
		case t.machine == w.server.name || b.ends[name].Head.ID != "":
			return fmt.Errorf("edit lost: that of %s on %s is not on the branch", name, t.machine)
		default:
			w.owed = append(w.owed, e)
		}
	}
	return nil
}

// settled reports whether an owed edit is saved on the remote, or went with its machine. Until then it has to be in a worktree.
func (w *world) settled(e edit) bool {
	session, machine := policy.SessionOf(e.turn), w.journal.turn(e.turn).machine
	var worktrees []string
	if i := slices.IndexFunc(w.fleet, func(s *site) bool { return s.name == machine }); i >= 0 {
		worktrees, _ = filepath.Glob(filepath.Join(w.fleet[i].home, "worktrees", session+"*", e.file))
	}
	saved := strings.Fields(git(w.remote, "for-each-ref", "--format=%(objectname)", "refs/keel/"+session+"/saved-*"))
	switch {
	case len(saved) > 0 && slices.Contains(edits(w.remote, saved...), e):
		w.counts.add("edits saved on the remote", 1)
	case slices.Contains(w.gone, machine):
		w.counts.add("edits of a cut-off turn that went with its machine", 1)
	case len(worktrees) == 0:
		w.fail(session, "edit lost: that of %s on %s is neither saved nor in a worktree", e.turn, machine)
	default:
		return false
	}
	return true
}

func (w *world) onePullRequest(b books) error {
	pulls := slices.DeleteFunc(w.github.PullRequests(), func(p githubtest.PullRequest) bool { return p.Title != b.goal })
	if len(pulls) > 1 || b.pullRequest != "" && len(pulls) == 0 {
		return fmt.Errorf("second pull request, or none: there are %d", len(pulls))
	} else if b.pullRequest != "" && b.finished && strings.TrimSpace(git(w.remote, "rev-parse", pulls[0].Head)) != b.Head.ID {
		return errors.New("done without evidence: the pull request is of another commit")
	}
	return nil
}

func same(a, b float64) bool { return math.Abs(a-b) < turnCost/100 }

// costsAddUp holds each turn to what its agent spent, and the session to the sum of its turns.
// A turn whose worker was lost may have been booked before its agent could be heard.
func (w *world) costsAddUp(b books) error {
	sum, unheard := 0.0, 0
	for name, end := range b.ends {
		cost, t := end.Result.Usage.CostUSD, w.journal.turn(name)
		i := slices.IndexFunc(b.turns, func(row store.Turn) bool { return row.Turn == end.Turn })
		heard := b.count(func(e policy.Event) bool { return e.Run == end.Run && e.Activity != nil && e.Activity.Usage != nil }) > 0
		switch sum += cost; {
		case i < 0 || !same(b.turns[i].CostUSD, cost):
			return fmt.Errorf("costs do not add up: the table and the log differ on %s", name)
		case same(cost, turnCost) && t.starts > 0, cost == 0 && !t.spent:
		case cost == 0 && end.Kind == policy.Lost && !heard:
			unheard++
		default:
			return fmt.Errorf("costs do not add up: %s is booked at %g", name, cost)
		}
	}
	if !same(b.Spent.CostUSD, sum) {
		return fmt.Errorf("costs do not add up: the session has %g, and its turns %g", b.Spent.CostUSD, sum)
	} else if !b.finished {
		return nil
	}
	for name := range w.journal.of(b.ID) {
		if _, booked := b.ends[name]; !booked {
			return fmt.Errorf("costs do not add up: %s ran, and is not booked", name)
		}
	}
	w.spent += sum
	w.counts.add("turns", len(b.ends))
	w.counts.add("turns whose worker was lost", b.count(func(e policy.Event) bool { return e.Kind == policy.Lost && e.Turn > 0 }))
	w.counts.add("turns whose worker was lost before it could record their cost", unheard)
	return nil
}

// finalAudit is of a world at rest.
func (w *world) finalAudit() {
	w.await("", "edit lost: a worker never saves it", func() bool { w.audit(); return len(w.owed) == 0 })
	w.await("", "a job stays on its queue", func() bool {
		queues, err := w.store.BusyQueues(w.ctx)
		return err == nil && len(queues) == 0
	})
	if headings, err := w.store.Headings(w.ctx, store.Filter{}); len(headings) != len(w.closed) {
		w.fail("", "acknowledged call doubled: %d jobs have %d sessions (%v)", len(w.closed), len(headings), err)
	}
	w.mu.Lock()
	untold := slices.IndexFunc(w.closed, func(id string) bool { return !w.told[id] })
	w.mu.Unlock()
	if untold >= 0 {
		w.fail(w.closed[untold], "no notice told of the session's end")
	}
	type costs struct {
		Items []struct {
			Agent string
			Cost  float64 `json:"cost_usd"`
		}
	}
	page, _ := insist[struct{ Data costs }](w.clients[0], "", "read", tools.ReadIn{URI: "keel://costs"})
	shown := 0.0
	for _, line := range page.Data.Items {
		if line.Agent != "" {
			shown += line.Cost
		}
	}
	if !same(shown, w.spent) {
		w.fail("", "costs do not add up: keel://costs has %g, and the sessions %g", shown, w.spent)
	}
	for _, c := range w.clients {
		c.vanish()
	}
	for _, s := range w.fleet {
		s.powerOff()
	}
	signal(w.workers(w.server), unix.SIGTERM)
	w.await("", "orphan process: one outlives every keel", func() bool { return len(w.processes("")) == 0 })
}
