package store_test

import (
	"testing"

	"keel/policy"
	"keel/store"
	"keel/store/storetest"
)

func TestAMemoLastsUntilAnyProcessChangesTheCatalog(t *testing.T) {
	ctx, dir, url := t.Context(), t.TempDir(), storetest.URL(t)
	open := func() *store.Store {
		s, err := store.Open(ctx, dir, url)
		must(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
	reader, writer := open(), open()
	var memo store.CatalogMemo[int]
	runs, agent := 0, policy.Agent{Handle: "ada"}
	for i, step := range []struct {
		write func(store.Tx) error
		key   string
		runs  int
	}{
		{func(tx store.Tx) error { return tx.Put(ctx, agent) }, "a", 1},
		{func(tx store.Tx) error { return tx.MarkRead(ctx) }, "a", 1},
		{func(tx store.Tx) error { return tx.MarkRead(ctx) }, "b", 2},
		{func(tx store.Tx) error { return tx.Put(ctx, agent) }, "a", 3},
		{func(tx store.Tx) error { _, err := tx.Delete(ctx, agent.Ref()); return err }, "a", 4},
	} {
		must(t, writer.Update(ctx, step.write))
		if got, err := memo.Get(ctx, reader, step.key, func() (int, error) { runs++; return runs, nil }); got != step.runs || err != nil {
			t.Errorf("step %d: got the value of run %d, want %d: %v", i, got, step.runs, err)
		}
	}
}
