package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Fleet holds the terms of a session whose jobs go to enrolled workers.
type Fleet struct {
	// URL is the git remote through which its commits travel, without any password. It is empty with no repository.
	URL string `json:"url,omitempty"`
	// Labels are what every one of its jobs needs of a worker.
	Labels []string `json:"labels,omitempty"`
}

// Worker is an enrolled worker.
type Worker struct {
	Name     string   `json:"name"`
	Labels   []string `json:"labels,omitempty"`
	Capacity int      `json:"capacity"`
	// Draining says that it finishes its jobs, and takes no more.
	Draining bool `json:"draining,omitempty"`
}

// MaxWorkerName leaves room for the rest of its queue's name.
const MaxWorkerName = 40

// Validate refuses a name or a label that could not be asked for.
func (w Worker) Validate() error {
	if name := Slug(w.Name, MaxWorkerName); name != w.Name || strings.Contains(name, "_") || name == "" {
		return fmt.Errorf("%q is no name for a worker: use up to %d letters, digits and -", w.Name, MaxWorkerName)
	}
	return validLabels(w.Labels)
}

func validLabels(labels []string) (err error) {
	for _, label := range labels {
		err = errors.Join(err, ValidName(label))
	}
	return err
}

// Only is the label that the named worker alone has.
func Only(worker string) string { return "worker:" + worker }

// Fits reports whether the worker has every label.
func (w Worker) Fits(needs []string) bool {
	return !slices.ContainsFunc(needs, func(need string) bool { return need != Only(w.Name) && !slices.Contains(w.Labels, need) })
}

// For lists the labels that a member's turns need.
func (f Fleet) For(member Member) []string {
	needs := slices.Clone(f.Labels)
	for _, runner := range member.Runners() {
		if p := runner.Agent.Provider; p != Custom && p != API {
			needs = append(needs, string(runner.Agent.Provider))
		}
	}
	return distinct(needs)
}

// Wants lists the labels that a run needs. A job that is no run needs none.
func (s Session) Wants(run int) (needs []string) {
	n := s.RunOf(run)
	if n == nil {
		return nil
	}
	var member Member
	if n.Run.Duty.IsTurn() {
		member = s.Member(n.Run.Agent)
	}
	if needs = s.Fleet.For(member); s.Holder(n) != "" {
		needs = append(needs, Only(s.Holder(n)))
	}
	return needs
}

// Holder is the worker that alone has the commit that the node works on, or "" if that is on the remote.
func (c Case) Holder(n *Node) string {
	if n == nil {
		return ""
	} else if n.Kind == Consultation {
		return c.Holder(c.Node(n.Parent))
	}
	return cmp.Or(n.Holder, c.Nodes[0].Holder)
}

// LastWorker is the worker that is likeliest to have what a run works on.
func (c Case) LastWorker(run int) string {
	if n := c.RunOf(run); n != nil && n.Worker != "" {
		return n.Worker
	}
	return c.Nodes[0].Worker
}

// Keeps reports whether a worker is to keep its worktree of a slot, since a node may come back to it.
func (c Case) Keeps(worker, slot string) bool {
	return slices.ContainsFunc(c.Nodes, func(n *Node) bool {
		return n.Writes() && n.Slot == slot && (n.Holder == worker || n.Worker == worker && !n.Landed && !c.State().Ended())
	})
}

// Branches gives the head of each slot whose work is on no other branch. The slot "" is the session's own.
func (c Case) Branches() map[string]Commit {
	heads := map[string]Commit{}
	for _, n := range c.Nodes {
		if n.Slot != "" && !n.Landed && n.Turns > 0 && n.Holder == "" {
			heads[n.Slot] = n.Head
		}
	}
	if c.Nodes[0].Holder == "" {
		heads[""] = c.Head
	}
	return heads
}

// Place picks the worker for a job, or "" if none that fits has room. jobs counts what each has in hand.
// The one that ran the node before comes first, since it has the worktree and the agent's conversation.
func Place(workers []Worker, jobs map[string]int, needs []string, before string) (name string) {
	least := 1.0
	for _, w := range workers {
		load := float64(jobs[w.Name]) / float64(w.Capacity)
		switch {
		case w.Draining || load >= 1 || !w.Fits(needs):
		case w.Name == before:
			return before
		case load < least:
			name, least = w.Name, load
		}
	}
	return name
}

// Unstaffed is the refusal to open a session that no enrolled worker could run, or nil.
func Unstaffed(workers []Worker, needs []string) error {
	var have []string
	for _, w := range workers {
		if w.Fits(needs) {
			return nil
		}
		have = append(have, fmt.Sprintf("%s %v", w.Name, w.Labels))
	}
	return fmt.Errorf("no enrolled worker has the labels %v: start one with `keel worker`. Enrolled now: %s", needs, cmp.Or(List(have, 10), "none"))
}

// Commits lists the commits that the case may still work from.
func (c Case) Commits() (ids []string) {
	ids = []string{c.Base.ID, c.Head.ID}
	for _, n := range c.Nodes {
		if n.Slot != "" && !n.Landed {
			ids = append(ids, n.Start.ID, n.Head.ID)
		}
	}
	return distinct(ids)
}

// Commits lists the commits that the event makes known.
func (e Event) Commits() []string {
	if e.Merge == nil {
		return distinct([]string{e.Head.ID})
	}
	return distinct([]string{e.Head.ID, e.Merge.Joined.ID})
}

func distinct(ids []string) []string {
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}
