package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Files is the content of one commit, as an [fs.FS]. Listing and Stat cost no
// process, and reading a file or its size costs one. Symbolic links are followed within
// the commit only. A submodule is an empty folder.
type Files struct {
	names []string
	root  *node
	nodes map[string]*node
	blobs func(ids ...string) (map[string][]byte, error)
}

// Files lists a commit. Later reads run under ctx too.
func (r *Repo) Files(ctx context.Context, commit string) (*Files, error) {
	lines, err := r.git().records(ctx, "ls-tree", "-r", "-t", "-z", "--end-of-options", commit)
	if gitSaid(err, "Not a valid object name", "not a tree object") {
		return nil, r.unknownRef(commit)
	}
	if err != nil {
		return nil, err
	}
	files := &Files{root: &node{path: ".", mode: fs.ModeDir | 0o755}}
	files.nodes = map[string]*node{".": files.root}
	files.blobs = func(ids ...string) (map[string][]byte, error) { return r.Blobs(ctx, ids) }
	for _, line := range lines {
		n := parseNode(line)
		n.files = files
		parent := files.nodes[path.Dir(n.path)]
		if parent == nil || files.nodes[n.path] != nil {
			continue // Git refuses to check out such a name.
		}
		files.nodes[n.path], parent.children = n, append(parent.children, n)
		if !n.IsDir() {
			files.names = append(files.names, n.path)
		}
	}
	return files, nil
}

// parseNode reads "MODE TYPE ID\tPATH".
func parseNode(line string) *node {
	about, name, _ := strings.Cut(line, "\t")
	fields := strings.Fields(about)
	n := &node{path: name, id: fields[2], mode: 0o644}
	switch fields[0] {
	case "040000", gitlinkMode:
		n.mode = fs.ModeDir | 0o755
	case "120000":
		n.mode = fs.ModeSymlink | 0o777
	case "100755":
		n.mode = 0o755
	}
	return n
}

// Names returns the path of every file, sorted. The caller must not change it.
func (f *Files) Names() []string { return f.names }

// Stat implements [fs.StatFS].
func (f *Files) Stat(name string) (fs.FileInfo, error) {
	n, err := f.find(name)
	if err != nil {
		return nil, err
	}
	return n, nil
}

// ReadFile implements [fs.ReadFileFS].
func (f *Files) ReadFile(name string) ([]byte, error) {
	n, err := f.find(name)
	if err != nil {
		return nil, err
	}
	return f.read(n)
}

// Open implements [fs.FS].
func (f *Files) Open(name string) (fs.File, error) {
	n, err := f.find(name)
	if err != nil {
		return nil, err
	}
	unread := slices.SortedFunc(slices.Values(n.children), func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return &openFile{files: f, node: n, unread: unread}, nil
}

func (f *Files) read(n *node) ([]byte, error) {
	if n.IsDir() {
		return nil, &fs.PathError{Op: "read", Path: n.path, Err: errors.New("is a directory")}
	}
	contents, err := f.blobs(n.id)
	return contents[n.id], err
}

// ReadAll reads any number of files in one process. It leaves out the names that are not those of plain files.
func (f *Files) ReadAll(names []string) (map[string][]byte, error) {
	var plain []*node
	var ids []string
	for _, name := range names {
		if n := f.nodes[name]; n != nil && n.mode.IsRegular() {
			plain, ids = append(plain, n), append(ids, n.id)
		}
	}
	blobs, err := f.blobs(ids...)
	if err != nil {
		return nil, err
	}
	contents := make(map[string][]byte, len(plain))
	for _, n := range plain {
		contents[n.path] = blobs[n.id]
	}
	return contents, nil
}

func (f *Files) find(name string) (*node, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	const maxLinks = 16
	missing := &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	at, rest, links := f.root, strings.Split(name, "/"), 0
	for len(rest) > 0 {
		next := f.nodes[path.Join(at.path, rest[0])]
		rest = rest[1:]
		if next == nil {
			return nil, missing
		}
		if next.Type() != fs.ModeSymlink {
			at = next
			continue
		}
		target, err := f.read(next)
		if err != nil {
			return nil, err
		}
		if links++; links > maxLinks || path.IsAbs(string(target)) {
			return nil, missing
		}
		rest = append(strings.Split(string(target), "/"), rest...)
	}
	return at, nil
}

// node is a file or folder of a commit, as both [fs.FileInfo] and [fs.DirEntry].
type node struct {
	path, id string
	mode     fs.FileMode
	files    *Files
	children []fs.DirEntry
}

func (n *node) Name() string               { return path.Base(n.path) }
func (n *node) Mode() fs.FileMode          { return n.mode }
func (n *node) Type() fs.FileMode          { return n.mode.Type() }
func (n *node) IsDir() bool                { return n.mode.IsDir() }
func (n *node) ModTime() time.Time         { return time.Time{} }
func (n *node) Sys() any                   { return nil }
func (n *node) Info() (fs.FileInfo, error) { return n, nil }

// Size reads the file, since listing every size would take git ten times as long as listing the names.
func (n *node) Size() int64 {
	if n.IsDir() {
		return 0
	}
	data, _ := n.files.read(n) // A read will report the failure.
	return int64(len(data))
}

type openFile struct {
	files   *Files
	node    *node
	content *bytes.Reader
	unread  []fs.DirEntry
}

func (o *openFile) Stat() (fs.FileInfo, error) { return o.node, nil }
func (o *openFile) Close() error               { return nil }

func (o *openFile) Read(p []byte) (int, error) {
	if o.content == nil {
		data, err := o.files.read(o.node)
		if err != nil {
			return 0, err
		}
		o.content = bytes.NewReader(data)
	}
	return o.content.Read(p)
}

func (o *openFile) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(o.unread) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(o.unread) {
		count = len(o.unread)
	}
	entries := o.unread[:count:count]
	o.unread = o.unread[count:]
	return entries, nil
}

// Blobs reads any number of blobs in one process, and returns them by id.
func (r *Repo) Blobs(ctx context.Context, ids []string) (map[string][]byte, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	rest, err := r.GitInput(ctx, strings.Join(ids, "\n")+"\n", "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return nil, err
	}
	contents := make(map[string][]byte, len(ids))
	for _, id := range ids {
		header, body, _ := bytes.Cut(rest, []byte("\n"))
		size, err := strconv.Atoi(string(header))
		if err != nil || size >= len(body) {
			return nil, fmt.Errorf("git cannot read the blob %s (%s): run `git fsck`, or `git fetch` in a partial clone", id, header)
		}
		contents[id], rest = body[:size:size], body[size+1:]
	}
	return contents, nil
}
