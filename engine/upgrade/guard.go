package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"keel/engine/check"
	"keel/engine/check/deps"
	"keel/engine/code"
	"keel/policy"
	"keel/policy/gate"
)

// reaches says whether a version will do for a bump. With no lock file, a range may bring a later one.
func reaches(version string, b policy.Bump) bool {
	return version != "" && (compare(version, b.To) == 0 || compare(b.To, b.From) >= 0 && compare(version, b.To) > 0 && jumpOf(b.To, version) != gate.Major)
}

// Prove is a session's proof. It runs the checks only if the bump is still in place, since tests that pass without it prove nothing.
func (u *Upgrader) Prove(ctx context.Context, b policy.Bump, req check.Request) (policy.Proof, error) {
	files, graph, err := u.read(ctx, req.Head)
	if err != nil {
		return policy.Proof{}, err
	}
	s, tree := surfaceOf(files, graph, b), req.Head.Tree
	objection := func(name string, result policy.Result, detail string) policy.Evidence {
		return policy.Evidence{Check: policy.Check{Name: name, Command: b.Title()}, Tree: tree, Result: result, ExitCode: -1, Detail: detail, Started: time.Now()}
	}
	if undone := u.undone(s, b); undone != "" {
		return policy.Proof{Tree: tree, Evidence: []policy.Evidence{objection("the bump is in place", policy.Failed, undone)}}, nil
	}
	req.Reproduce = false // The repaired tests would fail on the old version, which shows nothing.
	proof, err := u.vetting(req.Head, b).Prove(ctx, req)
	if s.unreached() && !slices.ContainsFunc(req.Checks, func(c policy.Check) bool { return !c.Detected }) {
		proof.Evidence = append(proof.Evidence, objection("tests use the package", policy.NoTests, unreached))
	}
	return proof, err
}

const unreached = "No test reaches a file that imports the package."

func (s surface) unreached() bool { return len(s.uses) > 0 && len(s.untested) == len(s.reached) }

// undone says how a commit gets round a bump, or "" if the bump is in place.
func (u *Upgrader) undone(s surface, b policy.Bump) string {
	why := ecosystemOf(b).undone(s.files, b)
	stale := slices.IndexFunc(s.uses, func(use code.Use) bool {
		return b.NewPath != "" && slices.ContainsFunc(use.Specifiers, func(name string) bool { return provider([]string{b.Package, b.NewPath}, name) == b.Package })
	})
	switch {
	case why != "":
	case stale >= 0:
		why = fmt.Sprintf("%s imports %s, and not %s", s.uses[stale].Path, b.Package, b.NewPath)
	case len(s.uses) == 0 && len(surfaceOf(u.files, u.graph, b).uses) > 0:
		why = "no file imports " + b.Name() + " any more"
	default:
		return ""
	}
	return fmt.Sprintf("The upgrade of %s to %s is not in place: %s.", b.Package, b.To, why)
}

// vetting is a check runner that runs nothing on a commit unless its tree really has the new version.
// An override, a set-up command or a stale copy of the user's packages could otherwise pass the old one's tests off as its.
func (u *Upgrader) vetting(commit policy.Commit, b policy.Bump) *check.Runner {
	runner := u.runner
	runner.Vet = func(ctx context.Context, at policy.Commit, t deps.Tree, env []string) error {
		if at.Tree != commit.Tree {
			return nil
		}
		versions, err := ecosystemOf(b).installed(ctx, tree{t, env}, b)
		if i := slices.IndexFunc(versions, func(version string) bool { return !reaches(version, b) }); err == nil && i >= 0 {
			return fmt.Errorf("the tests would run with %s %s, and not %s: look for an override, a lock file or a set-up command that holds it back",
				b.Package, cmp.Or(policy.Headline(versions[i], 40), "missing"), b.To)
		}
		return err
	}
	return &runner
}
