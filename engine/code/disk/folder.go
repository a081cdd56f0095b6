package disk

import (
	"cmp"
	"slices"
	"strings"

	"keel/engine/code/graph"
	"keel/engine/code/wire"
	"keel/engine/workspace"
)

const ignoreFile = ".gitignore"

type folder struct {
	path  string
	stamp stamp
	// entries is sorted by name, and empty for a submodule.
	entries   []entry
	submodule bool
}

type entry struct {
	name  string
	stamp stamp
	kind  kind
	// undecided says that git has yet to be asked whether it ignores the entry.
	undecided bool
}

type kind uint8

const (
	missing kind = iota
	regular
	symlink
	subfolder
	// What git ignores is remembered, so that it is asked only once.
	ignoredFile
	ignoredFolder
)

func (e entry) isFile() bool   { return e.kind == regular || e.kind == symlink }
func (e entry) isFolder() bool { return e.kind == subfolder || e.kind == ignoredFolder }

// hasStamp includes an ignore file that ignores itself.
func (e entry) hasStamp() bool { return e.isFile() || e.kind == ignoredFile && e.name == ignoreFile }

func (e entry) graphType() graph.Type {
	if e.kind == symlink {
		return graph.Symlink
	}
	return graph.Regular
}

func (f *folder) child(name string) string {
	if f.path == "." {
		return name
	}
	return f.path + "/" + name
}

func (f *folder) depth() int {
	if f.path == "." {
		return -1
	}
	return strings.Count(f.path, "/")
}

func (f *folder) entry(name string) entry {
	i, found := slices.BinarySearchFunc(f.entries, name, func(e entry, name string) int { return cmp.Compare(e.name, name) })
	if !found {
		return entry{}
	}
	return f.entries[i]
}

// Encode writes what has been seen. It follows a refresh that succeeded.
func (c *Checkout) Encode(w *wire.Writer) {
	c.rules.encode(w)
	entries := 0
	for _, f := range c.folders {
		entries += len(f.entries)
	}
	w.Int(len(c.folders))
	w.Int(entries)
	c.eachFolder(".", func(f *folder) {
		w.Text(f.path)
		w.Hash(uint64(f.stamp))
		w.Bool(f.submodule)
		w.Int(len(f.entries))
		for _, e := range f.entries {
			w.Text(e.name)
			if w.Int(int(e.kind)); e.hasStamp() {
				w.Hash(uint64(e.stamp))
			}
		}
	})
}

// Decode reads what Encode wrote for the same checkout. The caller vouches for the bytes.
func Decode(r *wire.Reader, repo *workspace.Repo) *Checkout {
	c := &Checkout{repo: repo, rules: decodeRules(r), settled: true}
	folders, entries := make([]folder, r.Count()), make([]entry, r.Count())
	c.folders = make(map[string]*folder, len(folders))
	for i := range folders {
		f := &folders[i]
		f.path, f.stamp, f.submodule = r.Text(), stamp(r.Hash()), r.Bool()
		n := min(r.Count(), len(entries))
		f.entries, entries = entries[:n:n], entries[n:]
		for j := range f.entries {
			e := &f.entries[j]
			if e.name, e.kind = r.Text(), kind(r.Int()); e.hasStamp() {
				e.stamp = stamp(r.Hash())
			}
		}
		c.folders[f.path] = f
	}
	return c
}
