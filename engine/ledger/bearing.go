package ledger

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"keel/engine/ledger/history"
	"keel/policy"
	"keel/policy/record"
)

// Bearing names the constraints, and all the records, that cover a change's files. They are read on both
// sides of it, so that a change cannot hide one by ending it: a constraint that it ends is named too.
func (l *Ledger) Bearing(ctx context.Context, before, after fs.FS, changed []string) (constraints, all []string, err error) {
	earlier, _, err := Read(before)
	if len(earlier) > 0 && err == nil {
		var commits []history.Commit
		commits, err = l.Commits(ctx)
		changed = slices.Collect(maps.Keys(history.Names(commits, changed)))
	}
	later := earlier
	if err == nil && slices.ContainsFunc(files, func(file string) bool {
		was, _ := fs.ReadFile(before, file)
		is, _ := fs.ReadFile(after, file)
		return !bytes.Equal(was, is)
	}) {
		later, _, err = Read(after)
	}
	edited := slices.ContainsFunc(changed, record.IsLedger)
	changed = slices.DeleteFunc(slices.Clone(changed), record.IsLedger)
	holds, named := map[string]bool{}, map[string]bool{}
	for _, r := range later {
		holds[r.ID+r.Choice+string(r.Type)] = r.Status == record.Active
	}
	for _, r := range slices.Concat(earlier, later) {
		ended := edited && r.Type == record.Constraint && !holds[r.ID+r.Choice+string(r.Type)]
		if r.Status != record.Active || named[r.ID] || !ended && !Bears(r, changed) {
			continue
		}
		name := title(r)
		if ended {
			name += ", which the change ends"
		}
		if all, named[r.ID] = append(all, name), true; r.Type == record.Constraint {
			constraints = append(constraints, name)
		}
	}
	return constraints, all, err
}

func title(r record.Record) string { return r.ID + " (" + policy.Headline(r.Choice, 120) + ")" }

// Binding names the constraints that cover the change between two commits: theirs, and those that only the checkout has yet.
func (l *Ledger) Binding(ctx context.Context, base, head policy.Commit, changed []string) ([]string, error) {
	if !l.Exists() {
		return nil, nil
	}
	before, beforeErr := l.Repo.Files(ctx, base.ID)
	after, err := l.Repo.Files(ctx, head.ID)
	if err = cmp.Or(beforeErr, err); err != nil {
		return nil, err
	}
	constraints, _, bearingErr := l.Bearing(ctx, before, after, changed)
	own, err := l.Following(ctx, changed, 50)
	for _, r := range own {
		if r.Type == record.Constraint && !slices.ContainsFunc(constraints, func(name string) bool { return strings.HasPrefix(name, title(r)) }) {
			constraints = append(constraints, title(r))
		}
	}
	return constraints, cmp.Or(bearingErr, err)
}
