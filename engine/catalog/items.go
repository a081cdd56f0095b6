package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"keel/policy"
	"keel/policy/board"
	"keel/store"
)

// Items holds items by name.
type Items map[policy.Ref]policy.Item

// Sorted lists the items by URI.
func (s Items) Sorted() []policy.Item {
	return slices.SortedFunc(maps.Values(s), func(a, b policy.Item) int {
		return cmp.Or(cmp.Compare(a.Ref().Shelf, b.Ref().Shelf), cmp.Compare(a.Ref().Name, b.Ref().Name))
	})
}

// Stored reads the whole catalog, less what is built in.
func Stored(ctx context.Context, r store.Reader) (Items, error) {
	all := Items{}
	return all, errors.Join(
		shelve[policy.Agent](ctx, r, all), shelve[policy.Guidance](ctx, r, all), shelve[policy.Project](ctx, r, all),
		shelve[policy.Workflow](ctx, r, all), shelve[policy.Extension](ctx, r, all), shelve[board.Board](ctx, r, all))
}

func shelve[T policy.Item](ctx context.Context, r store.Reader, into Items) error {
	items, err := store.Items[T](ctx, r)
	for _, item := range items {
		into[item.Ref()] = item
	}
	return err
}

// WithBuiltins adds the built-in items that none replaces.
func (s Items) WithBuiltins() Items {
	all := Items{}
	for _, item := range policy.Builtins() {
		all[item.Ref()] = item
	}
	maps.Copy(all, s)
	return all
}

// Closure is an item and all that it needs. A workflow needs the user's agents that fill its roles.
func (s Items) Closure(root policy.Ref) []policy.Item {
	all, needed := s.WithBuiltins(), Items{}
	queue := []policy.Ref{root}
	if w, ok := all[root].(policy.Workflow); ok {
		roles := []string{policy.Name(w.Role)}
		if w.Rules().Judged() {
			roles = append(roles, policy.Name(w.Rules().Reviewer))
		}
		for ref, item := range s {
			if a, ok := item.(policy.Agent); ok && a.Role != "" && slices.Contains(roles, policy.Name(a.Role)) {
				queue = append(queue, ref)
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if ref := queue[0]; needed[ref] == nil && (s[ref] != nil || ref == root) {
			needed[ref], queue = all[ref], append(queue, all[ref].Uses()...)
		}
	}
	return needed.Sorted()
}
