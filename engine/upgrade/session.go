package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"keel/engine/check"
	"keel/policy"
)

// Plan settles the bump that a session is to make. It refuses one that is pinned or needless.
func (u *Upgrader) Plan(ctx context.Context, target Target) (Scope, error) {
	t, err := u.survey(ctx, target, true)
	if err != nil {
		return Scope{}, err
	} else if t.Status != Scoped {
		return Scope{}, errors.New("there is no upgrade of " + t.Package + " to make. " + t.Summary)
	}
	return t.Scope, nil
}

// Brief tells an agent what it needs to repair a commit, whose checks came to some evidence.
func (u *Upgrader) Brief(ctx context.Context, head policy.Commit, b policy.Bump, evidence []policy.Evidence) (string, error) {
	files, graph, err := u.read(ctx, head)
	if err != nil {
		return "", err
	}
	t := &trial{Scope: Scope{Bump: b}, surface: surfaceOf(files, graph, b)}
	if t.Pins, t.repairs, err = u.recall(b, t.surface.importers()); err != nil {
		return "", err
	}
	var failures []check.Failure
	for _, e := range evidence {
		for _, f := range e.Failures {
			if !f.AtBase {
				failures = append(failures, check.Failure{Failure: f})
			}
		}
	}
	first := &Break{}
	if t.surface.trace(failures); len(failures) > 0 {
		first.Failure = failures[0]
	}
	u.explain(ctx, first, t)
	first.Trace = "" // The repair's own text has the output.
	return TellNotes("Recorded decision", t.Pins[:min(len(t.Pins), 5)]) + "Files that import the package: " + policy.List(t.surface.importers(), 30) + "\n" + first.Tell(), nil
}

// TellNotes gives notes in words.
func TellNotes(label string, notes []Note) (text string) {
	for _, n := range notes {
		text += fmt.Sprintf("%s %s: %s\n", label, strings.Join(strings.Fields(n.ID+" "+n.Receipt+" "+n.Through), ", "), strings.ReplaceAll(n.Text, "\n", "\n  "))
	}
	return text
}

// Tell gives a break in words.
func (b Break) Tell() string {
	var text strings.Builder
	say := func(label, value string) {
		if value != "" {
			text.WriteString(label + strings.TrimSpace(value) + "\n")
		}
	}
	say("First break: ", b.Test)
	say("", b.Trace)
	if len(b.Via) > 1 {
		say("It reaches the package through: ", strings.Join(b.Via, " -> "))
	}
	if s := b.Site; s != nil {
		say("Import site: ", fmt.Sprintf("%s:%d: %s", s.Path, s.Line, s.Text))
		say("That file uses: ", policy.List(s.Symbols, 40))
	}
	say("Exports used: ", strings.Join(b.Exports, ", "))
	say("", TellNotes("Past repair", b.PastRepairs))
	say("Changelog:\n", b.Changelog)
	return text.String()
}
