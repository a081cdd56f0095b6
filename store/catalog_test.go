package store_test

import (
	"fmt"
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

func TestAnItemIsFoundByAnyTextThatItMentions(t *testing.T) {
	s, ctx := storetest.Open(t), t.Context()
	paths := []string{"/plain", `/a "quoted" \x41 <&> 'path'?0`, "/año/100%_\t"}
	for i, path := range paths {
		must(t, s.Update(ctx, func(tx store.Tx) error { return tx.Put(ctx, policy.Project{Name: fmt.Sprint("p", i), Path: path}) }))
	}
	for _, path := range paths {
		if found, err := store.Items[policy.Project](ctx, s.Mentioning(path)); len(found) != 1 || found[0].Path != path {
			t.Errorf("%q is mentioned by %v: %v", path, found, err)
		}
	}
}
