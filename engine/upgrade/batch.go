package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"keel/config/progress"
	"keel/policy"
	"keel/policy/gate"
)

// MaxTargets is the most that one batch takes.
const MaxTargets = 100

// Batch is some upgrades, each tried alone on the same commit.
type Batch struct {
	Counts   map[gate.Class]int `json:"counts"`
	Upgrades []Entry            `json:"upgrades" jsonschema_description:"Safest first."`
}

// Entry is one upgrade of a batch.
type Entry struct {
	Target   string     `json:"target"`
	From     string     `json:"from,omitempty"`
	To       string     `json:"to,omitempty"`
	Risk     float64    `json:"risk"`
	Outcome  gate.Class `json:"outcome" jsonschema:"enum=auto-merge,enum=needs-review,enum=blocked,enum=not-run,enum=pinned,enum=up-to-date"`
	Reason   string     `json:"reason,omitempty"`
	Proposal *Proposal  `json:"proposal,omitempty"`

	trial *trial
}

// Proposal is a pull request that is ready to be made. keel pushes nothing.
type Proposal struct {
	Branch string `json:"branch,omitempty"`
	Title  string `json:"title,omitempty"`
	Body   string `json:"body,omitempty"`
	Patch  string `json:"patch,omitempty" jsonschema_description:"A file with the change, for git apply."`
}

// Batch tries the safest first, so that a budget that runs out has gone to those most likely to merge. Zero seconds means 1,800.
func (u *Upgrader) Batch(ctx context.Context, texts []string, seconds int, each Limits) (Batch, error) {
	step := progress.Begin(ctx, "Ranking the upgrades")
	defer step.End()
	if len(texts) == 0 || len(texts) > MaxTargets {
		return Batch{}, fmt.Errorf("a batch takes 1 to %d targets, such as express@5", MaxTargets)
	}
	deadline := time.Now().Add(Limits{MaxSeconds: cmp.Or(seconds, 1800)}.time())
	entries, err := u.rank(ctx, texts, deadline)
	if err != nil {
		return Batch{}, err
	}
	batch := Batch{Counts: map[gate.Class]int{}, Upgrades: entries}
	for i := range entries {
		if entries[i].Outcome == "" {
			step.Say(fmt.Sprintf("Upgrade %d of %d: %s", i+1, len(entries), entries[i].Target))
			u.settle(ctx, &entries[i], deadline, each)
		}
		batch.Counts[entries[i].Outcome]++
	}
	return batch, ctx.Err()
}

const outOfTime = "The batch's time ran out first: raise maxSeconds, or try it alone."

// rank surveys every target. One that cannot be found costs only its own place.
func (u *Upgrader) rank(ctx context.Context, texts []string, deadline time.Time) ([]Entry, error) {
	var targets []Target
	var entries []Entry
	for _, text := range texts {
		target, err := ParseTarget(text, "")
		if err != nil {
			return nil, err
		} else if !slices.Contains(targets, target) {
			targets, entries = append(targets, target), append(entries, Entry{Target: strings.TrimSpace(text), Risk: 1})
		}
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(4)
	for i, target := range targets {
		group.Go(func() (err error) {
			e := &entries[i]
			switch e.trial, err = u.survey(ctx, target, true); {
			case err != nil && ctx.Err() != nil:
				e.Outcome, e.Reason = gate.NotRun, outOfTime
			case err != nil:
				e.Outcome, e.Reason = gate.Blocked, policy.Clip(err.Error(), 1000)
			default:
				e.From, e.To, e.Risk, e.Reason = e.trial.From, e.trial.To, e.trial.Risk, e.trial.Summary
				e.Outcome = map[Status]gate.Class{Pinned: gate.Held, UpToDate: gate.UpToDate}[e.trial.Status]
			}
			return nil
		})
	}
	_ = group.Wait() // Each failure is in its entry.
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Risk, b.Risk) })
	return entries, nil
}

func (u *Upgrader) settle(ctx context.Context, e *Entry, deadline time.Time, each Limits) {
	t, own := e.trial, time.Now().Add(each.time())
	cut := deadline.Before(own)
	if cut {
		own = deadline
	}
	err := context.DeadlineExceeded
	if time.Until(own) >= time.Second && ctx.Err() == nil {
		err = u.prove(ctx, t, "", each.MaxTests, own)
	}
	switch {
	case cut && (t.late || errors.Is(err, context.DeadlineExceeded)):
		e.Outcome, e.Reason = gate.NotRun, outOfTime
	case err != nil:
		e.Outcome, e.Reason = gate.Blocked, policy.Clip(err.Error(), 1000)
	case t.Status == UpToDate:
		e.Outcome, e.Reason = gate.UpToDate, t.Summary
		return
	default:
		tried := gate.Tried{Exposure: t.exposure, Verdict: t.Verdict, Why: t.Summary}
		if i := slices.IndexFunc(u.rules.AlwaysReview, func(glob gate.Glob) bool { return listed(string(glob), t.Bump) }); i >= 0 {
			tried.Reserved = u.rules.AlwaysReview[i]
		}
		e.Outcome, e.Reason = u.rules.Classify(tried)
	}
	e.Proposal = &Proposal{
		Branch: "upgrade/" + policy.Slug(family(t.Bump), 60) + "-" + policy.Slug(t.To, 40), Title: t.Title(), Patch: t.Patch,
		Body: fmt.Sprintf("%s. keel classed it as **%s**, on commit %.12s.\n\n%s\n", t.Title(), e.Outcome, u.base.ID, policy.Fenced(policy.Clip(e.Reason+"\n\n"+t.Tell(), 4000))),
	}
}

// Tell gives a scope in words, less the tests' output.
func (s Scope) Tell() string {
	var importers []string
	for _, use := range s.Importers {
		importers = append(importers, use.Path)
	}
	lines := []string{
		fmt.Sprintf("%s%s: %s (jump %s, risk %.2f)", TellNotes("Read first:", s.Pins), s.Title(), s.Status, s.Jump, s.Risk),
		fmt.Sprintf("importers (%d): %s", s.ImporterCount, policy.List(importers, 10)),
		fmt.Sprintf("blast radius: %d", s.BlastRadius.Count),
		fmt.Sprintf("untested (%d): %s", s.Untested.Count, policy.List(s.Untested.Files, 10)),
	}
	for _, c := range s.Conflicts {
		lines = append(lines, c.Kind+" conflict: "+c.Detail)
	}
	if p := s.Tests; p != nil {
		lines = append(lines, "with the bump: "+p.Tests.Tell())
	}
	return strings.Join(lines, "\n")
}
