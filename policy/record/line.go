package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/sjson"
)

// rootLine is a line of the [Root] file: TensorGreed/keel's keys in its order, then those that it lacks.
type rootLine struct {
	ExternalID   string   `json:"external_id"`
	Origin       string   `json:"origin"`
	Summary      string   `json:"summary"`
	Rationale    string   `json:"rationale"`
	Alternatives []string `json:"alternatives"`
	Confidence   string   `json:"confidence"`
	Files        []string `json:"files"`
	Source       struct {
		PR     *int    `json:"pr"`
		URL    *string `json:"url"`
		ADR    *string `json:"adr"`
		Author *string `json:"author"`
		Date   string  `json:"date"`
	} `json:"source"`
	Suppressed bool `json:"suppressed"`

	Type       Type     `json:"type,omitempty"`
	Problem    string   `json:"problem,omitempty"`
	DecidedBy  Decider  `json:"decided_by,omitzero"`
	Symbols    []string `json:"symbols,omitempty"`
	Refs       []string `json:"refs,omitempty"`
	Status     Status   `json:"status,omitempty"`
	Supersedes string   `json:"supersedes,omitempty"`
	Receipt    Receipt  `json:"receipt,omitzero"`
}

// Parse reads one line of either ledger file.
func Parse(line string) (Record, error) {
	var l struct {
		Record
		ExternalID string `json:"external_id"`
		Summary    string `json:"summary"`
		Suppressed bool   `json:"suppressed"`
		Source     struct {
			Receipt
			Author, Date string
		} `json:"source"`
		// Beads is what TYRONEMICHAEL/keel first called refs.
		Beads []string `json:"beads"`
	}
	if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
		return Record{}, errors.New("it is not UTF-8: save the file as UTF-8")
	}
	if err := json.Unmarshal([]byte(line), &l); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return Record{}, fmt.Errorf("%s cannot be a JSON %s", strings.TrimPrefix(wrong.Field, "Record."), wrong.Value)
		}
		return Record{}, fmt.Errorf("it is not one JSON object on one line: %w", err)
	}
	r := l.Record
	r.Line, r.Refs = line, append(r.Refs, l.Beads...)
	if l.ExternalID != "" {
		r.ID, r.Choice, r.CreatedAt, r.Origin = l.ExternalID, l.Summary, l.Source.Date, cmp.Or(lower(r.Origin), Mined)
		r.Receipt, r.DecidedBy.Identifier = cmp.Or(r.Receipt, l.Source.Receipt), l.Source.Author
		r.Confidence = cmp.Or(r.Confidence, "low")
	}
	if strings.TrimSpace(r.ID) == "" {
		return Record{}, errors.New("it has no id")
	}
	r.CreatedAt = inUTC(r.CreatedAt)
	err := r.Tidy()
	if l.Suppressed && r.Status == Active {
		r.Status = Rejected
	}
	return r, err
}

// inUTC lets times be ordered as text. One in no known form stays as it is.
func inUTC(written string) string {
	if !strings.HasSuffix(written, "Z") || strings.Contains(written, " ") {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
			if at, err := time.Parse(layout, strings.Replace(written, " ", "T", 1)); err == nil {
				return at.UTC().Format(time.RFC3339Nano)
			}
		}
	}
	return written
}

// Spell gives a new record's line for one of the two files.
func (r Record) Spell(file string) string {
	var value any = r
	if file == Root {
		l := rootLine{
			ExternalID: r.ID, Origin: cmp.Or(r.Origin, Human), Summary: r.Choice, Rationale: r.Rationale, Confidence: cmp.Or(r.Confidence, "high"),
			Alternatives: append([]string{}, r.Alternatives...), Files: append([]string{}, r.Files...), Suppressed: r.Status != Active,
			Type: r.Type, Problem: r.Problem, DecidedBy: Decider{Role: r.DecidedBy.Role}, Symbols: r.Symbols, Refs: r.Refs,
			Status: r.Status, Supersedes: r.Supersedes, Receipt: r.Receipt,
		}
		slices.Sort(l.Files)
		s := &l.Source
		s.PR, s.URL, s.ADR, s.Author, s.Date = orNull(r.Receipt.PR), orNull(r.Receipt.URL), orNull(r.Receipt.ADR), orNull(r.DecidedBy.Identifier), r.CreatedAt
		value = l
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It is plain data.
	return strings.TrimSuffix(line.String(), "\n")
}

func orNull[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// Ending gives the line that ends a record: a copy of its own, with the new status.
func (r Record) Ending(status Status, by string) string {
	// The line has parsed, and the keys are plain, so no edit can fail.
	line, _ := sjson.Set(r.Line, "status", string(status))
	if by != "" {
		line, _ = sjson.Set(line, "superseded_by", by)
	}
	if r.In == Root {
		line, _ = sjson.Set(line, "suppressed", true)
	}
	return line
}
