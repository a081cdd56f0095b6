// Package databasetest lays a real PostgreSQL database out as Supabase does, and queries it as PostgREST does.
package databasetest

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"keel/store/storetest"
)

// AnonKey has the form of a project's public key.
const AnonKey = "e30.eyJyb2xlIjoiYW5vbiJ9.c2ln"

// Project is a database. URL is that of its administrator, which as on Supabase is no superuser.
type Project struct {
	URL string

	t     testing.TB
	super string
}

// New makes a project that lasts as long as the test.
func New(t testing.TB) Project {
	t.Helper()
	server, admin := storetest.Server(t), "admin_"+strings.ToLower(rand.Text())
	storetest.Exec(t, server, `SELECT pg_advisory_xact_lock(1); DO $$ BEGIN IF to_regrole('authenticator') IS NULL THEN
		CREATE ROLE anon; CREATE ROLE authenticated; CREATE ROLE authenticator NOINHERIT IN ROLE anon, authenticated; END IF; END $$;
		CREATE ROLE `+admin+` LOGIN CREATEROLE PASSWORD 'password-of-the-test'; GRANT authenticator TO `+admin+` WITH ADMIN OPTION;
		GRANT SET ON PARAMETER pgrst.db_schemas TO `+admin)
	t.Cleanup(func() {
		storetest.Exec(t, server, `SELECT pg_advisory_xact_lock(1); DO $$ DECLARE r regrole; BEGIN
			FOR r IN SELECT roleid FROM pg_auth_members WHERE member = '`+admin+`'::regrole AND starts_with(roleid::regrole::text, 'app_') GROUP BY 1
			LOOP EXECUTE 'DROP ROLE ' || r; END LOOP; END $$; DROP OWNED BY `+admin+`; DROP ROLE `+admin)
	})
	p := Project{t: t, super: storetest.Database(t)}
	address, _ := url.Parse(p.super)
	storetest.Exec(t, p.super, "GRANT CREATE ON DATABASE "+address.Path[1:]+" TO "+admin)
	address.User = url.UserPassword(admin, "password-of-the-test")
	p.URL = address.String()
	return p
}

// Query runs SQL as the superuser, and returns the first column of its rows.
func (p Project) Query(sql string) string {
	p.t.Helper()
	rows, err := p.run("", sql)
	if err != nil {
		p.t.Fatal(err)
	}
	return rows
}

// As runs SQL in a schema for the user with that number, or with 0 for a visitor.
func (p Project) As(user int, schema, sql string) (string, error) {
	role, claims := "anon", `{"role": "anon"}`
	if user != 0 {
		role, claims = "authenticated", fmt.Sprintf(`{"role": "authenticated", "sub": %q}`, id(user))
	}
	return p.run("SET SESSION AUTHORIZATION authenticator; SET ROLE "+role+"; SET request.jwt.claims = '"+claims+"'; SET search_path = "+schema, sql)
}

// AsOwner runs SQL as the role that owns a schema.
func (p Project) AsOwner(schema, sql string) (string, error) {
	return p.run("SET SESSION AUTHORIZATION "+p.Query("SELECT nspowner::regrole FROM pg_namespace WHERE nspname = '"+schema+"'"), sql)
}

func id(user int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", user) }

func (p Project) run(first, sql string) (string, error) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, p.super)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, first); err != nil {
		return "", err
	}
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	var rows []string
	for _, result := range results {
		for _, row := range result.Rows {
			rows = append(rows, string(row[0]))
		}
	}
	return strings.Join(rows, ","), err
}

// Exposed lists the schemas that PostgREST would serve.
func (p Project) Exposed() []string {
	list, _ := p.run("", `SELECT split_part(setconfig[1], '=', 2) FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase WHERE datname = current_database()`)
	return strings.Split(list, ",")
}

// Serve stands in for Supabase's API, as far as a page needs it to sign in, list a table and add a title to it.
func (p Project) Serve() string {
	token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 9999999999}`)) + ".c2ln"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		schema, table := r.Header.Get("Accept-Profile")+r.Header.Get("Content-Profile"), pgx.Identifier{path.Base(r.URL.Path)}.Sanitize()
		user, sql := 0, "SELECT coalesce(json_agg(t), '[]') FROM "+table+" t"
		if r.Header.Get("Authorization") == "Bearer "+token {
			user = 1
		}
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
			sql = "INSERT INTO " + table + " (title) VALUES ($json$" + string(body) + "$json$::json ->> 'title')"
		}
		switch {
		case r.Method == http.MethodOptions:
		case r.Header.Get("Apikey") != AnonKey:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/auth/v1/signup":
			fmt.Fprintf(w, `{"access_token": %q, "refresh_token": "r", "expires_in": 3600, "user": {"id": %q}}`, token, id(1))
		case !slices.Contains(p.Exposed(), schema):
			w.WriteHeader(http.StatusNotAcceptable)
		default:
			rows, err := p.As(user, schema, sql)
			if err != nil {
				w.WriteHeader(http.StatusForbidden)
			}
			fmt.Fprint(w, rows)
		}
	}))
	p.t.Cleanup(server.Close)
	return server.URL
}
