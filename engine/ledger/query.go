package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The bounds of a query.
const (
	queryTime     = 5 * time.Second
	maxValueBytes = 1 << 20
	maxTableBytes = 64 << 20
)

// Table is a query's result. A value is a string, a number or nil.
type Table struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
}

// Objects gives each row by its columns' names. A name that is taken gets its column's number, as in id:2.
func (t Table) Objects() []map[string]any {
	names := slices.Clone(t.Columns)
	for i, name := range t.Columns {
		if slices.Contains(names[:i], name) {
			names[i] = fmt.Sprint(name, ":", i+1)
		}
	}
	objects := make([]map[string]any, len(t.Rows))
	for i, row := range t.Rows {
		objects[i] = map[string]any{}
		for column, value := range row {
			objects[i][names[column]] = value
		}
	}
	return objects
}

// Query runs a SELECT on the index, which holds the ledger and nothing else. SQLite itself refuses any other statement.
func (l *Ledger) Query(ctx context.Context, query string) (Table, error) {
	db, err := l.index(ctx)
	if err != nil {
		return Table{}, err
	}
	defer l.Close() // The connection cannot write any more.
	conn, err := db.Conn(ctx)
	if err != nil {
		return Table{}, err
	}
	defer conn.Close()
	// The first use of a virtual table declares it, which the authorizer would take for a write.
	if _, err := conn.ExecContext(ctx, "SELECT 1 FROM decisions_fts, json_each('[]'), json_tree('[]') LIMIT 0"); err != nil {
		return Table{}, err
	}
	if err := conn.Raw(restrict); err != nil {
		return Table{}, err
	}
	running, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	t, size := Table{Rows: [][]any{}}, 0
	rows, err := conn.QueryContext(running, strings.TrimRight(query, "; \t\r\n"))
	if err != nil {
		return t, explain(running, err)
	}
	defer rows.Close()
	if t.Columns, err = rows.Columns(); err != nil || len(t.Columns) == 0 {
		return t, errors.New("there is no query: pass one SELECT")
	}
	for rows.Next() {
		row, targets := make([]any, len(t.Columns)), make([]any, len(t.Columns))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return t, err
		}
		for i, value := range row {
			text := fmt.Sprint(value)
			if data, ok := value.([]byte); ok {
				row[i] = string(data)
			} else if text == "+Inf" || text == "-Inf" {
				row[i] = text // JSON has no such number.
			}
			size += len(text) + 32
		}
		if t.Rows = append(t.Rows, row); size > maxTableBytes {
			return Table{}, fmt.Errorf("the result is larger than %d MB: add a LIMIT", maxTableBytes>>20)
		}
	}
	return t, explain(running, rows.Err())
}

// SQLite's own numbers. The driver names them only in a build with cgo.
const (
	limitLength, limitColumns, limitAttached = 0, 2, 7
	doRead, doSelect, doFunction, doRecurse  = 20, 21, 31, 33
	allow, deny                              = 0, 1
)

func restrict(driver any) error {
	conn := driver.(interface {
		SetLimit(kind, value int) int
		RegisterAuthorizer(func(action int, table, name, database string) int)
	})
	conn.SetLimit(limitLength, maxValueBytes)
	conn.SetLimit(limitColumns, 64)
	conn.SetLimit(limitAttached, 0)
	conn.RegisterAuthorizer(func(action int, table, name, _ string) int {
		switch {
		case action == doRead && !strings.HasPrefix(table, "pragma_"), action == doSelect, action == doRecurse,
			// These write, or run foreign code, from within a SELECT.
			action == doFunction && name != "optimize" && name != "load_extension" && name != "fts3_tokenizer":
			return allow
		}
		return deny
	})
	return nil
}

func explain(running context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(running.Err(), context.DeadlineExceeded):
		return fmt.Errorf("the query ran for more than %s: narrow it, or add a LIMIT", queryTime)
	case strings.Contains(err.Error(), "authoriz") || strings.Contains(err.Error(), "prohibited"):
		return errors.New("the query may only read the ledger: use one SELECT, and record_decision to write")
	}
	return fmt.Errorf("%w: `SELECT sql FROM sqlite_master` shows the tables", err)
}
