package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"keel/config/scrub"
	"keel/policy"
	"keel/policy/record"
)

// Commit returns a child of parent whose ledger also holds the records, or parent if it has them all.
// It moves no ref, and touches no checkout.
func (l *Ledger) Commit(ctx context.Context, parent policy.Commit, records []record.Record, message string) (policy.Commit, error) {
	tree, err := l.Repo.Files(ctx, parent.ID)
	if err != nil {
		return parent, err
	}
	file := l.target(ctx, tree)
	held, err := fs.ReadFile(tree, file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return parent, err
	}
	var lines strings.Builder
	for _, r := range records {
		if scrub.Value(&r); !strings.Contains(string(held), `"`+r.ID+`"`) {
			lines.WriteString(r.Spell(file) + "\n")
		}
	}
	if lines.Len() == 0 {
		return parent, nil
	}
	// A merge replaces an ignored file without a word, and with it the user's own records.
	if err != nil && l.Repo.Ignores(ctx, file) {
		return parent, fmt.Errorf("git ignores %s, so nothing is committed to it: take it out of .gitignore, or set record_sessions to false", file)
	}
	additions := map[string]string{file: lines.String()}
	if attributes, rule := mergeRule(tree, file); rule != "" {
		additions[attributes] = rule
	}
	return l.Repo.Append(ctx, parent, additions, message)
}
