// Package catalog reads and changes what users register: agents, guidance, workflows, projects, extensions and boards.
//
// Every read includes the items that are built in. No change leaves an item that names one that is not there, or
// that holds a secret. What a caller may name on this machine, and asking for an item's secrets, is for package engine.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"keel/config/scrub"
	"keel/config/spelling"
	"keel/policy"
	"keel/store"
	"keel/turn/chat"
)

// List returns the items of one type by name, built-in ones included.
func List[T policy.Item](ctx context.Context, r store.Reader, names ...string) ([]T, error) {
	items, err := store.Items[T](ctx, r, names...)
	for _, builtin := range policy.Builtins() {
		item, ok := builtin.(T)
		wanted := len(names) == 0 || slices.Contains(names, builtin.Ref().Name)
		if ok && wanted && !slices.ContainsFunc(items, func(stored T) bool { return stored.Ref() == item.Ref() }) {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(a.Ref().Name, b.Ref().Name) })
	return items, err
}

// Get returns one item.
func Get[T policy.Item](ctx context.Context, r store.Reader, name string) (item T, err error) {
	items, err := List[T](ctx, r, policy.Name(name))
	if err != nil {
		return item, err
	} else if len(items) == 1 {
		return items[0], nil
	}
	return item, Missing(ctx, r, policy.Ref{Shelf: item.Ref().Shelf, Name: name})
}

// Missing is the error for a name that its shelf lacks.
func Missing(ctx context.Context, r store.Reader, ref policy.Ref) error {
	names, err := Names(ctx, r, ref.Shelf)
	if err != nil {
		return err
	}
	return fmt.Errorf("%q %w in keel://%s: %s", ref.Name, store.ErrNotFound, ref.Shelf, spelling.Hint(ref.Name, names))
}

// Names lists one shelf.
func Names(ctx context.Context, r store.Reader, shelf policy.Shelf) ([]string, error) {
	names, err := r.Names(ctx, shelf)
	for _, builtin := range policy.Builtins() {
		if builtin.Ref().Shelf == shelf {
			names = append(names, builtin.Ref().Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Put creates or patches an item. patch gets the item as it stands in the store at that moment.
func Put[T policy.Item](ctx context.Context, s *store.Store, by policy.Actor, name string, patch func(*T)) (item T, created bool, err error) {
	return PutVetted(ctx, s, by, name, func(_ store.Reader, item *T) error { patch(item); return nil })
}

// PutVetted is [Put] with a patch that may refuse.
func PutVetted[T policy.Item](ctx context.Context, s *store.Store, by policy.Actor, name string, patch func(store.Reader, *T) error) (item T, created bool, err error) {
	err = s.Update(ctx, func(tx store.Tx) error {
		item, err = Get[T](ctx, tx.Reader, name)
		if created = errors.Is(err, store.ErrNotFound); err != nil && !created {
			return err
		}
		if err := patch(tx.Reader, &item); err != nil {
			return err
		}
		if err := Storable(by, item); err != nil {
			return err
		}
		for _, used := range item.Uses() {
			if names, err := Names(ctx, tx.Reader, used.Shelf); !slices.Contains(names, used.Name) {
				return cmp.Or(err, Missing(ctx, tx.Reader, used))
			}
		}
		return tx.Put(ctx, item)
	})
	return item, created, err
}

// Storable checks an item by itself.
func Storable[T policy.Item](by policy.Actor, item T) error {
	if err := cmp.Or(policy.Changeable(item.Ref()), policy.MayStore(by, item), item.Validate()); err != nil {
		return err
	} else if scrub.Value(&item) {
		return errors.New("it holds the value of a secret, which the catalog never stores: name the secret instead")
	}
	if agent, _ := any(item).(policy.Agent); agent.Endpoint != "" {
		agent.Model = cmp.Or(agent.Model, "any") // A session may name it.
		_, err := chat.Resolve(agent)
		return err
	}
	return nil
}

// Delete removes an item that no other uses. A built-in one goes back to how it came.
func Delete(ctx context.Context, s *store.Store, by policy.Actor, ref policy.Ref) error {
	if err := policy.Changeable(ref); err != nil {
		return err
	}
	builtin := slices.ContainsFunc(policy.Builtins(), func(item policy.Item) bool { return item.Ref() == ref })
	return s.Update(ctx, func(tx store.Tx) error {
		if w, _ := Get[policy.Workflow](ctx, tx.Reader, ref.Name); ref.Shelf == policy.Workflows && w.Reserved(by) != nil {
			return w.Reserved(by)
		}
		deleted, err := tx.Delete(ctx, ref)
		if err != nil || builtin {
			return err
		} else if !deleted {
			return Missing(ctx, tx.Reader, ref)
		}
		all, err := Stored(ctx, tx.Mentioning(ref.Name))
		if err != nil {
			return err
		}
		var users []string
		for _, item := range all.Sorted() {
			if slices.Contains(item.Uses(), ref) {
				users = append(users, item.Ref().URI())
			}
		}
		if len(users) > 0 {
			return fmt.Errorf("%s is used by %s: take it out of those first", ref.URI(), policy.List(users, 10))
		}
		return tx.DropLooseBundles(ctx)
	})
}
