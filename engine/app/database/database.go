// Package database gives an app its tables in PostgreSQL, where the app reaches them as it would Supabase.
//
// [Parse] only sorts a schema file's statements, to give good reasons. PostgreSQL holds the boundary:
// each statement runs alone, as a role that owns one schema and nothing else, and all in one transaction.
package database

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"keel/policy"
)

const (
	timeLimit = 2 * time.Minute
	// keptDrafts is how many of an app's drafts stay. An ensemble tries several at once.
	keptDrafts = 8
)

// ErrUnavailable is a fault of the server or of its set-up, which no change to a schema mends.
var ErrUnavailable = errors.New("the apps' database cannot be used")

// App names an app. The same two values always lead to the same tables.
type App struct{ Name, Origin string }

// Slug is short, and differs between apps of the same name.
func (a App) Slug() string {
	return strings.TrimPrefix(policy.Slug(a.Name, 24)+"-"+digest(a.Name, a.Origin)[:8], "-")
}

func digest(texts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// Server is a PostgreSQL database.
type Server struct {
	// URL logs in as a role that may create roles and schemas.
	URL string
}

// Schema is where a script's tables are.
type Schema struct {
	Name   string
	Tables []string
}

// Publish brings the app's lasting schema to the script. It adds tables, columns and
// constraints and replaces policies and indexes. It refuses whatever would lose data.
func (s Server) Publish(ctx context.Context, app App, script Script) (Schema, error) {
	name := schemaOf(app)
	return script.in(name), s.update(ctx, func(ctx context.Context, c change) error { return c.apply(ctx, name, script) })
}

// Draft returns a schema for one preview, so that unproven work never touches the published data or its policies.
// Its tables are empty, so that no earlier visit's row can make a step pass. It refuses a script that could not be published.
func (s Server) Draft(ctx context.Context, app App, preview string, script Script) (Schema, error) {
	published := schemaOf(app)
	name := published + "_draft_" + digest(preview, script.digest())[:8]
	return script.in(name), s.update(ctx, func(ctx context.Context, c change) error {
		if drafted, err := c.noteOf(ctx, name); err != nil {
			return err
		} else if drafted != nil {
			return c.renew(ctx, name, drafted)
		}
		if err := c.rehearse(ctx, published, script); err != nil {
			return err
		}
		if err := c.apply(ctx, name, script); err != nil {
			return err
		}
		return c.dropDrafts(ctx, published+"_draft_")
	})
}

func schemaOf(app App) string { return "app_" + strings.ReplaceAll(app.Slug(), "-", "_") }

func (s Script) digest() string {
	var texts []string
	for _, statement := range s.statements {
		texts = append(texts, statement.sql("public"))
	}
	return digest(texts...)
}

func (s Script) in(name string) Schema {
	schema := Schema{Name: name}
	for _, statement := range s.statements {
		if statement.table != "" {
			schema.Tables = append(schema.Tables, statement.table)
		}
	}
	return schema
}

// change is a transaction in which no other keel changes any app.
type change struct{ pgx.Tx }

// update commits what do does, or nothing of it.
func (s Server) update(ctx context.Context, do func(context.Context, change) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	config, err := pgx.ParseConfig(s.URL)
	if err != nil { // Its text may hold the password.
		return fmt.Errorf("%w: its URL is not valid: give one such as postgres://USER:PASSWORD@HOST:5432/postgres", ErrUnavailable)
	}
	// Poolers keep no named statements.
	config.DefaultQueryExecMode, config.ConnectTimeout = pgx.QueryExecModeExec, 10*time.Second
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer conn.Close(ctx)
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		c := change{tx}
		if err := c.exec(ctx, `SET LOCAL search_path = pg_catalog; SET LOCAL standard_conforming_strings = on; SET LOCAL statement_timeout = '60s';
			SELECT pg_advisory_xact_lock(hashtext('keel apps')); SET LOCAL lock_timeout = '5s'`); err != nil {
			return err
		}
		return do(ctx, c)
	})
	if _, refused := errors.AsType[refusal](err); err != nil && !refused {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// A refusal is the script's fault.
type refusal string

func (r refusal) Error() string { return string(r) }

// exec runs keel's own SQL, which may be several statements.
func (c change) exec(ctx context.Context, sql string) error {
	return c.Conn().PgConn().Exec(ctx, sql).Close()
}

func (c change) texts(ctx context.Context, query string, args ...any) ([]string, error) {
	rows, _ := c.Query(ctx, query, args...) // CollectRows reports its error.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func quote(names ...string) string { return pgx.Identifier(names).Sanitize() }

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
