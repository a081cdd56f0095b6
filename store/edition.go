package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"sync"
)

// newEdition marks a change of the catalog. The stamp is random, since a restore would wind a counter back.
func (t Tx) newEdition(ctx context.Context) error {
	_, err := prepared(t.db).ExecContext(ctx,
		"INSERT INTO editions VALUES ('catalog', $1) ON CONFLICT (name) DO UPDATE SET stamp = EXCLUDED.stamp", rand.Text())
	return err
}

// edition is empty for a catalog that has never changed.
func (r Reader) edition(ctx context.Context) (stamp string, err error) {
	err = prepared(r.db).QueryRowContext(ctx, "SELECT stamp FROM editions WHERE name = $1", "catalog").Scan(&stamp)
	if errors.Is(err, sql.ErrNoRows) {
		return "", nil
	}
	return stamp, err
}

// CatalogMemo keeps what has been worked out from the catalog, until any process changes that. The zero value is ready.
type CatalogMemo[V any] struct {
	mu      sync.Mutex
	edition string
	values  map[string]V
}

// Get returns the value for a key, from work if it has to. Callers share the value, and must not change it.
func (m *CatalogMemo[V]) Get(ctx context.Context, s *Store, key string, work func() (V, error)) (value V, err error) {
	edition, err := s.edition(ctx)
	if err != nil {
		return value, err
	}
	m.mu.Lock()
	if m.edition != edition || edition == "" {
		m.edition, m.values = edition, map[string]V{}
	}
	values := m.values
	value, known := values[key]
	m.mu.Unlock()
	if known {
		return value, nil
	}
	// If the catalog changes meanwhile, the next call finds another edition and drops this value.
	if value, err = work(); err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		values[key] = value
	}
	return value, err
}
