// Package pack writes and reads packages: a zip of the catalog's plain files, with a manifest.
//
// It also reads a zipped or unzipped skill, and the packages of keel-ui.
package pack

import (
	"archive/zip"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"keel/engine/extend/bundle"
	"keel/engine/extend/plain"
	"keel/policy"
	"keel/policy/review"
)

const (
	format       = 1
	manifestFile = "manifest.json"
)

// manifest is for whoever opens the zip. An import believes none of it but the format.
type manifest struct {
	Format int `json:"keel_package"`
	// Bundle is the format's number in a package of keel-ui.
	Bundle  int      `json:"keelBundle,omitempty"`
	Item    string   `json:"item"`
	Items   []string `json:"items"`
	Secrets []string `json:"required_secrets,omitempty"`
}

// Package is a catalog from elsewhere.
type Package struct {
	plain.Catalog
	// Hash is the SHA-256 of the zip, or the digest of a folder's files.
	Hash string
}

// URIs lists a catalog's items.
func URIs(c plain.Catalog) (uris []string) {
	for _, item := range c.Items {
		uris = append(uris, item.Ref().URI())
	}
	return uris
}

// Secrets names the secrets that a catalog's items need.
func Secrets(c plain.Catalog) (names []string) {
	for _, item := range c.Items {
		if r, ok := item.(policy.Recipient); ok {
			names = append(names, r.Needs()...)
		} else if a, ok := item.(policy.Agent); ok && a.Key != "" {
			names = append(names, a.Key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Review reviews a catalog's items and their files.
func Review(c plain.Catalog) []review.Finding {
	var r review.Review
	for _, item := range c.Items {
		r.Item(item)
		g, _ := item.(policy.Guidance)
		for _, name := range c.Bundles[g.Bundle].Paths() {
			file := c.Bundles[g.Bundle][name]
			text, _ := policy.Decode(file.Data)
			r.File(g, name, text, file.Executable)
		}
	}
	return r.Findings()
}

// Zip packs a catalog that was gathered for one item. It holds no time, so the same items give the same bytes.
func Zip(c plain.Catalog, root policy.Ref) ([]byte, error) {
	files, err := c.Files()
	if err != nil {
		return nil, err
	}
	m := manifest{Format: format, Item: root.URI(), Items: URIs(c), Secrets: Secrets(c)}
	data, _ := json.MarshalIndent(m, "", "  ") // It is plain data.
	readme := fmt.Sprintf("# %s\n\nA package for keel. `keel package review FILE` says what it would do, and installs nothing.\n\n- %s\n", root.Name, strings.Join(m.Items, "\n- "))
	if len(m.Secrets) > 0 {
		readme += "\nIt names these secrets, and holds none of their values: " + strings.Join(m.Secrets, ", ") + ".\n"
	}
	files[manifestFile], files["README.md"] = bundle.File{Data: append(data, '\n')}, bundle.File{Data: []byte(readme)}
	archive, err := files.Zip()
	if err == nil {
		_, err = unzip(archive) // What could not be imported is not exported.
	}
	return archive, err
}

// Hash is the SHA-256 of a zip.
func Hash(archive []byte) string { return fmt.Sprintf("%x", sha256.Sum256(archive)) }

// Written reports whether a file is a package that keel wrote.
func Written(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer archive.Close()
	var m manifest
	file, err := archive.Open(manifestFile)
	return err == nil && json.NewDecoder(io.LimitReader(file, 1<<20)).Decode(&m) == nil && m.Format > 0
}

// Open reads a package from a zip or a folder, once: what is hashed is what is returned.
func Open(path string) (p Package, err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return p, err
	}
	defer file.Close()
	const limit = bundle.MaxBytes + bundle.MaxBytes/8
	switch info, err := file.Stat(); {
	case err != nil:
		return p, err
	case info.IsDir():
		files, err := plain.Load(path)
		if err != nil {
			return p, err
		}
		p.Catalog, err = read(files)
		return Package{p.Catalog, files.Digest()}, err
	case !info.Mode().IsRegular() || info.Size() > limit:
		return p, fmt.Errorf("a package is a plain file of at most %d MB, or a folder", bundle.MaxBytes>>20)
	}
	archive, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return p, err
	}
	p.Catalog, err = unzip(archive)
	return Package{p.Catalog, Hash(archive)}, err
}

func unzip(archive []byte) (plain.Catalog, error) {
	files, err := bundle.Unzip(archive)
	if err != nil {
		return plain.Catalog{}, err
	}
	c, err := read(files)
	// A file manager or a forge wraps everything in one folder.
	if top, _, _ := strings.Cut(append(files.Paths(), "")[0], "/"); errors.Is(err, plain.ErrNoItems) && len(files.Under(top)) == len(files) {
		return read(files.Under(top))
	}
	return c, err
}

func read(files bundle.Files) (c plain.Catalog, err error) {
	var m manifest
	text, _ := policy.Decode(files[manifestFile].Data)
	_ = json.Unmarshal([]byte(text), &m) // A skill may have a manifest of its own.
	switch {
	case max(m.Format, m.Bundle) > format:
		return c, fmt.Errorf("it has format %d, and this keel reads up to %d: upgrade keel", max(m.Format, m.Bundle), format)
	case m.Bundle > 0:
		c, err = readKeelUI(files)
	default:
		c, err = plain.Read(files)
	}
	if err != nil || len(c.Items) == 0 {
		return c, cmp.Or(err, plain.ErrNoItems)
	}
	held := map[policy.Ref]bool{}
	for _, item := range slices.Concat(c.Items, policy.Builtins()) {
		held[item.Ref()] = true
	}
	for _, item := range c.Items {
		if !Portable(item.Ref()) {
			return c, fmt.Errorf("it holds %s, and a package has no projects or boards: use `keel catalog apply` for a catalog that you trust", item.Ref().URI())
		}
		// Otherwise a package of mere text could give its agent a tool of the user's, with that tool's secrets.
		for _, used := range item.Uses() {
			if !held[used] {
				return c, fmt.Errorf("%s uses %s, which the package does not hold: have it exported again", item.Ref().URI(), used.URI())
			}
		}
	}
	return c, nil
}

// Portable reports whether a package can hold the item.
func Portable(ref policy.Ref) bool {
	return slices.Contains([]policy.Shelf{policy.Agents, policy.Workflows, policy.Guidances, policy.Extensions}, ref.Shelf)
}
