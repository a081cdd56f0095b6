package cache

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/mattn/go-sqlite3" // The driver.
)

// Open creates the database if need be, and anew if it is damaged.
func Open(ctx context.Context, path, schema string) (*sql.DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	db, err := open(ctx, path, schema)
	if Damaged(err) && os.Remove(path) == nil {
		return open(ctx, path, schema)
	}
	return db, err
}

// Damaged says whether an error means that the file is past use.
func Damaged(err error) bool {
	// The driver has a type for its errors only in a build with cgo.
	return err != nil && (strings.Contains(err.Error(), "disk image is malformed") || strings.Contains(err.Error(), "file is not a database"))
}

func open(ctx context.Context, path, schema string) (*sql.DB, error) {
	// The journal survives a killed process without a sync, and costs a reader nothing.
	db, err := sql.Open("sqlite3", "file:"+(&url.URL{Path: path}).EscapedPath()+"?_txlock=immediate&_busy_timeout=20000&_synchronous=OFF")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	const count = "SELECT count(*) FROM sqlite_master"
	var tables int
	if err = db.QueryRowContext(ctx, count).Scan(&tables); err == nil && tables == 0 {
		err = Write(ctx, db, func(tx *sql.Tx) error {
			if err := tx.QueryRowContext(ctx, count).Scan(&tables); err != nil || tables > 0 {
				return err
			}
			_, err := tx.ExecContext(ctx, schema)
			return err
		})
	}
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

// Write runs one transaction.
func Write(ctx context.Context, db *sql.DB, write func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It fails once the transaction has ended.
	if err := write(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Querier is a database or a transaction.
type Querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// Rows reads each row of a query into the fields that columns names.
func Rows[T any](ctx context.Context, q Querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(columns(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// One is the columns of a query that has one.
func One[T any](value *T) []any { return []any{value} }
