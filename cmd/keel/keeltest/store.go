package keeltest

import (
	"path/filepath"

	"keel/store"
)

// Store opens the world's store, for as long as the test lasts.
func (w *World) Store() *store.Store {
	w.T.Helper()
	s, err := store.Open(w.T.Context(), filepath.Join(w.Home, "store"), w.Getenv("KEEL_DATABASE_URL"))
	if err != nil {
		w.T.Fatal(err)
	}
	w.T.Cleanup(func() { _ = s.Close() })
	return s
}
