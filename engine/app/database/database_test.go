package database

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"keel/engine/app/database/databasetest"
	"keel/store/storetest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

const todos = "create table todos (id bigint generated always as identity primary key, title text not null);"

type rig struct {
	*testing.T
	databasetest.Project
	server Server
}

func newRig(t *testing.T) rig {
	t.Parallel()
	project := databasetest.New(t)
	return rig{t, project, Server{project.URL}}
}

func (r rig) publish(app, sql string) string {
	r.Helper()
	schema, err := r.server.Publish(r.Context(), App{Name: app}, parse(r, sql))
	if err != nil {
		r.Fatal(err)
	}
	return schema.Name
}

// gives checks a query's rows, or a part of its error.
func (r rig) gives(user int, schema, sql, want string) {
	r.Helper()
	if got, err := r.As(user, schema, sql); err == nil && got != want || err != nil && (want == "" || !strings.Contains(err.Error(), want)) {
		r.Errorf("%s as user %d: got %q, %v; want %q", sql, user, got, err, want)
	}
}

// state is all that a script could leave behind.
func (r rig) state() string {
	return r.Query(`SELECT nspname FROM pg_namespace ORDER BY 1; SELECT count(*) FROM pg_class; SELECT count(*) FROM pg_attribute; SELECT count(*) FROM pg_proc;
		SELECT polname FROM pg_policy ORDER BY 1; SELECT rolname FROM pg_roles WHERE rolname LIKE 'app\_refused%'`) + fmt.Sprint(r.Exposed())
}

func TestAppsAndUsersAreKeptApart(t *testing.T) {
	r := newRig(t)
	a, b := r.publish("a", todos), r.publish("b", strings.ReplaceAll(todos, "todos", "public.TODOS"))
	r.gives(1, a, "insert into todos (title) values ('a1')", "")
	r.gives(2, a, "insert into todos (title) values ('a2')", "")
	r.gives(1, b, "insert into todos (title) values ('b1')", "")

	r.gives(1, a, "select title from todos", "a1")
	r.gives(1, b, "select title from todos", "b1")
	r.gives(2, b, "select title from todos", "")
	r.gives(0, a, "select title from todos", "")
	r.gives(0, a, "insert into todos (title) values ('visitor')", "row-level security")
	r.gives(2, a, "update todos set title = 'taken' returning id; delete from todos where id = 1 returning id", "2")
	r.gives(2, a, "insert into todos (title, user_id) values ('forged', '00000000-0000-4000-8000-000000000001')", "row-level security")
	r.gives(2, a, "update todos set user_id = '00000000-0000-4000-8000-000000000001'", "row-level security")
	r.gives(2, a, "truncate todos", "permission denied")
	if _, err := r.AsOwner(a, "select * from "+b+".todos"); err == nil || !strings.Contains(err.Error(), "permission denied for schema") {
		t.Error("one app's role reads the other's table:", err)
	}
	if exposed := r.Exposed(); !slices.Equal(exposed, []string{"public", a, b}) {
		t.Error(exposed)
	}
}

func TestAScriptsOwnPoliciesHold(t *testing.T) {
	r := newRig(t)
	a := r.publish("a", todos+`
		create table likes (todo bigint references todos on delete cascade, at timestamptz default now(), id uuid default gen_random_uuid(), unique (todo, user_id), user_id uuid not null);
		alter table todos enable row level security;
		create unique index titles on todos (lower(title));
		create policy "All can read" on public.todos for select using (true);
		create policy mine on likes to authenticated using (user_id = auth.uid() and auth.role() = 'authenticated')`)
	r.gives(1, a, "insert into todos (title) values ('shared')", "")
	r.gives(0, a, "select title from todos", "shared")
	r.gives(2, a, "delete from todos returning title", "")
	r.gives(2, a, "insert into likes (todo) values (1) returning todo", "1")
	r.gives(1, a, "select todo from likes", "")
}

func TestARefusedScriptLeavesNothingBehind(t *testing.T) {
	r := newRig(t)
	other := r.publish("other", todos)
	before := r.state()
	for sql, reason := range map[string]string{
		"create table b (x nosuchtype)":                                             "line 2: `create table b (x nosuchtype)` is refused by PostgreSQL: type",
		"create table b (x int,, y int) ":                                           "syntax error",
		"create table b (x bigint references " + other + ".todos)":                  "permission denied",
		"create table b (like " + other + ".todos)":                                 "permission denied",
		"create index on " + other + ".todos (title)":                               "permission denied",
		"create policy p on " + other + ".todos using (true)":                       "permission denied",
		"create policy p on todos using (exists (table " + other + ".todos))":       "permission denied",
		"create policy p on pg_authid using (true)":                                 "is refused by PostgreSQL",
		"create table b (x uuid references auth.users)":                             "cannot refer to auth.users",
		"create table b (user_id text)":                                             "must be a uuid",
		"create table b (x text default set_config('role', 'anon', true))":          "calls set_config",
		"create policy p on todos using (query_to_xml('', true, true, '') is null)": "calls query_to_xml",
		"create table b (x int check (keel_run('') is null))":                       "calls keel_run",
	} {
		_, err := r.server.Publish(t.Context(), App{Name: "refused"}, parse(t, todos+"\n"+sql))
		if err == nil || errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want %q", sql, err, reason)
		}
	}
	if after := r.state(); after != before {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
}

func TestPostgreSQLRefusesWhatTheParserWouldMiss(t *testing.T) {
	r := newRig(t)
	for _, sql := range []string{"create table a (x int); create table b (x int)", "reset role", "commit", "create role mine", "create table public_ (x int); reset role", "copy (select 1) to program 'true'"} {
		script := Script{[]statement{{tokens: tokens{{kind: literal, text: sql}}}}}
		if _, err := r.server.Publish(t.Context(), App{Name: "a"}, script); err == nil || errors.Is(err, ErrUnavailable) {
			t.Errorf("%s: %v", sql, err)
		}
	}
}

func TestAPublishedSchemaOnlyGrows(t *testing.T) {
	r := newRig(t)
	app := App{Name: "a"}
	a := r.publish("a", todos+"create table old (x int); create policy open on todos for select using (true)")
	r.gives(1, a, "insert into todos (title) values ('kept'); insert into old values (1)", "")

	grown := `CREATE TABLE "todos" (ID bigint generated always as identity primary key, done bool not null default false, title TEXT not null, check (title <> ''));`
	draft, err := r.server.Draft(t.Context(), app, "one", parse(t, grown))
	if err != nil {
		t.Fatal(err)
	}
	r.gives(1, draft.Name, "select count(done) from todos", "0")
	r.gives(2, a, "select title from todos", "kept")

	r.publish("a", grown)
	r.gives(1, a, "select title || done from todos", "keptfalse")
	r.gives(2, a, "select title from todos", "")
	if rows := r.Query("select x from " + a + ".old"); rows != "1" {
		t.Error("the table that was left out has", rows)
	}
	for sql, reason := range map[string]string{todos: "exists with `done bool", strings.Replace(grown, "done", "must int not null, done", 1): "contains null values"} {
		if _, err := r.server.Draft(t.Context(), app, "one", parse(t, sql)); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}

func TestADraftHoldsNoRowOfAnotherVisit(t *testing.T) {
	r := newRig(t)
	script := parse(t, `create table notes (id serial primary key); create table likes (note int references notes); create policy anyone on notes for select using (true)`)
	visit := func(preview string) string {
		draft, err := r.server.Draft(t.Context(), App{Name: "a"}, preview, script)
		if err != nil {
			t.Fatal(err)
		}
		r.gives(1, draft.Name, "insert into notes default values; insert into likes values (1)", "")
		return draft.Name
	}
	visit("one")
	one := visit("one")
	r.gives(2, one, "select id from notes", "1")
	r.gives(1, one, "insert into notes default values", "")
	r.gives(2, visit("two"), "select id from notes", "1")
	r.gives(2, one, "select id from notes", "1,2")
}

func TestOldDraftsGo(t *testing.T) {
	r := newRig(t)
	var drafts []string
	for i := range keptDrafts + 2 {
		draft, err := r.server.Draft(t.Context(), App{Name: "a"}, "one", parse(t, fmt.Sprintf("create table t%d (x int)", i)))
		if drafts = append(drafts, draft.Name); err != nil {
			t.Fatal(err)
		}
	}
	if exposed := r.Exposed(); !slices.Equal(exposed[1:], drafts[2:]) || strings.Contains(r.state(), drafts[1]) {
		t.Error(exposed, drafts)
	}
}

func TestAServerThatCannotBeUsedSaysWhy(t *testing.T) {
	r := newRig(t)
	r.Query("create table public.theirs (x int)")
	for url, reason := range map[string]string{r.URL: "ALTER ROLE authenticator", "postgres://u:hunter2@:x": "not valid", r.URL + "x": "cannot be used"} {
		_, err := Server{url}.Publish(t.Context(), App{Name: "a"}, parse(t, todos))
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
}

func TestKeywordsInStringsAndCommentsConfuseNothing(t *testing.T) {
	r := newRig(t)
	a := r.publish("a", `-- drop table x; it's
		create /* ; /* grant all; */ ' */ table "a;""drop" (
			a text default 'x; drop table y; --', b text default E'\'; commit; '
			'\' auth.uid()', c text default $q$ $$; public.x $q$, d$$ text default '\');`)
	r.gives(1, a, `insert into "a;""drop" default values returning concat_ws('|', a, b, c, d$$)`, `x; drop table y; --|'; commit; ' auth.uid()| $$; public.x |\`)
}

// Whatever PostgreSQL takes for a list of statements, the lexer must cut into the same.
func TestTheLexerAgreesWithPostgreSQL(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), storetest.Server(t))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	answers := func(sql string) (rows []string, err error) {
		results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
		for _, result := range results {
			rows = append(rows, fmt.Sprintf("%q", result.Rows))
		}
		return rows, err
	}
	inside := rapid.SliceOfN(rapid.SampledFrom([]string{";select 1", "'", "''", `\`, `\'`, `"`, "$$", "$a$", "--", "/*", "*/", "\n", "'\n'", " ", "é"}), 0, 4)
	wrap := rapid.SampledFrom([]string{"'%s'", "E'%s'", "$$%s$$", "$a$%s$a$", `1 "x%s"`, "1 /*%s*/", "1 --%s\n", "1 a$$%s", "text'%s'", "U&'%s'"})
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			statement := func() string {
				return "select " + fmt.Sprintf(wrap.Draw(t, "wrap"), strings.Join(inside.Draw(t, "inside"), "")) + ";"
			}
			sql := statement() + statement()
			want, invalid := answers(sql)
			if all, err := lex(sql); invalid == nil {
				var got []string
				for _, statement := range tokens(all).split(";", false) {
					rows, statementErr := answers(statement.sql("public"))
					got, err = append(got, strings.Join(rows, "+")), errors.Join(err, statementErr)
				}
				if err != nil || !slices.Equal(got, want) {
					t.Fatalf("%q: got %v, %v; want %v", sql, got, err, want)
				}
			}
		}
	})
}
