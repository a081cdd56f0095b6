package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/engine/code/source"
	"keel/engine/ledger/cache"
	"keel/policy"
	"keel/policy/record"
)

// errNoRecord means that no record has an id.
var errNoRecord = errors.New("no such record")

// ranked orders records by [record.Record.Weight], and then the newest first.
const ranked = " ORDER BY weight DESC, created_at DESC"

// Get finds a record by its id, in any case, with or without DEC-, or by the start of it.
func (l *Ledger) Get(ctx context.Context, typed string) (record.Record, error) {
	typed = strings.TrimSpace(typed)
	short := strings.TrimPrefix(strings.ToLower(typed), "dec-")
	found, err := l.where(ctx, "id IN (?, ?) ORDER BY id = ? DESC LIMIT 1", typed, "DEC-"+short, typed)
	if err == nil && len(found) == 0 && len(short) >= 4 {
		found, err = l.where(ctx, "id BETWEEN ?1 AND ?1 || 'z' LIMIT 6", "DEC-"+short)
	}
	switch {
	case err != nil:
		return record.Record{}, err
	case len(found) == 0:
		return record.Record{}, fmt.Errorf("%w: %.80q: find its id with why or query_decisions", errNoRecord, typed)
	case len(found) > 1:
		var ids []string
		for _, r := range found {
			ids = append(ids, r.ID)
		}
		return record.Record{}, fmt.Errorf("%q starts more than one id: pass one of %s", typed, policy.List(ids, 5))
	}
	return found[0], nil
}

// ForFiles lists up to limit active records that bear on any of the paths: those that name
// one, a folder above it or a glob that fits it. A path may be a folder or a glob itself.
// Constraints come first, then the records that name a path outright.
func (l *Ledger) ForFiles(ctx context.Context, paths []string, limit int) ([]record.Record, error) {
	db, err := l.index(ctx)
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	globs, err := cache.Rows(ctx, db, cache.One[string], "SELECT DISTINCT file_path FROM decision_files INDEXED BY globs WHERE instr(file_path, '*')")
	if err != nil {
		return nil, err
	}
	entries := slices.DeleteFunc(globs, func(glob string) bool {
		return !slices.ContainsFunc(paths, func(path string) bool { return Covers(glob, path) })
	})
	var below []string
	for _, path := range paths {
		entries = slices.AppendSeq(append(entries, ".", path), source.Ancestors(path))
		// In a path that is asked about, * crosses folders, as TYRONEMICHAEL/keel has it.
		pattern := strings.NewReplacer("[", "[[]", "?", "[?]").Replace(path)
		if !strings.Contains(path, "*") {
			pattern = strings.TrimPrefix(pattern+"/*", "./")
		}
		named, err := cache.Rows(ctx, db, cache.One[string], "SELECT DISTINCT file_path FROM decision_files WHERE file_path GLOB ?", pattern)
		if err != nil {
			return nil, err
		}
		below = append(below, named...)
	}
	return load(ctx, db, `rowid IN (SELECT d.rowid FROM decision_files f JOIN decisions d INDEXED BY by_rank ON d.id = f.decision_id
		WHERE file_path IN `+inList+` AND weight > 0 GROUP BY d.id ORDER BY weight DESC, max(file_path IN `+inList+`) DESC, created_at DESC LIMIT ?)`+ranked,
		asJSON(append(entries, below...)), asJSON(paths), limit)
}

// ForRef lists up to limit active records with that ref or symbol, or from that session or pull request (#N).
func (l *Ledger) ForRef(ctx context.Context, ref string, limit int) ([]record.Record, error) {
	return l.where(ctx, `weight > 0 AND id IN (SELECT decision_id FROM decision_refs WHERE ref_id = ?1
		UNION SELECT decision_id FROM decision_symbols WHERE symbol = ?1)`+ranked+" LIMIT ?2", strings.TrimSpace(ref), limit)
}

// Constraints lists up to limit active constraints, the newest first.
func (l *Ledger) Constraints(ctx context.Context, limit int) ([]record.Record, error) {
	return l.where(ctx, "type = 'constraint' AND status = 'active'"+ranked+" LIMIT ?", limit)
}

// Everywhere lists up to limit active constraints that name no file, and so hold for all.
func (l *Ledger) Everywhere(ctx context.Context, limit int) ([]record.Record, error) {
	return l.where(ctx, "type = 'constraint' AND status = 'active' AND NOT has_files"+ranked+" LIMIT ?", limit)
}

// FromADR lists the records that were read from one ADR, in any status, the latest last.
func (l *Ledger) FromADR(ctx context.Context, path string) ([]record.Record, error) {
	return l.where(ctx, "written_id = ?1 OR written_id BETWEEN ?1 || '@' AND ?1 || '@z' ORDER BY superseded_by IS NULL, rowid", "adr:"+path)
}

// ADRsOf lists the active records that were read from any ADR with that choice.
func (l *Ledger) ADRsOf(ctx context.Context, choice string) ([]record.Record, error) {
	return l.where(ctx, "written_id BETWEEN 'adr:' AND 'adr;' AND status = 'active' AND choice = ?", choice)
}

// Merge joins lists of records, each record once, with constraints first.
func Merge(lists ...[]record.Record) []record.Record {
	seen := map[string]bool{}
	all := slices.DeleteFunc(slices.Concat(lists...), func(r record.Record) bool {
		defer func() { seen[r.ID] = true }()
		return seen[r.ID]
	})
	slices.SortStableFunc(all, func(a, b record.Record) int { return cmp.Compare(b.Weight(), a.Weight()) })
	return all
}
