package storetest

import (
	"path/filepath"
	"testing"

	"keel/store"
)

// Open opens a new store, of the kind that this run tests, for as long as the test lasts.
func Open(t testing.TB) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "store"), URL(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}
