package adr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"keel/config/pattern"
	"keel/policy"
	"keel/policy/record"
)

// errUndecided marks an ADR that is still a proposal.
var errUndecided = errors.New("it is not decided yet")

// document is an ADR cut into its parts. Keys are in lower case.
type document struct {
	title string
	// fields holds front matter, and lines such as "* Status: accepted" before the first section.
	fields   map[string]string
	sections [][2]string
}

var (
	field  = pattern.Lazy(`^[\s*+|-]*([A-Za-z -]+?)[*_]*\s*[:|][*_\s]*(.*?)[\s|]*$`)
	number = pattern.Lazy(`(?i)^(\[?adr[\s-]*\d+\]?[\s.:)–—-]*|\d+[.:)]\s+|0\d+[\s–—-]+)`)
	bullet = pattern.Lazy(`(?m)^(?:[*+-]|\d+[.)])\s+(.+)$`)
)

func split(text string) document {
	d := document{fields: map[string]string{}, sections: [][2]string{{}}}
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(text, "\u00a0", " ")), "\n")
	fenced, front, depth := false, strings.TrimSpace(lines[0]) == "---", 0
	for i := 0; i < len(lines); i++ {
		line := strings.TrimRight(lines[i], " \t")
		bare := strings.TrimSpace(line)
		fenced = fenced != (strings.HasPrefix(bare, "```") || strings.HasPrefix(bare, "~~~"))
		level := len(bare) - len(strings.TrimLeft(bare, "#"))
		if next := strings.TrimSpace(lines[min(i+1, len(lines)-1)]); !front && !fenced && level == 0 && bare != "" && i+1 < len(lines) && len(next) > 2 &&
			(strings.Trim(next, "=") == "" || strings.Trim(next, "-") == "") {
			level, i = map[byte]int{'=': 1, '-': 2}[next[0]], i+1
		}
		heading := strings.Trim(bare, "#*_: \t")
		switch {
		case front && bare == "---":
			front = i == 0
		case front || fenced || level == 0 || depth > 0 && level > depth && !slices.Contains([]string{"consequences", "confirmation"}, strings.ToLower(heading)):
			if m := field().FindStringSubmatch(line); m != nil && len(d.sections) == 1 {
				d.fields[strings.ToLower(strings.TrimSpace(m[1]))] = strings.Trim(m[2], `"'`)
			} else if !front {
				d.sections[len(d.sections)-1][1] += line + "\n"
			}
		case d.title == "" && len(d.sections) == 1 && (level == 1 || d.fields["title"] == "") &&
			!slices.Contains([]string{"status", "context", "context and problem statement", "decision"}, strings.ToLower(heading)):
			d.title = heading
		case strings.HasPrefix(strings.ToLower(heading), "status:"):
			d.fields["status"] = strings.TrimSpace(heading[len("status:"):])
		default:
			d.sections, depth = append(d.sections, [2]string{strings.ToLower(strings.Join(strings.Fields(heading), " "))}), cmp.Or(depth, level)
		}
	}
	return d
}

// part is the field, or else the section, with the first of the names that the document has.
func (d document) part(names ...string) string {
	for _, name := range names {
		if i := slices.IndexFunc(d.sections, func(s [2]string) bool { return s[0] == name }); i >= 0 || d.fields[name] != "" {
			return strings.TrimSpace(cmp.Or(d.fields[name], d.sections[max(i, 0)][1]))
		}
	}
	return ""
}

// parse reads an ADR in Nygard's form or MADR's. The record lacks its id, files and receipt.
func parse(data []byte) (record.Record, error) {
	text, isText := policy.Decode(data)
	if !isText {
		return record.Record{}, errors.New("it is not UTF-8: save it as UTF-8")
	}
	d := split(text)
	title := number().ReplaceAllString(cmp.Or(d.title, d.fields["title"]), "")
	decision, context := d.part("decision outcome", "decision", "decisions"), d.part("context and problem statement", "context", "problem", "problem statement")
	if title == "" || decision+context == "" {
		return record.Record{}, errors.New("it lacks a title, or a section named Decision or Context")
	}
	r := record.Record{
		Origin: record.ADR, Confidence: "high", Choice: policy.Headline(title, 300), Problem: policy.Clip(context, 2000),
		Rationale: policy.Clip(strings.TrimSpace(decision+"\n\n"+d.part("rationale")+"\n\n"+d.part("consequences")), 4000),
		DecidedBy: record.Decider{Identifier: policy.Headline(d.part("decision-makers", "deciders", "authors", "author"), 200)},
	}
	r.Rationale = strings.ReplaceAll(r.Rationale, "\n\n\n\n", "\n\n")
	for _, m := range bullet().FindAllStringSubmatch(d.part("considered options", "alternatives considered", "alternatives", "options"), 12) {
		if option := policy.Headline(m[1], 200); !strings.Contains(strings.ToLower(decision), `"`+strings.ToLower(option)+`"`) {
			r.Alternatives = append(r.Alternatives, option)
		}
	}
	// Any other form of date could be read in two ways, and the record then bears the day of its ingest.
	if date, err := time.Parse(time.DateOnly, fmt.Sprintf("%.10s", d.part("date"))); err == nil {
		r.CreatedAt = date.Format(time.RFC3339)
	}
	var err error
	r.Status, err = statusOf(d.part("status"))
	return r, err
}

// statusOf lets an ending win, since adr-tools and people add "Superseded by" below "Accepted".
func statusOf(text string) (record.Status, error) {
	var words []string
	has := func(wanted string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(strings.Fields(wanted), word) })
	}
	// What follows a line's first word may be the title of another ADR.
	for line := range strings.Lines(strings.ToLower(text)) {
		fields := strings.FieldsFunc(line, func(r rune) bool { return !unicode.IsLetter(r) })
		if words = append(words, fields[:min(len(fields), 1)]...); strings.Contains(line, "superseded by") {
			words = append(words, "superseded")
		}
	}
	switch {
	case has("superseded superceded deprecated obsolete replaced"):
		return record.Superseded, nil
	case has("rejected declined withdrawn"):
		return record.Rejected, nil
	case len(words) == 0 || has("accepted approved adopted implemented decided active final done"):
		return record.Active, nil
	case has("proposed draft pending open"):
		return "", errUndecided
	case has("amended amends supersedes supercedes"): // A proposal may link to others too.
		return record.Active, nil
	}
	return "", fmt.Errorf("its status %q is none of accepted, proposed, rejected, deprecated and superseded", policy.Headline(text, 60))
}
