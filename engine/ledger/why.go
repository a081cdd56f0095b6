package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/engine/ledger/history"
	"keel/policy"
	"keel/policy/record"
)

// embedTime is how long a question waits for vectors. Those that came are kept for the next.
const embedTime = 15 * time.Second

// Question asks why. Any of its parts may be combined.
type Question struct {
	Path     string `json:"path,omitempty" jsonschema_description:"A file or folder."`
	Question string `json:"question,omitempty"`
	ID       string `json:"id,omitempty" jsonschema_description:"A record's id, or its start."`
	Ref      string `json:"ref,omitempty" jsonschema_description:"A ticket, symbol, session or #PR."`
	Limit    int    `json:"limit,omitempty" jsonschema:"minimum=1,maximum=1000"`
}

// Answer is the records that a question finds, the best first.
type Answer struct {
	Records []record.Record `json:"records"`
	// Notes tell of bad lines, and of all else that may keep a record from the answer.
	Notes []string `json:"notes,omitempty"`
}

// Why answers a question. An id also finds a record that has ended, and then those that replaced it.
func (l *Ledger) Why(ctx context.Context, q Question) (a Answer, err error) {
	if strings.TrimSpace(q.Path+q.Question+q.ID+q.Ref) == "" {
		return a, errors.New("there is nothing to look for: pass a path, a question, an id or a ref")
	}
	limit := cmp.Or(max(q.Limit, 0), 10)
	var rankings [][]record.Record
	var failures []error
	take := func(records []record.Record, err error) {
		rankings, failures = append(rankings, records), append(failures, err)
	}
	if q.ID != "" {
		take(l.lineage(ctx, q.ID))
	}
	// One more than the limit shows whether there are more, and a combination needs each list's lower ranks.
	depth := limit + 1
	if q.Question != "" && q.Path+q.Ref != "" {
		depth = limit + 50
	}
	if q.Path != "" {
		path, err := l.Path(q.Path)
		if err != nil {
			return a, err
		}
		records, err := l.Following(ctx, []string{path}, depth)
		if !l.Has(path) && len(records) == 0 && err == nil {
			a.Notes = append(a.Notes, fmt.Sprintf("There is no file %.200q: paths start at %s.", path, l.Repo.Root))
		}
		take(records, err)
	}
	if q.Ref != "" {
		take(l.ForRef(ctx, q.Ref, depth))
	}
	if q.Question != "" {
		hits, err := l.Search(ctx, q.Question, depth)
		var records []record.Record
		for _, hit := range hits {
			records = append(records, hit.Record)
		}
		if take(records, err); l.Embedder != nil {
			waiting, cancel := context.WithTimeout(ctx, embedTime)
			defer cancel()
			if records, err = l.nearest(waiting, q.Question, limit); err != nil {
				a.Notes = append(a.Notes, "Only the words were searched, since the embeddings failed: "+policy.Headline(err.Error(), 300))
			}
			take(records, nil)
		}
	}
	if a.Records = fuse(rankings); len(a.Records) > limit {
		a.Records, a.Notes = a.Records[:limit], append(a.Notes, "More records match: raise limit, or ask more narrowly.")
	}
	notes, err := l.Warnings(ctx)
	a.Notes = append(a.Notes, notes...)
	return a, cmp.Or(cmp.Or(failures...), err)
}

// Interpret adds to a question what someone has typed, as an id, a path, a ref or words.
func (l *Ledger) Interpret(ctx context.Context, q Question, typed string) (Question, error) {
	if path, err := l.Path(typed); err == nil && l.Has(path) {
		q.Path = path
		return q, nil
	}
	_, err := l.Get(ctx, typed)
	refs, refErr := l.ForRef(ctx, typed, 1)
	switch lower := strings.ToLower(typed); {
	case !errors.Is(err, errNoRecord):
		q.ID = typed
	case len(refs) > 0:
		q.Ref = typed
	case strings.Contains(typed, " "):
		q.Question = typed
	case strings.HasPrefix(lower, "dec-"), strings.HasPrefix(lower, "decision:"), strings.HasPrefix(lower, "adr:"),
		len(typed) >= 4 && strings.Trim(lower, "0123456789abcdef") == "" && strings.ContainsAny(typed, "0123456789"):
		q.ID = typed
	case strings.ContainsAny(typed, "/*"):
		q.Path = typed
	default:
		q.Question = typed
	}
	return q, refErr
}

func (l *Ledger) lineage(ctx context.Context, id string) ([]record.Record, error) {
	r, err := l.Get(ctx, id)
	line := []record.Record{r}
	for err == nil && r.SupersededBy != "" && !slices.ContainsFunc(line, func(seen record.Record) bool { return seen.ID == r.SupersededBy }) {
		next, missing := l.Get(ctx, r.SupersededBy)
		if missing != nil {
			break
		}
		r, line = next, append(line, next)
	}
	return line, err
}

// fuse joins rankings by reciprocal rank, so that what is in several comes first.
func fuse(rankings [][]record.Record) []record.Record {
	scores, all := map[string]float64{}, []record.Record{}
	for _, ranking := range rankings {
		for rank, r := range ranking {
			if scores[r.ID] == 0 {
				all = append(all, r)
			}
			scores[r.ID] += 1 / float64(60+rank)
		}
	}
	slices.SortStableFunc(all, func(a, b record.Record) int { return cmp.Compare(scores[b.ID], scores[a.ID]) })
	return all
}

// Warnings tells of the first bad lines.
func (l *Ledger) Warnings(ctx context.Context) (notes []string, err error) {
	const shown = 3
	bad, err := l.BadLines(ctx)
	for _, line := range bad[:min(len(bad), shown)] {
		notes = append(notes, "Not read: "+policy.Headline(line.String(), 300))
	}
	if len(bad) > shown {
		notes = append(notes, fmt.Sprintf("%d more lines were not read: `keel validate` lists them.", len(bad)-shown))
	}
	return notes, err
}

// Path spells a file, which need not exist, from the repository's root.
func (l *Ledger) Path(typed string) (string, error) {
	path := record.CleanPath(typed)
	if filepath.IsAbs(path) {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		path, _ = filepath.Rel(l.Repo.Root, path)
	}
	if !filepath.IsLocal(path) {
		return "", fmt.Errorf("%.200q is not in the repository: give a path from %s", typed, l.Repo.Root)
	}
	return path, nil
}

// Commits is [history.Recent], asked once.
func (l *Ledger) Commits(ctx context.Context) (_ []history.Commit, err error) {
	if l.commits == nil {
		l.commits, err = history.Recent(ctx, l.Repo, l.dir)
	}
	return l.commits, err
}

// Following is [Ledger.ForFiles] under every name that the files have had.
func (l *Ledger) Following(ctx context.Context, paths []string, limit int) ([]record.Record, error) {
	if !l.Exists() || len(paths) == 0 {
		return nil, nil
	}
	commits, err := l.Commits(ctx)
	if err != nil {
		return nil, err
	}
	// Only a name that no commit knows can come from a rename that is still staged.
	if !slices.ContainsFunc(commits, func(c history.Commit) bool { return slices.Contains(c.Files, paths[0]) }) || len(paths) > 1 {
		staged, err := history.Staged(ctx, l.Repo)
		if err != nil {
			return nil, err
		}
		commits = append([]history.Commit{staged}, commits...)
	}
	return l.ForFiles(ctx, slices.Collect(maps.Keys(history.Names(commits, paths))), limit)
}

// Has says whether the checkout has a file or folder.
func (l *Ledger) Has(path string) bool {
	_, err := os.Lstat(filepath.Join(l.Repo.Root, path))
	return err == nil
}
