package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"keel/config/safefs"
	"keel/engine/catalog"
	"keel/engine/extend/bundle"
	"keel/engine/extend/pack"
	"keel/engine/extend/plain"
	"keel/policy"
	"keel/policy/board"
)

// Sync says how to bring the catalog's files and the store into line.
type Sync struct {
	// Dir is absolute.
	Dir string
	// Prune removes what the other side lacks.
	Prune bool
	// Confirm is shown the changes before any is made, and stops them all with its error.
	Confirm func(Synced) error
}

// Synced is what a [Sync] changes: items when it applies, and files when it exports.
type Synced struct {
	Changes []catalog.Change `json:"changes"`
	Notes   []string         `json:"notes,omitempty"`
}

// Overwrites counts the changes that lose something of the user's.
func (s Synced) Overwrites() int {
	return len(slices.DeleteFunc(slices.Clone(s.Changes), func(c catalog.Change) bool { return !c.Overwrites() || c.BuiltIn }))
}

// syncable refuses what the tools that change the catalog would.
func (e *Engine) syncable(ctx context.Context) error {
	err := e.ReadyOutside(ctx)
	if err == nil {
		_ = e.Conceal(ctx) // An export asks again, and stops if it fails.
	}
	return err
}

// ApplyCatalog makes the catalog what the files in a folder say, all or nothing.
func (e *Engine) ApplyCatalog(ctx context.Context, by policy.Actor, sync Sync) (out Synced, err error) {
	if err := e.syncable(ctx); err != nil {
		return out, err
	}
	files, err := plain.Load(sync.Dir)
	var c plain.Catalog
	if err == nil {
		c, err = plain.Read(files)
	}
	if err != nil || len(c.Items) == 0 {
		return out, fmt.Errorf("nothing of %s was applied: %w", sync.Dir, cmp.Or(err, plain.ErrNoItems))
	}
	now, err := catalog.Stored(ctx, e.Store.Reader)
	if err != nil {
		return out, err
	}
	e.locate(ctx, &c, now, sync.Dir)
	out = Synced{now.Changes(c.Items, sync.Prune), c.Notes}
	if err := now.Vet(by, out.Changes); err != nil {
		return out, fmt.Errorf("nothing of %s was applied: %w", sync.Dir, err)
	} else if err := sync.Confirm(out); err != nil {
		return out, err
	}
	return out, catalog.Install(ctx, e.Store, e.Vault, by, c.Bundles, func(now catalog.Items) ([]catalog.Change, error) {
		changes := now.Changes(c.Items, sync.Prune)
		if slices.ContainsFunc(changes, func(c catalog.Change) bool { return c.Overwrites() && !slices.ContainsFunc(out.Changes, c.Is) }) {
			return nil, errors.New("the catalog has changed meanwhile, so nothing was applied: run it again")
		}
		return changes, nil
	})
}

// locate finds each project's repository: where its file says, or else where it is registered.
// One that this machine lacks is left out, with its boards.
func (e *Engine) locate(ctx context.Context, c *plain.Catalog, now catalog.Items, dir string) {
	absent := map[string]bool{}
	for i, item := range c.Items {
		p, ok := item.(policy.Project)
		if !ok {
			continue
		}
		named := p.Path
		if !filepath.IsAbs(named) {
			named = filepath.Join(safefs.Resolved(dir), named)
		}
		known, _ := now[p.Ref()].(policy.Project)
		if repo, err := e.repos.Open(ctx, named, e.env()); err == nil && p.Path != "" && repo.Root == safefs.Resolved(named) {
			known.Path = repo.Root
		}
		if len(p.Setup.Writable) > 0 && !slices.Equal(p.Setup.Writable, known.Setup.Writable) {
			c.Notes = append(c.Notes, fmt.Sprintf("Turns and checks of the project %s get to write to %s.", p.Name, policy.List(p.Setup.Writable, 20)))
		}
		if p.Fleet && !known.Fleet {
			c.Notes = append(c.Notes, fmt.Sprintf("Sessions of the project %s get to run on other machines, and so push their commits to its remote.", p.Name))
		}
		if p.Path, absent[p.Name] = known.Path, known.Path == ""; absent[p.Name] {
			c.Notes = append(c.Notes, fmt.Sprintf("Left out the project %s and its boards, since %s is not the top of a repository: register it with put_project, and apply again.", p.Name, named))
		}
		c.Items[i] = p
	}
	c.Items = slices.DeleteFunc(c.Items, func(item policy.Item) bool {
		b, _ := item.(board.Board)
		return absent[b.Project] || item.Ref().Shelf == policy.Projects && absent[item.Ref().Name]
	})
}

// ExportCatalog writes the catalog into a folder. A file that says the same already is left as it is, with its comments.
func (e *Engine) ExportCatalog(ctx context.Context, sync Sync) (out Synced, err error) {
	if err := e.syncable(ctx); err != nil {
		return out, err
	}
	own, err := catalog.Stored(ctx, e.Store.Reader)
	if err != nil {
		return out, err
	}
	for ref, item := range own {
		if p, ok := item.(policy.Project); ok {
			p.Path, _ = filepath.Rel(safefs.Resolved(sync.Dir), p.Path) // Both are absolute.
			own[ref] = p
		}
	}
	c, err := e.portable(ctx, own.Sorted(), false)
	if err != nil {
		return out, err
	} else if err := noCredential(pack.Review(c)); err != nil {
		return out, err
	}
	files, err := c.Files()
	if err != nil {
		return out, err
	}
	there, err := plain.Respell(sync.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return out, fmt.Errorf("nothing was exported to %s: %w", sync.Dir, err)
	}
	written, removed := bundle.Files{}, []string{}
	out.Notes = c.Notes
	for _, name := range files.Paths() {
		old, exists := there[name]
		change := catalog.Change{URI: cmp.Or(old.Path, name), Action: catalog.Create}
		if delete(there, name); exists && bytes.Equal(old.Data, files[name].Data) && old.Executable == files[name].Executable {
			change.Action = catalog.Same
		} else if written[change.URI] = files[name]; exists {
			change.Action = catalog.Replace
		}
		out.Changes = append(out.Changes, change)
	}
	for _, old := range there {
		if old.Path != "" {
			removed = append(removed, old.Path)
		}
	}
	if slices.Sort(removed); !sync.Prune && len(removed) > 0 {
		out.Notes, removed = append(out.Notes, "Not in the catalog, and left there (--prune removes them): "+policy.List(removed, 10)), nil
	}
	for _, name := range removed {
		out.Changes = append(out.Changes, catalog.Change{URI: name, Action: catalog.Remove})
	}
	if err := sync.Confirm(out); err != nil {
		return out, err
	}
	err = written.Write(sync.Dir)
	for _, name := range removed {
		if err == nil {
			err = os.Remove(filepath.Join(sync.Dir, name))
		}
	}
	return out, err
}
