package database

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// applier brings one schema to a script.
type applier struct {
	change
	schema string
	*note
}

func (c change) apply(ctx context.Context, schema string, script Script) error {
	n, err := c.noteOf(ctx, schema)
	if err != nil || n != nil && n.Script == script.digest() {
		return err
	}
	if n == nil {
		n = &note{Made: time.Now(), Tables: map[string][]string{}}
		if err := c.found(ctx, schema); err != nil {
			return err
		}
	}
	a := applier{c, schema, n}
	for _, step := range []func(context.Context, Script) error{a.open, a.run, a.protect, a.vetFunctions, a.close} {
		if err := step(ctx, script); err != nil {
			return err
		}
	}
	return nil
}

func (a applier) gate() string { return quote(a.schema, "keel_run") }

// open makes the function through which the script runs, and drops what the script makes anew.
// Unlike SET ROLE, a function with its owner's rights is one that no statement in it can leave.
func (a applier) open(ctx context.Context, _ Script) error {
	drops, err := a.texts(ctx, `
		SELECT format('DROP POLICY %I ON %s', polname, polrelid::regclass) FROM pg_policy JOIN pg_class t ON t.oid = polrelid WHERE t.relnamespace = to_regnamespace($1)
		UNION ALL SELECT format('DROP INDEX IF EXISTS %s', i.oid::regclass) FROM pg_class i
		WHERE relnamespace = to_regnamespace($1) AND relkind = 'i' AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = i.oid AND contype <> 'f')`, a.schema)
	if err != nil {
		return err
	}
	return a.exec(ctx, strings.Join(append(drops,
		"CREATE FUNCTION "+a.gate()+"(statement text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = "+quote(a.schema)+" AS 'BEGIN EXECUTE statement; END'",
		"ALTER FUNCTION "+a.gate()+" OWNER TO "+quote(a.roleOf(a.schema))), ";"))
}

// asApp runs one statement as the app's role. If PostgreSQL refuses it, the refusal cites where it comes from.
func (a applier) asApp(ctx context.Context, source, sql string) error {
	// Preparing it runs nothing, and fails if it is more than one statement.
	_, err := a.Conn().PgConn().Prepare(ctx, "", sql, nil)
	if err == nil {
		_, err = a.Exec(ctx, "SELECT "+a.gate()+"($1)", sql)
	}
	// The other classes are faults of the server, such as a full disk or a lock that was not had.
	said, told := errors.AsType[*pgconn.PgError](err)
	if !told || !slices.Contains([]string{"0A", "22", "23", "2B", "3F", "42", "54"}, said.Code[:2]) {
		return err
	}
	// Its detail could quote users' rows.
	why := strings.ReplaceAll(fmt.Sprintf("%s is refused by PostgreSQL: %s. %s", source, said.Message, said.Hint), authSchema, "auth")
	switch {
	case strings.Contains(said.Message, "schema auth"), strings.Contains(said.Message, `schema "auth"`):
		why += "An app cannot refer to auth.users: leave that out, since each table gets user_id anyway."
	case strings.Contains(said.Message, "uuid_generate"):
		why += " Use gen_random_uuid()."
	}
	return refusal(strings.TrimSpace(why))
}

func (a applier) run(ctx context.Context, script Script) (err error) {
	for _, s := range script.statements {
		if _, exists := a.Tables[s.table]; exists {
			err = a.extend(ctx, s)
		} else {
			err = a.asApp(ctx, s.cite(), s.sql(a.schema))
		}
		if err == nil && s.table != "" {
			err = a.own(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// extend adds to a table what it lacks.
func (a applier) extend(ctx context.Context, s statement) error {
	for _, had := range a.Tables[s.table] {
		if !slices.ContainsFunc(s.parts, func(part tokens) bool { return part.normal() == had }) {
			return refusal(fmt.Sprintf("%s is refused. The table exists with `%s`, and may hold data: keep that as it is, and add a new column or table.", s.cite(), had))
		}
	}
	for _, part := range s.parts {
		if !slices.Contains(a.Tables[s.table], part.normal()) {
			if err := a.asApp(ctx, part.cite(), "ALTER TABLE "+quote(s.table)+" ADD "+part.sql(a.schema)); err != nil {
				return err
			}
		}
	}
	return nil
}

// own gives a table the column that says whose each row is. That is null for a visitor who has not signed in.
func (a applier) own(ctx context.Context, s statement) error {
	a.Tables[s.table] = nil
	for _, part := range s.parts {
		a.Tables[s.table] = append(a.Tables[s.table], part.normal())
	}
	table := quote(s.table)
	if err := a.asApp(ctx, s.cite(), "ALTER TABLE "+table+" ADD IF NOT EXISTS user_id uuid, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"); err != nil {
		return err
	}
	var isUUID bool
	if err := a.QueryRow(ctx, `SELECT atttypid = 'uuid'::regtype FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = 'user_id'`, quote(a.schema, s.table)).Scan(&isUUID); err != nil {
		return err
	} else if !isUUID {
		return refusal(s.cite() + " is refused. Its user_id must be a uuid: it holds the signed-in user, and keel adds it if it is left out.")
	}
	return a.asApp(ctx, s.cite(), "ALTER TABLE "+table+" ALTER user_id SET DEFAULT "+authSchema+".uid()")
}

// protect leaves each row to its user, for whatever the script has no policy that permits it.
// A table that the script no longer has keeps its rows, and gets no policy.
func (a applier) protect(ctx context.Context, script Script) error {
	const own = " (user_id = (SELECT " + authSchema + ".uid()))"
	for _, table := range slices.Compact(slices.Sorted(slices.Values(script.in(a.schema).Tables))) {
		permitted, err := a.texts(ctx, `SELECT polcmd::text FROM pg_policy WHERE polrelid = to_regclass($1) AND polpermissive`, quote(a.schema, table))
		steps := []string{"CREATE INDEX ON " + quote(table) + " (user_id)"}
		for _, p := range []struct{ code, command, clause string }{{"r", "select", "USING"}, {"a", "insert", "WITH CHECK"}, {"w", "update", "USING"}, {"d", "delete", "USING"}} {
			if !slices.Contains(permitted, p.code) && !slices.Contains(permitted, "*") {
				steps = append(steps, fmt.Sprintf("CREATE POLICY keel_own_%s ON %s FOR %[1]s TO authenticated %[3]s%s", p.command, quote(table), p.clause, own))
			}
		}
		for _, step := range steps {
			if err == nil {
				err = a.asApp(ctx, "The table "+table, step)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// vetFunctions asks PostgreSQL what the schema's expressions call. They run later, with the rights of the API's
// role, so one that could change the session or run a query could pose as any user of any app.
func (a applier) vetFunctions(ctx context.Context, _ Script) error {
	called, err := a.texts(ctx, `
		WITH expressions (relation, tree) AS (
			SELECT adrelid, adbin::text FROM pg_attrdef UNION ALL SELECT conrelid, conbin::text FROM pg_constraint
			UNION ALL SELECT polrelid, concat(polqual, polwithcheck) FROM pg_policy UNION ALL SELECT indrelid, concat(indexprs, indpred) FROM pg_index)
		SELECT DISTINCT proname FROM expressions JOIN pg_class t ON t.oid = relation AND t.relnamespace = to_regnamespace($1),
			regexp_matches(tree, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') id JOIN pg_proc p ON p.oid = id[1]::oid
		WHERE pronamespace <> to_regnamespace($2) AND (pronamespace <> 'pg_catalog'::regnamespace OR proname LIKE '%\_to\_xml%' OR starts_with(proname, 'pg_')
			OR provolatile = 'v' AND proname NOT IN ('gen_random_uuid', 'uuidv4', 'uuidv7', 'nextval', 'random', 'clock_timestamp'))
		ORDER BY 1`, a.schema, authSchema)
	if err == nil && len(called) > 0 {
		return refusal(fmt.Sprintf("The schema is refused, because it calls %s. Defaults, checks and policies may call auth.uid(), and those of PostgreSQL's own functions that only compute a value.", strings.Join(called, ", ")))
	}
	return err
}

// close opens the tables to the API, which row-level security now guards.
func (a applier) close(ctx context.Context, script Script) error {
	a.Script = script.digest()
	if err := a.keepNote(ctx, a.schema, a.note); err != nil {
		return err
	}
	schema := quote(a.schema)
	err := a.exec(ctx, "DROP FUNCTION "+a.gate()+
		"; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA "+schema+" TO anon, authenticated; GRANT USAGE ON ALL SEQUENCES IN SCHEMA "+schema+" TO anon, authenticated")
	if err != nil {
		return err
	}
	return a.expose(ctx, func(exposed []string) []string {
		if slices.Contains(exposed, a.schema) {
			return exposed
		}
		return append(exposed, a.schema)
	})
}
