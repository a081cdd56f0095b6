package database

import (
	"strings"
	"testing"
)

func TestParseRefusesWithTheReason(t *testing.T) {
	for sql, reason := range map[string]string{
		"DROP TABLE todos": "line 1: `DROP TABLE todos` is refused. Only CREATE TABLE",
		"create table a (x int);\n\ninsert into a values (1)":              "line 3: `insert into a values (1)`",
		"create table a as select 1":                                       "nothing after the parentheses",
		"create table a (x) as (select 1)":                                 "nothing after the parentheses",
		"create table a (x int) inherits (b)":                              "nothing after the parentheses",
		"create table a partition of b default":                            "nothing after the parentheses",
		"create table other.a (x int)":                                     "no schema before its name",
		"create temp table a (x int)":                                      "Only CREATE TABLE",
		"create table":                                                     "CREATE TABLE name",
		`"create" table a (x int)`:                                         "Only CREATE TABLE",
		"alter table a disable row level security":                         "write it into the CREATE TABLE",
		"alter table a enable row level security, owner to x":              "Only CREATE TABLE",
		"create index concurrently on a (x)":                               "leave out CONCURRENTLY",
		"create function f() returns int as $$ create table a (x int); $$": "`create function f()",
		"/* create table a (x int); */ commit":                             "`commit`",
		"-- create table\rset role postgres":                               "`set role postgres`",
		`create table a (x text default '\'); drop table b; --')`:          "`drop table b`",
		"create table a (x$$ int); drop table b; create table c (y$$ int)": "`drop table b`",
		"create table a (x text default $a$ $b$; $a$); do $b$ $a$ $b$":     "`do $b$",
		"create table a (x text default 'open)":                            "line 1: the string",
		"/* /* */ create table a (x int)":                                  "never ends",
		"create table a (x int)\x00":                                       "not text",
		strings.Repeat("create table a (x int);", maxStatements+1):         "more than 300",
		strings.Repeat(" ", maxScript+1):                                   "larger than",
	} {
		if _, err := Parse(sql); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.80q: got %v, want %q", sql, err, reason)
		}
	}
}

func TestASchemaReadsTheSameHoweverItIsSaved(t *testing.T) {
	const clean = "create table todos (\n title text -- what\n);\ncreate index on todos (title);\n"
	for _, saved := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "\n;;" + strings.TrimSuffix(clean, ";\n") + " -- end"} {
		if got, want := parse(t, saved).digest(), parse(t, clean).digest(); got != want {
			t.Errorf("%q reads otherwise", saved)
		}
	}
}

func TestOnlyAPublicKeyIsTaken(t *testing.T) {
	for key, public := range map[string]bool{
		"e30.eyJyb2xlIjoiYW5vbiJ9.x": true, "sb_publishable_x": true, "e30.eyJyb2xlIjoic2VydmljZV9yb2xlIn0.x": false, "sb_secret_x": false,
	} {
		if err := (API{Key: key}).Valid(); (err == nil) != public {
			t.Error(key, err)
		}
	}
}

func parse(t interface{ Fatal(...any) }, sql string) Script {
	script, err := Parse(sql)
	if err != nil {
		t.Fatal(err)
	}
	return script
}
