// Package record is the ledger's model: what a record of a decision holds, how it
// is spelled in each of the two ledger files, and how lines add up to records.
//
// Files and the index are for package engine/ledger.
package record

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"keel/config/spelling"
)

// The two ledger files, from a repository's root. Root is the one that TensorGreed/keel writes.
const (
	File = ".keel/decisions.jsonl"
	Root = ".keel-decisions.jsonl"
)

// Type is the kind of a record.
type Type string

// The types.
const (
	Product    Type = "product"
	Process    Type = "process"
	Constraint Type = "constraint"
	Learning   Type = "learning"
)

// Status says whether a record still holds. One that has ended never holds again.
type Status string

// The statuses.
const (
	Active     Status = "active"
	Superseded Status = "superseded"
	Rejected   Status = "rejected"
)

// The roles of who decided, and the origins of a record that neither of them wrote down.
const (
	Human = "human"
	Agent = "agent"

	Mined   = "mined"
	ADR     = "adr"
	Session = "session"
)

// Record says why the code is as it is.
type Record struct {
	ID           string   `json:"id"`
	CreatedAt    string   `json:"created_at"`
	Type         Type     `json:"type"`
	Problem      string   `json:"problem"`
	Choice       string   `json:"choice"`
	Rationale    string   `json:"rationale,omitempty"`
	DecidedBy    Decider  `json:"decided_by"`
	Alternatives []string `json:"alternatives,omitempty"`
	Tradeoffs    []string `json:"tradeoffs,omitempty"`
	// Files holds files, folders and globs, from the repository's root.
	Files           []string `json:"files,omitempty"`
	Symbols         []string `json:"symbols,omitempty"`
	Refs            []string `json:"refs,omitempty"`
	Status          Status   `json:"status"`
	Supersedes      string   `json:"supersedes,omitempty"`
	SupersededBy    string   `json:"superseded_by,omitempty"`
	Hypothesis      string   `json:"hypothesis,omitempty"`
	SuccessCriteria string   `json:"success_criteria,omitempty"`
	Origin          string   `json:"origin,omitempty"`
	Confidence      string   `json:"confidence,omitempty"`
	Receipt         Receipt  `json:"receipt,omitzero"`

	// Line is the record's first line as it stands in the ledger file In, unknown fields and all.
	Line string `json:"-"`
	In   string `json:"-"`
}

// Decider is who decided.
type Decider struct {
	Role       string `json:"role"`
	Identifier string `json:"identifier,omitempty"`
}

// Receipt is where a record can be checked.
type Receipt struct {
	Session string `json:"session,omitempty"`
	PR      int    `json:"pr,omitempty"`
	URL     string `json:"url,omitempty"`
	ADR     string `json:"adr,omitempty"`
}

func (r Receipt) String() string {
	switch {
	case r.Session != "":
		return "session " + r.Session
	case r.PR != 0 && r.URL == "":
		return fmt.Sprintf("pull request %d", r.PR)
	}
	return cmp.Or(r.URL, r.ADR)
}

// Text is the prose of a record.
func (r Record) Text() string {
	parts := slices.Concat([]string{r.Problem, r.Choice, r.Rationale, r.Hypothesis, r.SuccessCriteria}, r.Alternatives, r.Tradeoffs)
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "\n")
}

// Weight orders records that bear on something equally: constraints first, and what a model extracted last.
func (r Record) Weight() int {
	switch {
	case r.Status != Active:
		return 0
	case r.Origin == Mined:
		return 1
	case r.Type == Constraint:
		return 3
	}
	return 2
}

// Tidy fills a record's defaults, gives each word and path its one spelling, and says what is wrong with it.
func (r *Record) Tidy() error {
	r.ID, r.Choice = strings.TrimSpace(r.ID), strings.TrimSpace(r.Choice)
	r.Supersedes, r.SupersededBy = strings.TrimSpace(r.Supersedes), strings.TrimSpace(r.SupersededBy)
	r.Files, r.Symbols, r.Refs = distinct(r.Files, CleanPath), distinct(r.Symbols, strings.TrimSpace), distinct(r.Refs, strings.TrimSpace)
	r.Origin, r.DecidedBy.Role = lower(r.Origin), cmp.Or(lower(r.DecidedBy.Role), Human)
	if r.Choice == "" {
		return errors.New("it has no choice: say what was decided")
	}
	return errors.Join(
		oneOf("type", &r.Type, Product, Process, Constraint, Learning),
		oneOf("status", &r.Status, Active, Superseded, Rejected),
		oneOf("confidence", &r.Confidence, "", "high", "medium", "low"))
}

func lower[T ~string](s T) T { return T(strings.ToLower(strings.TrimSpace(string(s)))) }

// oneOf takes the first of the known values as the default.
func oneOf[T ~string](field string, value *T, known ...T) error {
	if *value = cmp.Or(lower(*value), known[0]); slices.Contains(known, *value) {
		return nil
	}
	var names []string
	for _, k := range known {
		names = append(names, string(k))
	}
	return fmt.Errorf("no %s %.40q: %s", field, *value, spelling.Hint(string(*value), distinct(names, strings.TrimSpace)))
}

func distinct(items []string, clean func(string) string) (kept []string) {
	seen := make(map[string]bool, len(items))
	for _, item := range items {
		if item = clean(item); item != "" && !seen[item] {
			kept, seen[item] = append(kept, item), true
		}
	}
	return kept
}

// CleanPath spells a file, folder or glob as the ledger does.
func CleanPath(name string) string {
	if name = strings.TrimSpace(name); name == "" {
		return ""
	}
	return path.Clean(strings.ReplaceAll(name, `\`, "/"))
}

// IsLedger says whether a file is the ledger's own, and so no part of the work in a change.
func IsLedger(name string) bool {
	return name == File || name == Root || name == ".keel/.gitattributes"
}

// Succeeding makes r the successor of old, whose subject it keeps unless it names its own.
func (r Record) Succeeding(old Record) Record {
	r.Supersedes, r.Type, r.Problem = old.ID, cmp.Or(r.Type, old.Type), cmp.Or(r.Problem, old.Problem)
	for own, inherited := range map[*[]string][]string{&r.Files: old.Files, &r.Symbols: old.Symbols, &r.Refs: old.Refs} {
		if len(*own) == 0 {
			*own = inherited
		}
	}
	return r
}

// OnlyLedger says whether a change to these files holds records and no work.
func OnlyLedger(files []string) bool {
	work := slices.DeleteFunc(slices.Clone(files), IsLedger)
	return len(files) > 0 && len(work) == 0 || slices.Contains(files, Root) && slices.Equal(work, []string{".gitattributes"})
}
