package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/config/progress"
	"keel/engine/check"
	"keel/engine/code"
	"keel/policy"
	"keel/policy/gate"
)

// Status is what came of an upgrade.
type Status string

// The statuses. Only Green says that tests ran with the new version, and that none fails for it.
const (
	Scoped   Status = "scoped"
	Green    Status = "green"
	Broken   Status = "broken"
	Unproven Status = "unproven"
	Pinned   Status = "pinned"
	UpToDate Status = "up-to-date"
)

// Limits cap one upgrade. Zero is no cap on tests, and five minutes.
type Limits struct{ MaxTests, MaxSeconds int }

func (l Limits) time() time.Duration {
	return time.Duration(min(cmp.Or(l.MaxSeconds, 300), 1<<30)) * time.Second
}

// Scope is what an upgrade reaches, and what it breaks.
type Scope struct {
	Pins []Note `json:"pins,omitempty" jsonschema_description:"Decisions that this upgrade may reverse. Read them first."`
	policy.Bump
	Status  Status       `json:"status" jsonschema:"enum=scoped,enum=green,enum=broken,enum=unproven,enum=pinned,enum=up-to-date"`
	Verdict gate.Outcome `json:"verdict" jsonschema:"enum=pass,enum=warn,enum=block"`
	Summary string       `json:"summary"`
	Jump    gate.Jump    `json:"jump"`
	Risk    float64      `json:"risk"`

	ImporterCount int           `json:"importer_count"`
	Importers     []code.Use    `json:"importers,omitempty"`
	BlastRadius   code.FileList `json:"blast_radius" jsonschema_description:"The importers, and all that import them."`
	Untested      code.FileList `json:"untested" jsonschema_description:"The part of it that no test reaches."`

	Conflicts []Conflict       `json:"conflicts,omitempty"`
	Tests     *check.Preflight `json:"tests,omitempty"`
	Reasons   []gate.Reason    `json:"reasons,omitempty"`
	Patch     string           `json:"patch,omitempty" jsonschema_description:"A file with the whole change, for git apply."`
	Notice    string           `json:"notice,omitempty"`
}

// trial is an upgrade under way.
type trial struct {
	Scope
	exposure gate.Exposure
	repairs  []Note
	// surface is the base's at first, and then that of head, the commit that is judged.
	surface surface
	head    policy.Commit
	// undone says how head gets round the bump.
	undone string
	late   bool
}

// survey works from the commit, the graph and the ledger. Only with resolve does it ask the registry.
func (u *Upgrader) survey(ctx context.Context, target Target, resolve bool) (*trial, error) {
	b, err := u.find(ctx, target)
	if err != nil {
		return nil, err
	}
	pinned := u.held(b) != nil
	if b.To = target.version; resolve && !pinned {
		if err := u.resolve(ctx, &b, target.version); err != nil {
			return nil, err
		}
	}
	s := surfaceOf(u.files, u.graph, b)
	t := &trial{surface: s, Scope: Scope{
		Bump: b, Status: Scoped, Verdict: gate.Warn, Jump: jumpOf(b.From, b.To), ImporterCount: len(s.uses), Importers: s.uses,
		BlastRadius: fileList(s.reached), Untested: fileList(s.untested), Summary: "Nothing was installed or run, so nothing is proved.",
	}}
	t.Pins, t.repairs, err = u.recall(b, s.importers())
	t.exposure = gate.Exposure{Files: s.sourceFiles(), Reached: len(s.reached), Untested: len(s.untested), Jump: t.Jump, Decisions: len(t.Pins)}
	t.Risk = t.exposure.Risk()
	if pinned {
		t.end(Pinned, gate.Block, gate.File+" pins it: "+t.Pins[0].Text)
	} else if resolve && b.NewPath == "" && (b.From == b.To || target.version == latest && compare(b.From, b.To) > 0) {
		t.end(UpToDate, gate.Pass, b.Package+" is at "+b.From+" already.")
	}
	return t, err
}

func fileList(names []string) code.FileList {
	return code.FileList{Count: len(names), Files: append([]string{}, names...)}
}

func (t *trial) end(status Status, verdict gate.Outcome, summary string) {
	t.Status, t.Verdict, t.Summary = status, verdict, summary
}

// Scope finds what an upgrade reaches. Unless only that is asked, it then makes the bump, and runs the tests.
func (u *Upgrader) Scope(ctx context.Context, target Target, only bool, l Limits) (Scope, error) {
	defer progress.Begin(ctx, "Trying the upgrade").End()
	t, err := u.try(ctx, target, !only, "", l)
	if err != nil {
		return Scope{}, err
	}
	return t.Scope, nil
}

func (u *Upgrader) try(ctx context.Context, target Target, run bool, patch string, l Limits) (*trial, error) {
	deadline := time.Now().Add(l.time())
	asking, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	t, err := u.survey(asking, target, run)
	if err != nil {
		return nil, err
	}
	if edited, _ := u.runner.Repo.Uncommitted(ctx); len(edited) > 0 {
		t.Notice = fmt.Sprintf("This is about commit %.12s, without the uncommitted changes to %s.", u.base.ID, policy.Headline(policy.List(edited, 5), 500))
	}
	if run && t.Status == Scoped {
		err = u.prove(ctx, t, patch, l.MaxTests, deadline)
	}
	return t, err
}

// prove makes the bump, with a patch if there is one, and judges it.
func (u *Upgrader) prove(ctx context.Context, t *trial, patch string, maxTests int, deadline time.Time) (err error) {
	installing, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	t.head, t.Conflicts, err = u.bump(installing, t.Bump, patch)
	if err != nil && ctx.Err() == nil && (installing.Err() != nil || errors.Is(err, context.DeadlineExceeded)) {
		t.late = true
		t.end(Unproven, gate.Block, "The time ran out during the install: raise maxSeconds.")
		return nil
	} else if err != nil {
		return err
	}
	files, graph, err := u.read(ctx, t.head)
	if err != nil {
		return err
	}
	if t.surface = surfaceOf(files, graph, t.Bump); blocked(t.Conflicts) {
		t.end(Broken, gate.Block, "The installer refuses the new version, so no test ran.")
		return nil
	} else if t.head.Tree == u.base.Tree {
		t.end(UpToDate, gate.Pass, "The manifests ask for "+t.Name()+" "+t.To+" already.")
		return nil
	} else if t.undone = u.undone(t.surface, t.Bump); t.undone != "" {
		t.end(Broken, gate.Block, t.undone)
		return nil
	}
	v, err := u.vetting(t.head, t.Bump).Verdict(ctx, check.Query{
		From: u.base, To: t.head, First: t.surface.tests, Checks: u.Checks, Fresh: true, MaxTests: maxTests, MaxSeconds: max(1, int(time.Until(deadline).Seconds())),
	})
	if err != nil {
		return err
	}
	t.surface.trace(v.Preflight.Failures)
	t.Tests, t.Reasons, t.late = &v.Preflight, v.Reasons, v.Preflight.Status == policy.TimedOut
	t.judge(v)
	t.Patch, err = u.keep(ctx, t.head)
	return err
}

// bump takes a patch against the base, so that the installer sees its edits to manifests, or else against the bump.
func (u *Upgrader) bump(ctx context.Context, b policy.Bump, patch string) (policy.Commit, []Conflict, error) {
	on, refused := u.runner.Repo.Apply(ctx, u.base.ID, []byte(patch))
	if refused != nil {
		bumped, _, err := u.Make(ctx, u.base, b)
		if err != nil {
			return bumped, nil, err
		}
		if on, err = u.runner.Repo.Apply(ctx, bumped.ID, []byte(patch)); err != nil {
			return on, nil, refused
		}
	}
	return u.Make(ctx, on, b)
}

// judge holds the rule that what could not be checked is never green.
func (t *trial) judge(v check.Verdict) {
	p, broken := v.Preflight, len(v.Preflight.Failures) > 0
	var doubts, remarks []string
	// failed counts the suites that fail at the base too, and excused those of them that can hide nothing new.
	failed, excused := 0, 0
	for _, run := range p.Runs {
		switch {
		case run.Result == policy.Failed && run.FailsAtBase:
			failed++
		case run.Result == policy.Failed:
			broken = true
		case run.Result != policy.Passed:
			doubts = append(doubts, run.Name+": "+cmp.Or(run.Detail, string(run.Result)))
		}
	}
	for _, r := range v.Reasons {
		switch r.Rule {
		case "base-failures":
			excused++
		case "runner-unsupported", "forbidTruncatedSim":
			doubts = append(doubts, r.Detail)
		}
		if r.Outcome != gate.Pass {
			remarks = append(remarks, r.Detail)
		}
	}
	switch {
	case failed > excused:
		doubts = append(doubts, p.Detail)
	case len(p.Runs) == 0 || failed > 0 && p.Tests.Passed == 0:
		doubts = append(doubts, "No test passed.")
	case t.surface.unreached():
		doubts = append(doubts, unreached)
	}
	for _, c := range t.Conflicts {
		remarks = append(remarks, c.Detail)
	}
	said := policy.Clip(strings.Join(remarks, " "), 1000)
	switch {
	case broken:
		t.end(Broken, gate.Block, said)
	case len(doubts) > 0:
		t.end(Unproven, cmp.Or(map[gate.Outcome]gate.Outcome{gate.Pass: gate.Warn}[v.Verdict], v.Verdict), "It could not be checked. "+policy.Clip(strings.Join(doubts, " "), 1000))
	case v.Verdict == gate.Block:
		t.end(Broken, gate.Block, said)
	case len(remarks) > 0:
		t.end(Green, gate.Warn, "No test fails for the upgrade. "+said)
	case slices.ContainsFunc(t.Pins, func(n Note) bool { return n.Through == "" }):
		t.end(Green, gate.Warn, "The tests pass, and a recorded decision names the package.")
	default:
		t.end(Green, gate.Pass, "The tests pass with "+t.Name()+" "+t.To+".")
	}
}

// keep writes a commit's change beside the logs of checks, and so for as long as they last.
func (u *Upgrader) keep(ctx context.Context, commit policy.Commit) (string, error) {
	dir := filepath.Join(u.runner.Dir, "logs")
	if err := errors.Join(u.runner.Repo.Clean(ctx, u.base.ID, commit.ID), os.MkdirAll(dir, 0o700)); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, "upgrade-*.patch")
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(u.runner.Repo.Diff(ctx, u.base.ID, commit.ID, file), file.Close())
}
