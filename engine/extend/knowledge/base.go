// Package knowledge lists, maps, reads and searches a folder of documents.
//
// It keeps no index, so nothing goes stale. No path and no link leads out of the
// folder, or to a hidden file in it.
package knowledge

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"keel/policy"
)

const (
	maxEntries  = 100_000
	maxDocument = 10 << 20
)

// Base is a folder of documents.
type Base struct {
	// Dir is absolute, with no link in it.
	Dir string
}

// Open returns the base in dir.
func Open(dir string) (Base, error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if info, statErr := os.Stat(resolved); err != nil || statErr != nil || !info.IsDir() {
		return Base{}, fmt.Errorf("%s is not a folder", dir)
	}
	return Base{resolved}, nil
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") || name == "node_modules" }

func binary(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".pdf", ".zip", ".gz", ".docx", ".xlsx", ".pptx", ".mp3", ".mp4", ".mov", ".ttf", ".otf", ".woff", ".woff2", ".pyc":
		return true
	}
	return false
}

// Documents lists the base's documents, in no order. It reads folders only, and follows no link to one.
func (b Base) Documents() (names []string, err error) {
	seen := 0
	for folders := []string{""}; len(folders) > 0; folders = folders[1:] {
		entries, err := readFolder(b.Dir + "/" + folders[0])
		if err != nil && folders[0] == "" {
			return nil, err
		} else if seen += len(entries); seen > maxEntries {
			return nil, fmt.Errorf("%s has more than %d files and folders: name the folder that holds the documents", b.Dir, maxEntries)
		}
		for _, entry := range entries {
			switch name := folders[0] + entry.Name(); {
			case hidden(entry.Name()):
			case entry.IsDir():
				folders = append(folders, name+"/")
			case binary(name):
			case entry.Type().IsRegular():
				names = append(names, name)
			default:
				if _, info, err := b.resolve(name); err == nil && info.Mode().IsRegular() {
					names = append(names, name)
				}
			}
		}
	}
	return names, nil
}

// readFolder is os.ReadDir without the sorting.
func readFolder(dir string) ([]fs.DirEntry, error) {
	fd, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	folder := os.NewFile(uintptr(fd), dir)
	defer folder.Close()
	return folder.ReadDir(-1)
}

// resolve follows the links of a path, which must end inside the base, on nothing hidden.
func (b Base) resolve(name string) (inside string, info fs.FileInfo, err error) {
	resolved, err := filepath.EvalSymlinks(filepath.Join(b.Dir, name))
	if err == nil {
		inside, err = filepath.Rel(b.Dir, resolved)
	}
	if err != nil || !filepath.IsLocal(name) || slices.ContainsFunc(strings.Split(inside, "/"), hidden) {
		return "", nil, fs.ErrNotExist
	}
	info, err = os.Stat(resolved)
	return inside, info, err
}

// Read returns a document's text. A path that names none gives [fs.ErrNotExist].
func (b Base) Read(name string) (string, error) {
	data, err := b.Bytes(name)
	text, _ := policy.Decode(data)
	if strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s is not text", name)
	}
	return strings.ToValidUTF8(text, "�"), err
}

// Bytes returns a document as it is on disk.
func (b Base) Bytes(name string) ([]byte, error) {
	inside, info, err := b.resolve(name)
	if err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	} else if info.Size() > maxDocument {
		return nil, fmt.Errorf("%s has more than %d MB: split it", name, maxDocument>>20)
	}
	// The root holds even if a link has been swapped in since.
	file, err := os.OpenInRoot(b.Dir, inside)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, info.Size())
	n, err := io.ReadFull(file, data)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return data[:n], err
}
