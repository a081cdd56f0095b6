package database

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const authSchema = "keel_auth"

// claims gives policies what Supabase's auth schema does: the parts of the token that PostgREST has verified.
const claims = `
	CREATE SCHEMA keel_auth;
	GRANT USAGE ON SCHEMA keel_auth TO PUBLIC;
	CREATE FUNCTION keel_auth.jwt() RETURNS jsonb LANGUAGE sql STABLE RETURN nullif(current_setting('request.jwt.claims', true), '')::jsonb;
	CREATE FUNCTION keel_auth.uid() RETURNS uuid LANGUAGE sql STABLE RETURN (keel_auth.jwt() ->> 'sub')::uuid;
	CREATE FUNCTION keel_auth.role() RETURNS text LANGUAGE sql STABLE RETURN keel_auth.jwt() ->> 'role';
	CREATE FUNCTION keel_auth.email() RETURNS text LANGUAGE sql STABLE RETURN keel_auth.jwt() ->> 'email';
	GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA keel_auth TO PUBLIC`

// note is what keel knows of a schema. It is kept as the schema's comment.
type note struct {
	Script string    `json:"script"`
	Made   time.Time `json:"made"`
	// Tables has the columns and constraints of each, as the scripts gave them.
	Tables map[string][]string `json:"tables"`
}

// noteOf returns nil for a schema that does not exist.
func (c change) noteOf(ctx context.Context, schema string) (*note, error) {
	comments, err := c.texts(ctx, `SELECT coalesce(obj_description(oid, 'pg_namespace'), '') FROM pg_namespace WHERE nspname = $1`, schema)
	if err != nil || len(comments) == 0 {
		return nil, err
	}
	var n note
	if err := json.Unmarshal([]byte(comments[0]), &n); err != nil || n.Tables == nil {
		return nil, fmt.Errorf("the schema %s lacks the comment that keel gave it: restore that, or rename the schema", schema)
	}
	return &n, nil
}

func (c change) keepNote(ctx context.Context, schema string, n *note) error {
	comment, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return c.exec(ctx, "COMMENT ON SCHEMA "+quote(schema)+" IS "+quoteText(string(comment)))
}

// renew empties a draft, and makes it the last to be dropped.
func (c change) renew(ctx context.Context, draft string, n *note) error {
	for table := range n.Tables {
		if err := c.exec(ctx, "TRUNCATE "+quote(draft, table)+" RESTART IDENTITY CASCADE"); err != nil {
			return err
		}
	}
	n.Made = time.Now()
	return c.keepNote(ctx, draft, n)
}

// roleOf names the schema's owner. All the databases of a server share their roles.
func (c change) roleOf(schema string) string {
	return schema + "_" + digest(c.Conn().Config().Database)[:6]
}

// found makes an app's role and its empty schema.
func (c change) found(ctx context.Context, schema string) error {
	var roles int
	var admin string
	var hasClaims, hasRole bool
	err := c.QueryRow(ctx, `SELECT count(*), current_user, to_regnamespace($1) IS NOT NULL, to_regrole($2) IS NOT NULL
		FROM pg_roles WHERE rolname IN ('anon', 'authenticated', 'authenticator')`, authSchema, c.roleOf(schema)).Scan(&roles, &admin, &hasClaims, &hasRole)
	if err != nil {
		return err
	} else if roles < 3 {
		return errors.New("it lacks the roles anon, authenticated and authenticator: use a Supabase project, or create them as for PostgREST")
	}
	var steps []string
	if !hasClaims {
		steps = append(steps, claims)
	}
	role := quote(c.roleOf(schema))
	if !hasRole { // One outlives a database that is dropped.
		steps = append(steps, "CREATE ROLE "+role+" NOLOGIN NOINHERIT")
	}
	return c.exec(ctx, strings.Join(append(steps,
		"GRANT "+role+" TO "+quote(admin), "CREATE SCHEMA "+quote(schema)+" AUTHORIZATION "+role, "GRANT USAGE ON SCHEMA "+quote(schema)+" TO anon, authenticated"), ";"))
}

// rehearse applies a script to a schema, if that exists, and takes it back.
func (c change) rehearse(ctx context.Context, schema string, script Script) error {
	if published, err := c.noteOf(ctx, schema); err != nil || published == nil {
		return err
	}
	savepoint, err := c.Begin(ctx)
	if err != nil {
		return err
	}
	return errors.Join(change{savepoint}.apply(ctx, schema, script), savepoint.Rollback(ctx))
}

// dropDrafts removes all but the latest of the schemas with that prefix.
func (c change) dropDrafts(ctx context.Context, prefix string) error {
	old, err := c.texts(ctx, `SELECT nspname FROM pg_namespace WHERE starts_with(nspname, $1)
		ORDER BY (obj_description(oid, 'pg_namespace')::jsonb ->> 'made')::timestamptz DESC OFFSET $2`, prefix, keptDrafts)
	for _, schema := range old {
		if err == nil {
			err = c.exec(ctx, "DROP SCHEMA "+quote(schema)+" CASCADE; DROP ROLE "+quote(c.roleOf(schema)))
		}
	}
	if err != nil || len(old) == 0 {
		return err
	}
	return c.expose(ctx, func(exposed []string) []string {
		return slices.DeleteFunc(exposed, func(schema string) bool { return slices.Contains(old, schema) })
	})
}

// expose changes the list of schemas that PostgREST serves.
func (c change) expose(ctx context.Context, edit func([]string) []string) error {
	var list string
	err := c.QueryRow(ctx, `SELECT substr(setting, length('pgrst.db_schemas=') + 1) FROM pg_db_role_setting, unnest(setconfig) setting
		WHERE setrole = 'authenticator'::regrole AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
		AND starts_with(setting, 'pgrst.db_schemas=') ORDER BY setdatabase DESC LIMIT 1`).Scan(&list)
	if errors.Is(err, pgx.ErrNoRows) {
		// The list is then in PostgREST's own settings, which keel cannot see and would override.
		var used []string
		if used, err = c.texts(ctx, `SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('public') LIMIT 1`); len(used) > 0 {
			return errors.New("it holds other tables, and keel cannot see which schemas its API serves: name them once, with ALTER ROLE authenticator SET pgrst.db_schemas = 'public'")
		}
		list = "public"
	}
	var database string
	if err == nil {
		err = c.QueryRow(ctx, "SELECT current_database()").Scan(&database)
	}
	if err != nil {
		return err
	}
	exposed := strings.Split(list, ",")
	for i := range exposed {
		exposed[i] = strings.TrimSpace(exposed[i])
	}
	return c.exec(ctx, "ALTER ROLE authenticator IN DATABASE "+quote(database)+" SET pgrst.db_schemas = "+quoteText(strings.Join(edit(exposed), ","))+
		"; NOTIFY pgrst, 'reload config'; NOTIFY pgrst, 'reload schema'")
}
