package turn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/tailscale/hujson"

	"keel/turn/process"
)

// A home is a CLI's folder of settings, made for one turn. The CLIs that have no switch against the
// user's MCP servers and plugins get one, with only links to the login and the conversations.
type home struct {
	dir string
	// err is the first failure, after which the rest does no harm.
	err error
}

func (s Spec) newHome(name string) *home {
	dir := filepath.Join(s.PrivateDir, name)
	// A killed run of this turn may have left it.
	return &home{dir, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))}
}

// path returns where an entry goes, and makes its folder.
func (h *home) path(name string) string {
	path := filepath.Join(h.dir, name)
	h.err = cmp.Or(h.err, os.MkdirAll(filepath.Dir(path), 0o700))
	return path
}

func (h *home) folder(name string) string {
	return filepath.Dir(h.path(name + "/entry"))
}

func (h *home) write(name, text string) string {
	path := h.path(name)
	h.err = cmp.Or(h.err, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (h *home) writeJSON(name string, value any) string {
	encoded, err := json.Marshal(value)
	h.err = cmp.Or(h.err, err)
	return h.write(name, string(encoded))
}

// link adds target under that name, if it exists, and reports whether it does.
func (h *home) link(name, target string) bool {
	if _, err := os.Stat(target); err != nil {
		return false
	}
	h.err = cmp.Or(h.err, os.Symlink(target, h.path(name)))
	return true
}

// conversations makes the folder in which a CLI keeps those of this working folder, apart from any other's.
func (h *home) conversations(s Spec) string {
	dir := filepath.Join(s.StateDir, string(s.Agent.Provider)+"-"+digest(s.Dir))
	h.err = cmp.Or(h.err, os.MkdirAll(dir, 0o700))
	return dir
}

// alias returns a link to the home whose path is the same in every turn of a conversation.
// The CLIs put that path at the head of each request, where a change would lose the provider's cache.
func (h *home) alias(s Spec, conversation string) string {
	path := filepath.Join(s.StateDir, conversation+".home")
	h.err = cmp.Or(h.err, renameio.Symlink(h.dir, path))
	return path
}

// inHome returns a variable's value, or else a path in the user's home.
func inHome(env []string, variable, path string) string {
	return cmp.Or(process.Getenv(env, variable), filepath.Join(process.Getenv(env, "HOME"), path))
}

// readSettings reads those of a CLI's JSON files that exist, later ones over earlier ones. They may have comments.
func readSettings(into any, dir string, names ...string) error {
	for _, name := range names {
		path := filepath.Join(dir, name)
		text, err := os.ReadFile(path)
		if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))); !filepath.IsAbs(path) || errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
			continue
		} else if err == nil {
			text, err = hujson.Standardize(append(text, '\n'))
		}
		if err == nil {
			err = json.Unmarshal(text, into)
		}
		if err != nil {
			return fmt.Errorf("read the settings in %s: %w; correct that file", path, err)
		}
	}
	return nil
}

// A journal follows a file of JSON lines that a CLI writes in a folder of its own.
type journal[Entry any] struct {
	events[Entry]
	offset int64
}

// follow reads what was added to the file since the last call, and reports whether there was any.
func (j *journal[Entry]) follow(dir, name string) bool {
	root, err := os.OpenRoot(dir) // The turn can write there, so no link may lead out.
	if err != nil {
		return false
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size <= j.offset {
		return false
	}
	added, _ := io.Copy(j, io.NewSectionReader(file, j.offset, size-j.offset))
	j.offset += added
	return true
}
