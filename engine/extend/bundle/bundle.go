// Package bundle holds a tree of files in memory, and moves it to and from zips and folders.
//
// Whatever it reads is safe to write to any file system: plain files, under paths that
// stay inside the tree and differ by more than letter case, within fixed limits.
package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"keel/policy"
)

// The limits of a tree, unpacked.
const (
	MaxBytes = 64 << 20
	MaxFiles = 20_000
	maxPath  = 512
	maxName  = 255
)

// File is a plain file.
type File struct {
	Data       []byte
	Executable bool
}

// Files is a tree, by paths with forward slashes.
type Files map[string]File

// Paths lists the files in order.
func (f Files) Paths() []string { return slices.Sorted(maps.Keys(f)) }

// Under returns the part of the tree in a folder, with paths from there.
func (f Files) Under(dir string) Files {
	part := Files{}
	for name, file := range f {
		if rest, inside := strings.CutPrefix(name, dir+"/"); inside {
			part[rest] = file
		}
	}
	return part
}

// Graft puts another tree in a folder of this one.
func (f Files) Graft(dir string, other Files) {
	for name, file := range other {
		f[path.Join(dir, name)] = file
	}
}

// Digest names the tree by its content. An empty tree has none.
func (f Files) Digest() string {
	if len(f) == 0 {
		return ""
	}
	hash := sha256.New()
	for _, name := range f.Paths() {
		fmt.Fprintf(hash, "%q %t %d\n", name, f[name].Executable, len(f[name].Data))
		hash.Write(f[name].Data)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// litter picks what is hidden, such as .env, and what file managers and interpreters leave in folders.
func litter(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return strings.HasPrefix(part, ".") || slices.Contains([]string{"__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__"}, part)
	})
}

// collector builds a tree from entries that nothing vouches for.
type collector struct {
	files Files
	// spelled maps each file and folder, as a case-blind file system sees it, to its spelling. A folder's ends in a slash.
	spelled map[string]string
	bytes   int64
}

func newCollector() *collector { return &collector{files: Files{}, spelled: map[string]string{}} }

func checkPath(name string) error {
	parts := strings.Split(name, "/")
	switch {
	case len(name) > maxPath || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxName }):
		return fmt.Errorf("the path %.80q is too long: the limit is %d bytes, and %d for a name", name, maxPath, maxName)
	case !utf8.ValidString(name) || policy.Visible(name) != name || strings.ContainsAny(name, "\n\t"):
		return fmt.Errorf("the path %+q holds an invisible character: rename it", name)
	case !fs.ValidPath(name) || name == "." || strings.Contains(name, `\`) || len(parts[0]) == 2 && parts[0][1] == ':':
		return fmt.Errorf("the path %q leads out of its folder, or could: use plain relative paths with forward slashes", name)
	case slices.ContainsFunc(parts, func(part string) bool { return strings.EqualFold(part, ".git") }):
		return fmt.Errorf("%q is git's own data, which can make git run programs: leave it out", name)
	}
	return nil
}

func (c *collector) add(name string, mode fs.FileMode, open func() (io.ReadCloser, error)) error {
	if err := checkPath(name); err != nil {
		return err
	} else if !mode.IsRegular() {
		return fmt.Errorf("%q is a link or a special file: put a copy of the file there", name)
	} else if _, twice := c.files[name]; twice {
		return fmt.Errorf("%q is there twice, so what is reviewed might not be what is used: pack it again", name)
	} else if len(c.files) == MaxFiles {
		return fmt.Errorf("there are more than %d files: split them up", MaxFiles)
	}
	for part, suffix := name, ""; part != "."; part, suffix = path.Dir(part), "/" {
		key := cases.Fold().String(norm.NFC.String(part))
		if other, seen := c.spelled[key]; !seen {
			c.spelled[key] = part + suffix
		} else if other == part+suffix {
			break
		} else {
			return fmt.Errorf("%q and %q would be one and the same on some file systems: rename one", other, part+suffix)
		}
	}
	reader, err := open()
	if err != nil {
		return fmt.Errorf("read %q: %w", name, err)
	}
	defer reader.Close()
	data, err := io.ReadAll(io.LimitReader(reader, MaxBytes-c.bytes+1))
	if err != nil {
		return fmt.Errorf("read %q: %w", name, err)
	} else if c.bytes += int64(len(data)); c.bytes > MaxBytes {
		return ErrTooLarge
	}
	c.files[name] = File{data, mode&0o100 != 0}
	return nil
}

// ErrTooLarge is a tree of more than [MaxBytes].
var ErrTooLarge = errors.New("the files come to more than 64 MB unpacked: leave out the largest, or keep them in a git repository")

func (f File) mode() fs.FileMode {
	if f.Executable {
		return 0o755
	}
	return 0o644
}
