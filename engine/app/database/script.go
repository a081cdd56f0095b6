package database

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/policy"
)

const (
	maxScript     = 256 << 10
	maxStatements = 300
	allowed       = "Only CREATE TABLE, CREATE INDEX, ALTER TABLE ... ENABLE ROW LEVEL SECURITY and CREATE POLICY are taken"
)

// Script is a schema file that holds only what is allowed.
type Script struct{ statements []statement }

type statement struct {
	tokens
	// table and parts are set for a CREATE TABLE. The parts are its columns and constraints.
	table string
	parts []tokens
}

type tokens []token

// Parse reads a schema file, and names each statement that it refuses.
func Parse(file string) (Script, error) {
	if len(file) > maxScript {
		return Script{}, fmt.Errorf("the schema is larger than %d KB: it should hold tables, and no data", maxScript>>10)
	}
	sql, isText := policy.Decode([]byte(file))
	if !isText {
		return Script{}, errors.New("the schema is not text: save it as UTF-8")
	}
	all, err := lex(sql)
	if err != nil {
		return Script{}, err
	}
	var script Script
	var refusals []error
	for _, t := range tokens(all).split(";", false) {
		s, why := classify(t)
		if script.statements = append(script.statements, s); why != "" && len(refusals) < 10 {
			refusals = append(refusals, fmt.Errorf("%s is refused. %s", t.cite(), why))
		}
	}
	if len(script.statements) > maxStatements {
		return Script{}, fmt.Errorf("the schema has more than %d statements", maxStatements)
	}
	return script, errors.Join(refusals...)
}

// classify says why a statement is refused, or else "".
func classify(t tokens) (s statement, why string) {
	s.tokens = t
	if rest, found := t.after("create table"); found {
		rest, _ = rest.after("if not exists")
		s.table, rest = rest.tableName()
		if s.table == "" || len(rest) == 0 || !rest[0].is("(") || rest.closing() != len(rest)-1 {
			return s, "A table is written CREATE TABLE name (columns), with no schema before its name and nothing after the parentheses"
		}
		s.parts = rest[1:len(rest)-1].split(",", true)
		return s, ""
	}
	if rest, found := t.after("alter table"); found {
		rest, _ = rest.after("if exists")
		rest, _ = rest.after("only")
		_, rest = rest.tableName()
		if rest, found = rest.after("enable row level security"); !found || len(rest) > 0 {
			return s, allowed + ". To add a column or a constraint, write it into the CREATE TABLE"
		}
		return s, ""
	}
	for _, known := range []struct{ start, why string }{
		{"create index concurrently", "All runs in one transaction, so leave out CONCURRENTLY"},
		{"create unique index concurrently", "All runs in one transaction, so leave out CONCURRENTLY"},
		{"create index", ""}, {"create unique index", ""}, {"create policy", ""},
		{"create extension", allowed + ". gen_random_uuid() needs no extension"},
		{"create type", allowed + ". Use text with a CHECK"},
		{"drop", allowed + ". keel replaces policies and indexes itself, and drops no data"},
		{"grant", allowed + ". keel grants access itself"},
		{"insert", allowed + ". Let the app make its own rows"},
	} {
		if _, found := t.after(known.start); found {
			return s, known.why
		}
	}
	return s, allowed
}

// after returns what follows those keywords, or all if it does not start with them.
func (t tokens) after(keywords string) (tokens, bool) {
	words := strings.Fields(keywords)
	if len(t) < len(words) || !slices.EqualFunc(t[:len(words)], words, token.is) {
		return t, false
	}
	return t[len(words):], true
}

// tableName takes a name off the start. Of schemas it takes only public, which stands for the app's own.
func (t tokens) tableName() (string, tokens) {
	if t.qualifies(0, "public") {
		t = t[2:]
	}
	if len(t) == 0 {
		return "", nil
	}
	return t[0].name(), t[1:]
}

// qualifies reports whether token i is that schema, before a dot.
func (t tokens) qualifies(i int, schema string) bool {
	return i+2 < len(t) && t[i].name() == schema && t[i+1].is(".") && (i == 0 || !t[i-1].is("."))
}

func (t token) nests() int {
	switch {
	case t.is("("), t.is("["):
		return 1
	case t.is(")"), t.is("]"):
		return -1
	}
	return 0
}

// closing finds the bracket that closes the first token, or -1.
func (t tokens) closing() int {
	depth := 0
	return slices.IndexFunc(t, func(token token) bool { depth += token.nests(); return depth == 0 })
}

// split cuts at a symbol, only outside brackets if outer is set. It returns nothing empty.
func (t tokens) split(separator string, outer bool) (parts []tokens) {
	start, depth := 0, 0
	for i := 0; i <= len(t); i++ {
		if i == len(t) || t[i].is(separator) && (depth == 0 || !outer) {
			if i > start {
				parts = append(parts, t[start:i])
			}
			start = i + 1
		} else {
			depth += t[i].nests()
		}
	}
	return parts
}

// sql writes the tokens for an app's schema, with no comment. Supabase's auth.uid() and its kin become
// keel's equals, since Supabase lets nobody grant a new role the use of its own.
func (t tokens) sql(schema string) string {
	var text strings.Builder
	for i, token := range t {
		if token.spaced && i > 0 {
			text.WriteByte(' ')
		}
		switch {
		case t.qualifies(i, "public"):
			text.WriteString(schema)
		case t.qualifies(i, "auth") && i+3 < len(t) && t[i+3].is("("):
			text.WriteString(authSchema)
		default:
			text.WriteString(token.text)
		}
	}
	return text.String()
}

// normal is the same for tokens that differ only in layout, letter case and quotes around names.
func (t tokens) normal() string {
	words := make([]string, len(t))
	for i, token := range t {
		if words[i] = token.name(); words[i] == "" {
			words[i] = token.text
		}
	}
	return strings.Join(words, " ")
}

func (t tokens) cite() string {
	return fmt.Sprintf("line %d: `%s`", t[0].line, policy.Headline(t.sql("public"), 80))
}
