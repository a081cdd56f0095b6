package engine

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"keel/engine/ledger"
	"keel/engine/ledger/briefing"
	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/record"
)

// brief gives the records for a node's turn, which works in dir. A ledger that cannot be read stops no turn, which is told so.
func (e *Engine) brief(ctx context.Context, s policy.Session, node *policy.Node, dir string) string {
	if s.Project.Path == "" {
		return ""
	}
	repo, err := e.repoOf(ctx, s)
	if err != nil || !ledger.In(repo.Root) && !ledger.In(dir) {
		return ""
	}
	l := e.ledgerOf(repo)
	defer l.Close()
	var text, files []string
	if node.Spec != nil {
		text, files = []string{node.Spec.Title, node.Spec.Details}, slices.Concat(node.Spec.Files, node.Files)
	}
	for _, input := range node.Run.Inputs {
		if input.Kind == policy.InputMessage || input.Kind == policy.InputQuestion {
			text = append(text, input.Text)
		}
	}
	var tree fs.FS
	if root, err := os.OpenRoot(dir); err == nil && !node.Run.Duty.Judges() { // A judge hears nothing from the work's author.
		defer root.Close()
		tree = root.FS()
	}
	touched, err := repo.ChangedFiles(ctx, baseOf(s, node), s.Subject(node))
	told := ""
	if err == nil {
		told, err = briefing.ForTurn(ctx, l, e.indexes.For(repo), tree, strings.Join(append(text, s.Goal), "\n"), append(files, touched...))
	}
	if err != nil {
		slog.Warn("brief a turn", "session", s.ID, "error", err)
		return "keel could not read the ledger: " + policy.Headline(err.Error(), 300)
	}
	return told
}

// verify proves the session's head, with the records of what the session has settled on top.
func (e *Engine) verify(ctx context.Context, repo *workspace.Repo, s policy.Session, prove func(head policy.Commit) (*policy.Proof, error)) (policy.Event, error) {
	event, head := policy.Event{Kind: policy.Proved}, s.Head
	changed, err := repo.ChangedFiles(ctx, s.Base, head)
	if err != nil || record.OnlyLedger(changed) {
		event.Files, event.Proof = changed, &policy.Proof{Tree: head.Tree}
		return event, err
	}
	l := e.ledgerOf(repo)
	defer l.Close()
	constraints, err := l.Binding(ctx, s.Base, head, changed)
	if records := s.Records(changed); err == nil && len(records) > 0 {
		if head, err = l.Commit(ctx, head, records, commitMessage(s, "Record what the session settled")); err == nil && head != s.Head {
			event.Head, event.Merge = head, &policy.Merger{Onto: s.Head}
		}
	}
	if err != nil && ctx.Err() == nil {
		// The work stands without the ledger.
		head = s.Head
		_, err = e.apply(ctx, s.ID, policy.Event{Kind: policy.Noted, Warns: true, Text: "The ledger could not be read or added to: " + policy.Headline(err.Error(), 300)})
	}
	if err != nil {
		return event, err
	}
	if event.Proof, err = prove(head); err == nil {
		event.Proof.Constraints = constraints[:min(len(constraints), 50)]
	}
	return event, err
}

// withRecords moves the session's branch from its tip to the commit that added the records, which
// no ref has named so far. If the branch has gone elsewhere, the next proof adds them again.
func withRecords(ctx context.Context, repo *workspace.Repo, s policy.Session, tip policy.Commit) (policy.Commit, error) {
	if s.Head.ID != s.Recorded || tip == s.Head {
		return tip, nil
	}
	if err := repo.Advance(ctx, s.Branch, s.Head.ID); err != nil && !errors.Is(err, workspace.ErrMoved) {
		return policy.Commit{}, err
	}
	return repo.BranchTip(ctx, s.Branch)
}

// Inspect opens the checkout of the turn's project.
func (t Turn) Inspect(ctx context.Context) (Inspection, error) {
	e := t.Engine()
	repo, err := e.repoOf(ctx, t.Session)
	if err != nil {
		return Inspection{}, err
	}
	return Inspection{e.indexes.For(repo), repo, e}, nil
}

// HasLedger says whether the turn's project has records to ask about.
func (t Turn) HasLedger() bool {
	return t.Session.Project.Path != "" && ledger.In(t.Session.Project.Path)
}

// Remember keeps a record for the session's branch.
func (t Turn) Remember(ctx context.Context, r record.Record) error {
	r.ID, r.CreatedAt = ledger.NewID(), time.Now().UTC().Format(time.RFC3339)
	r.DecidedBy = record.Decider{Role: record.Agent, Identifier: t.Node.Run.Agent}
	if err := t.Engine().ledgerOf(&workspace.Repo{Root: t.Dir}).Vet(&r); err != nil {
		return err
	}
	_, err := t.recorder.record(ctx, policy.Activity{Record: &r})
	return err
}
