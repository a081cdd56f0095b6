// Package storetest gives tests their databases.
//
// KEEL_TEST_POSTGRES is the URL of a server on which they may create them: .ci/postgres starts one.
// With KEEL_TEST_STORE=postgres, every test keeps keel's own store there too.
package storetest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Server returns the URL of the test server's superuser, or skips the test.
func Server(t testing.TB) string {
	t.Helper()
	server := os.Getenv("KEEL_TEST_POSTGRES")
	if server == "" {
		t.Skip("needs PostgreSQL: set KEEL_TEST_POSTGRES to what `.ci/postgres start DIR` prints")
	}
	return server
}

// Database creates an empty PostgreSQL database that lasts as long as the test, and returns its URL.
func Database(t testing.TB) string {
	t.Helper()
	server, name := Server(t), "test_"+strings.ToLower(rand.Text())
	address, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	Exec(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { Exec(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	address.Path = "/" + name
	return address.String()
}

// URL is the database_url for a test's store: empty, which means SQLite, unless this run is on PostgreSQL.
func URL(t testing.TB) string {
	t.Helper()
	if os.Getenv("KEEL_TEST_STORE") != "postgres" {
		return ""
	}
	return Database(t)
}

// Exec runs SQL in the PostgreSQL database at that URL.
func Exec(t testing.TB, database, statements string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, statements); err != nil {
		t.Fatal(err)
	}
}
