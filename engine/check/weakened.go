package check

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"

	"keel/engine/check/report"
	"keel/engine/check/suite"
	"keel/engine/check/weaken"
	"keel/engine/code/source"
	"keel/engine/workspace"
	"keel/policy"
)

const maxWeakened = 50

// stands says whether an outcome could let the change through.
func (o outcome) stands() bool { return o.Result == policy.Passed || o.OnlyAtBase }

// weakened lists how the change eases its checks. Which tests it drops is asked only
// of a change that could pass, since that takes a run on the base.
func (c *change) weakened(ctx context.Context, checks []policy.Check, outcomes []outcome) ([]string, error) {
	texts := weaken.Change{Base: c.base.files, Head: c.head.files, Files: c.files}
	found := slices.Concat(texts.Settings(checks), texts.Focused(), texts.Inverted())
	for _, check := range checks {
		if c.head.builtin(check) {
			found = append(found, c.head.Builtin.Weakened(check.Command, texts)...)
		}
	}
	if slices.ContainsFunc(outcomes, func(o outcome) bool { return !o.stands() }) {
		return found, nil
	}
	// blind holds the suites that did not name all their tests, and broken the files that did not load.
	var blind []suite.Command
	var broken []string
	named := slices.ContainsFunc(outcomes, func(o outcome) bool { return len(o.Report.Tests) > 0 })
	for _, check := range checks {
		i := slices.IndexFunc(outcomes, func(o outcome) bool { return o.job.Check == check })
		if i < 0 || len(outcomes[i].Report.Tests) == 0 {
			if check.Detected || !named {
				blind = append(blind, suite.Parse(check.Command))
			}
			continue
		}
		if !c.mayDropTests(outcomes[i].Report) {
			continue
		}
		base, head, err := c.sideBySide(ctx, outcomes[i])
		if err != nil {
			return nil, err
		}
		found = append(found, weaken.Lost(base.Report, head.Report)...)
		if base.Result != "" && len(base.Report.Tests) == 0 || base.Report.Incomplete != "" || base.Result == policy.TimedOut {
			blind = append(blind, suite.Parse(check.Command))
		}
		for _, f := range base.Report.Failures {
			if f.Broken {
				broken = append(broken, f.File)
			}
		}
	}
	found = append(found, texts.Unnamed(func(name string) bool {
		// Source may have a name like a test's, as spec.js has. Were a runner to take it, its suite would have run.
		if len(outcomes) == 0 && c.graph.Before.Role(name) == source.Code && !source.InTestFolder(name) && c.graph.Tests().Total > 0 {
			return false
		}
		// A Go package that does not compile takes all its test files with it.
		return path.Ext(name) != ".md" && slices.ContainsFunc(blind, func(s suite.Command) bool { return s.Reads(c.base.files, name) }) ||
			slices.ContainsFunc(broken, func(b string) bool { return b == name || path.Ext(b) == ".go" && path.Dir(b) == path.Dir(name) })
	})...)
	slices.Sort(found)
	if found = slices.Compact(found); len(found) > maxWeakened {
		rest := found[maxWeakened:]
		found = append(found[:maxWeakened], fmt.Sprintf("%d more of the kind (set %.3x)", len(rest), sha256.Sum256(fmt.Append(nil, rest))))
	}
	return found, nil
}

// sideBySide gives runs of the base and the head that cover the same files.
func (c *change) sideBySide(ctx context.Context, o outcome) (base, head outcome, err error) {
	if base, err = c.apart(ctx, c.base, o.forBase()); err != nil || base.narrowed() || !o.narrowed() {
		return base, o, err
	}
	head, err = c.apart(ctx, c.head, job{Check: o.job.Check})
	return base, head, err
}

// mayDropTests is false for the common change that edits only source code, adds only
// tests, and leaves no test skipped.
func (c *change) mayDropTests(head report.Report) bool {
	return head.Tally.Skipped > 0 || head.Hollow || slices.ContainsFunc(c.files, func(f workspace.Change) bool {
		switch role := c.graph.After.Role(f.Path); {
		case path.Ext(f.Path) == ".md" && !weaken.IsTestSide(f.Path):
			return false
		case f.Status == workspace.Added && role == source.Test:
			return weaken.TakesOver(c.head.files, f.Path)
		default:
			return role != source.Code || f.Status == workspace.Renamed || weaken.IsTestSide(f.Path)
		}
	})
}
