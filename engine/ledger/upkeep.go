package ledger

import (
	"context"
	"slices"
	"strings"
	"time"

	"keel/engine/code/source"
	"keel/engine/ledger/history"
	"keel/policy/record"
)

// Issue is something wrong with the ledger.
type Issue struct {
	ID    string `json:"decision_id"`
	File  string `json:"file_path"`
	Line  int    `json:"line,omitempty"`
	Issue string `json:"issue"`
}

// Validate lists the bad lines, and what active records name that is no longer there.
func (l *Ledger) Validate(ctx context.Context) ([]Issue, error) {
	issues := []Issue{}
	bad, err := l.BadLines(ctx)
	if err != nil {
		return nil, err
	}
	for _, b := range bad {
		issues = append(issues, Issue{File: b.File, Line: b.Line, Issue: b.Issue})
	}
	records, err := l.where(ctx, "weight > 0")
	if err != nil {
		return nil, err
	}
	listed, err := l.Repo.Git(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	commits, err := l.Commits(ctx)
	if err != nil {
		return nil, err
	}
	tracked, found := strings.Split(string(listed), "\x00"), map[string]string{}
	for _, r := range records {
		for _, name := range r.Files {
			issue, known := found[name]
			switch {
			case known || l.Has(name):
			case !strings.Contains(name, "*"):
				if issue = "file not found"; l.Has(history.Successor(commits, name)) {
					issue += ": it was renamed to " + history.Successor(commits, name)
				}
			case !slices.ContainsFunc(tracked, func(file string) bool { return Covers(name, file) }):
				issue = "no file fits the glob"
			}
			if found[name] = issue; issue != "" {
				issues = append(issues, Issue{ID: r.ID, File: name, Issue: issue})
			}
		}
	}
	return issues, nil
}

// Filter picks records to review. Its zero value picks every active one.
type Filter struct {
	OlderThanDays int
	Type          record.Type
	// FilePattern is a glob, or a part of a path.
	FilePattern string
}

// Aged is a record and how old it is.
type Aged struct {
	Decision record.Record `json:"decision"`
	Age      int           `json:"age_days"`
}

// Curate lists the active records that a filter picks, the oldest first.
func (l *Ledger) Curate(ctx context.Context, f Filter) ([]Aged, error) {
	sample := record.Record{Choice: "any", Type: f.Type}
	if err := sample.Tidy(); err != nil {
		return nil, err
	}
	records, err := l.where(ctx, "weight > 0 AND (? = '' OR type = ?) ORDER BY created_at", string(f.Type), string(sample.Type))
	picked := []Aged{}
	for _, r := range records {
		age := 0
		if created, err := time.Parse(time.DateOnly, r.CreatedAt[:min(len(r.CreatedAt), len(time.DateOnly))]); err == nil {
			age = max(0, int(time.Since(created).Hours()/24))
		}
		if age >= f.OlderThanDays && (f.FilePattern == "" || slices.ContainsFunc(r.Files, func(file string) bool {
			return strings.Contains(file, f.FilePattern) || source.Match(strings.ReplaceAll(f.FilePattern, "*", "**"), file)
		})) {
			picked = append(picked, Aged{r, age})
		}
	}
	return picked, err
}
