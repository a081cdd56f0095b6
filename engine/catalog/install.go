package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	"keel/engine/extend"
	"keel/engine/extend/bundle"
	"keel/engine/extend/plain"
	"keel/policy"
	"keel/policy/board"
	"keel/store"
)

// What installing does to an item.
const (
	Create  = "create"
	Replace = "replace"
	Remove  = "remove"
	Same    = "same"
)

// Change is what installing would do to one item.
type Change struct {
	URI    string `json:"uri"`
	Action string `json:"action"`
	// Fields are those that a replacement changes.
	Fields []string `json:"fields,omitempty"`
	// BuiltIn says that what is replaced came with keel.
	BuiltIn   bool `json:"built_in,omitempty"`
	old, next policy.Item
}

// Overwrites reports whether something is lost by the change.
func (c Change) Overwrites() bool { return c.Action == Replace || c.Action == Remove }

// Changes compares items with the catalog. With prune, what they lack is removed. Projects
// and their boards are the machine's own, so those are never removed.
func (s Items) Changes(items []policy.Item, prune bool) (changes []Change) {
	all, left := s.WithBuiltins(), maps.Clone(s)
	for _, item := range items {
		c := Change{URI: item.Ref().URI(), Action: Create, old: all[item.Ref()], next: item}
		if delete(left, item.Ref()); c.old != nil {
			if c.Action, c.Fields, c.BuiltIn = Replace, plain.Differences(c.old, item), s[item.Ref()] == nil; len(c.Fields) == 0 {
				c.Action = Same
			}
		}
		changes = append(changes, c)
	}
	for _, item := range left.Sorted() {
		if prune && item.Ref().Shelf != policy.Projects {
			changes = append(changes, Change{URI: item.Ref().URI(), Action: Remove, old: item})
		}
	}
	return changes
}

// seal extends the hash of what is installed by all that it would overwrite, so that a yes covers only what was shown.
func seal(hash string, changes []Change) string {
	for _, c := range changes {
		if c.Overwrites() {
			old, _ := json.Marshal(c.old) // Items are plain data.
			hash = fmt.Sprintf("%x", sha256.Sum256(append([]byte(hash+c.URI), old...)))
		}
	}
	return hash
}

// Is reports whether two changes are to one item, and would overwrite the same.
func (c Change) Is(other Change) bool {
	return c.URI == other.URI && seal("", []Change{c}) == seal("", []Change{other})
}

// Vet refuses changes that by may not make, or that would leave an item naming one that is not there.
func (s Items) Vet(by policy.Actor, changes []Change) error {
	after := maps.Clone(s)
	for _, c := range changes {
		was, _ := c.old.(policy.Workflow)
		if next, _ := c.next.(policy.Workflow); next.Approver != policy.Person && was.Reserved(by) != nil {
			return was.Reserved(by)
		} else if c.next == nil {
			delete(after, c.old.Ref())
		} else if err := Storable(by, c.next); err != nil {
			return fmt.Errorf("%s: %w", c.URI, err)
		} else {
			after[c.next.Ref()] = c.next
		}
	}
	after = after.WithBuiltins()
	paths := map[string]string{}
	for _, item := range after.Sorted() {
		for _, used := range item.Uses() {
			if after[used] == nil {
				return fmt.Errorf("%s uses %s, which would not be there: add it, or mend the name", item.Ref().URI(), used.URI())
			}
		}
		if x, ok := item.(policy.Extension); ok && x.Tool != "" && after[x.Uses()[0]].(policy.Extension).Kind != policy.Script {
			return fmt.Errorf("%s: tool must name a script, and %s is none", x.Ref().URI(), x.Tool)
		}
		if p, ok := item.(policy.Project); ok && paths[p.Path] != "" {
			return fmt.Errorf("%s would be both keel://projects/%s and %s: delete the one that keel registered by itself", p.Path, paths[p.Path], p.Ref().URI())
		} else if ok {
			paths[p.Path] = p.Name
		}
	}
	return nil
}

// Install makes the changes that plan picks, all or none. plan sees the catalog as it is in the transaction.
func Install(ctx context.Context, s *store.Store, vault *extend.Vault, by policy.Actor, bundles map[string]bundle.Files, plan func(Items) ([]Change, error)) (err error) {
	archives := map[string][]byte{}
	for digest, files := range bundles {
		if archives[digest], err = files.Zip(); err != nil {
			return err
		}
	}
	var changes []Change
	err = s.Update(ctx, func(tx store.Tx) error {
		now, err := Stored(ctx, tx.Reader)
		if err == nil {
			changes, err = plan(now)
		}
		if err != nil {
			return err
		} else if err := now.Vet(by, changes); err != nil {
			return err
		}
		for _, c := range changes {
			if err := c.commit(ctx, tx, by, archives); err != nil {
				return err
			}
		}
		return tx.DropLooseBundles(ctx)
	})
	for _, c := range changes {
		if r, ok := c.next.(policy.Recipient); ok && err == nil {
			err = vault.Want(ctx, r.Receiver(), r.Needs()...)
		}
	}
	return err
}

func (c Change) commit(ctx context.Context, tx store.Tx, by policy.Actor, archives map[string][]byte) (err error) {
	g, _ := c.next.(policy.Guidance)
	switch b, isBoard := c.next.(board.Board); {
	case c.Action == Same:
		return nil
	case c.Action == Remove:
		_, err = tx.Delete(ctx, c.old.Ref())
		return err
	case isBoard:
		_, err = tx.AddBoardVersion(ctx, b.Name, string(by), b)
	case g.Bundle != "":
		err = tx.PutBundle(ctx, g.Bundle, archives[g.Bundle])
	}
	if err != nil {
		return err
	}
	return tx.Put(ctx, c.next)
}
