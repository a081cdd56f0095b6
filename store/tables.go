package store

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/uptrace/bun"
)

// A table is written as lines of JSON: an array of its columns' names, then one array for each row,
// with the bytes of a BYTEA in base64. Both databases read what either wrote.

// batchBytes is roughly the size of one INSERT.
const batchBytes = 256 << 10

// tables asks the database for keel's tables, each after those that it references.
func (r Reader) tables(ctx context.Context) (names []string, err error) {
	err = r.db.NewRaw(r.backend.phrases().tables).Scan(ctx, &names)
	return slices.DeleteFunc(names, func(name string) bool { return name == "versions" || strings.HasPrefix(name, "river_") }), err
}

func (r Reader) dump(ctx context.Context, table string, w io.Writer) (count int, err error) {
	rows, err := r.db.QueryContext(ctx, "SELECT * FROM ?", bun.Name(table))
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	if err != nil {
		return 0, err
	}
	values, targets := make([]any, len(types)), make([]any, len(types))
	for i, column := range types {
		values[i], targets[i] = column.Name(), &values[i]
	}
	buffered := bufio.NewWriter(w)
	lines := json.NewEncoder(buffered)
	for err = lines.Encode(values); err == nil && rows.Next(); count++ {
		if err := rows.Scan(targets...); err != nil {
			return 0, err
		}
		for i, value := range values {
			// SQLite gives back what it was handed, whatever the column's type.
			if text, ok := value.(string); ok && types[i].DatabaseTypeName() == "BYTEA" {
				values[i] = []byte(text)
			} else if data, ok := value.([]byte); ok && types[i].DatabaseTypeName() != "BYTEA" {
				values[i] = string(data)
			} else if ok && data == nil {
				values[i] = ""
			}
		}
		err = lines.Encode(values)
	}
	return count, errors.Join(err, rows.Err(), buffered.Flush())
}

// load fills an empty table, and passes each BYTEA through edit.
func (t Tx) load(ctx context.Context, table string, r io.Reader, edit func([]byte) []byte) (count int, err error) {
	lines := json.NewDecoder(r)
	lines.UseNumber()
	var columns []bun.Name
	if err := lines.Decode(&columns); err != nil {
		return 0, err
	}
	binary, err := t.binaryColumns(ctx, table, columns)
	if err != nil {
		return 0, err
	}
	generator := t.store.writer.QueryGen()
	head := generator.AppendQuery(nil, "INSERT INTO ? (?) VALUES ", bun.Name(table), bun.List(columns))
	statement := bytes.Clone(head)
	for ; lines.More(); count++ {
		var row []any
		if err := lines.Decode(&row); err != nil {
			return 0, err
		} else if len(row) != len(columns) {
			return 0, fmt.Errorf("row %d has %d values for %d columns", count+1, len(row), len(columns))
		}
		for i, value := range row {
			if value == nil {
				row[i] = bun.Safe("NULL")
			} else if number, ok := value.(json.Number); ok {
				row[i] = bun.Safe(number)
			} else if text, ok := value.(string); ok && binary[i] {
				data, err := base64.StdEncoding.DecodeString(text)
				if err != nil {
					return 0, err
				}
				row[i] = edit(data)
			}
		}
		statement = generator.AppendQuery(statement, "(?),", bun.List(row))
		if len(statement) > batchBytes || !lines.More() {
			if _, err := t.tx.Tx.ExecContext(ctx, string(statement[:len(statement)-1])); err != nil {
				return 0, err
			}
			statement = append(statement[:0], head...)
		}
	}
	return count, nil
}

func (t Tx) binaryColumns(ctx context.Context, table string, columns []bun.Name) (binary []bool, err error) {
	rows, err := t.db.QueryContext(ctx, "SELECT ? FROM ? LIMIT 0", bun.List(columns), bun.Name(table))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	for _, column := range types {
		binary = append(binary, column.DatabaseTypeName() == "BYTEA")
	}
	return binary, errors.Join(err, rows.Err())
}

// Forget deletes a session, its claims, and every row that references it.
func (t Tx) Forget(ctx context.Context, session string) error {
	type column struct{ Table, Column string }
	var columns []column
	if err := t.db.NewRaw(t.backend.phrases().sessionColumns).Scan(ctx, &columns); err != nil {
		return err
	}
	if err := t.tally(ctx, session, -1); err != nil {
		return err
	}
	for _, c := range slices.Backward(append([]column{{"sessions", "id"}, {"claims", "session"}}, columns...)) {
		if _, err := t.db.ExecContext(ctx, "DELETE FROM ? WHERE ? = ?", bun.Name(c.Table), bun.Name(c.Column), session); err != nil {
			return err
		}
	}
	return nil
}

// Check looks for damage in a SQLite file, and sees that the store can be written.
func (s *Store) Check(ctx context.Context) error {
	if _, isFile := s.backend.(sqlite); isFile {
		var verdict string
		if err := s.reader.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil || verdict != "ok" {
			return errors.Join(err, errors.New("the file is damaged: "+verdict))
		}
	}
	return s.Step(ctx, func(tx Tx) error {
		_, err := tx.db.ExecContext(ctx, "UPDATE versions SET version = version WHERE version = 1")
		return err
	})
}

// Compact gives the space of deleted rows back. On SQLite it holds up writers meanwhile.
func (s *Store) Compact(ctx context.Context) error {
	if _, isFile := s.backend.(sqlite); !isFile {
		return nil // PostgreSQL vacuums by itself.
	}
	_, err := s.writer.ExecContext(ctx, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
	return err
}
