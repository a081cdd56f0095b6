// Package roadmap reads a TASKS/ folder, in Spanish or English, and says which task may be claimed.
//
// A file is read as people type it, or has a [Problem] that names its line. Who holds
// a claim, and whether that holder still lives, is for package engine.
package roadmap

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"keel/config/spelling"
	"keel/policy"
)

const (
	// Folder holds the roadmap, at the top of a repository.
	Folder = "TASKS"
	// MaxTasks bounds a roadmap.
	MaxTasks = 10_000
	// MaxFileBytes bounds a task.
	MaxFileBytes = 256 << 10
)

// ErrNone is a repository without a roadmap.
var ErrNone = errors.New("there is no roadmap")

// Roadmap is the tasks of one tree.
type Roadmap struct {
	// Tasks are in the order of their paths.
	Tasks []Task
	// Problems holds the folders' and every task's.
	Problems []Problem
	// named finds tasks by their id, and by its folded forms.
	named map[string][]int
}

// Exists reports whether a tree has a roadmap. It lists the top, since on some disks tasks/ would answer to TASKS/.
func Exists(tree fs.FS) bool {
	entries, _ := fs.ReadDir(tree, ".") // A tree that cannot be listed has none.
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == Folder && !e.Type().IsRegular() })
}

// Read reads the roadmap of a repository's tree.
func Read(tree fs.FS) (*Roadmap, error) {
	if !Exists(tree) {
		return nil, fmt.Errorf("%w: add tasks as %s/01-group/01-name.md, at the top of the repository", ErrNone, Folder)
	}
	r := &Roadmap{named: map[string][]int{}}
	files, err := r.list(tree, Folder)
	if err != nil {
		return nil, err
	} else if len(files) > MaxTasks {
		return nil, fmt.Errorf("%s/ has %d tasks, and the limit is %d: move finished groups to %[1]s/_done/", Folder, len(files), MaxTasks)
	}
	for i, file := range files {
		t := ReadTask(tree, file)
		name := path.Base(t.ID)
		for _, key := range slices.Compact([]string{t.ID, keyOf(t.ID), keyOf(name), keyOf(strings.TrimLeft(name, "0123456789"))}) {
			r.named[key] = append(r.named[key], i)
		}
		r.Tasks = append(r.Tasks, t)
	}
	r.link()
	for _, t := range r.Tasks {
		r.Problems = append(r.Problems, t.Problems...)
	}
	slices.SortStableFunc(r.Problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return r, nil
}

// list returns the task files of the roadmap's folder or of a group. Names that start with _ or . are drafts or clutter.
func (r *Roadmap) list(tree fs.FS, dir string) (files []string, err error) {
	entries, err := fs.ReadDir(tree, dir)
	readme, top := false, dir == Folder
	for _, entry := range entries {
		name, file := strings.ToLower(entry.Name()), dir+"/"+entry.Name()
		isDir := entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err := fs.Stat(tree, file)
			isDir = err == nil && info.IsDir()
		}
		switch {
		case name[0] == '_' || name[0] == '.':
		case name == "readme.md":
			readme = true
		case isDir && top:
			group, err := r.list(tree, file)
			if err != nil {
				return nil, err
			}
			files = append(files, group...)
		case isDir:
			if inside, _ := fs.ReadDir(tree, file); slices.ContainsFunc(inside, func(e fs.DirEntry) bool { return isTask(e.Name()) }) {
				r.Problems = append(r.Problems, Problem{File: file, Cause: "a folder inside a group is not read: move its tasks up, or start its name with _"})
			}
		case isTask(name) && top:
			r.Problems = append(r.Problems, Problem{File: file, Cause: "a task outside a group is not read: move it into a folder such as " + Folder + "/01-group/"})
		case isTask(name):
			files = append(files, file)
		case strings.HasSuffix(name, ".md.txt"):
			r.Problems = append(r.Problems, Problem{File: file, Cause: "a task's name ends in .md: drop the .txt"})
		}
	}
	if !readme && len(files) > 0 {
		r.Problems = append(r.Problems, Problem{File: dir, Cause: "it has no README.md: add one that says what its tasks are for"})
	}
	return files, err
}

func isTask(name string) bool {
	return slices.Contains([]string{".md", ".markdown"}, strings.ToLower(path.Ext(name)))
}

// ReadTask is [Parse] for a file of a tree. One that cannot be read has that as its problem.
func ReadTask(tree fs.FS, file string) Task {
	var data []byte
	info, err := fs.Stat(tree, file)
	if err == nil && (info.Size() > MaxFileBytes || !info.Mode().IsRegular()) {
		err = fmt.Errorf("a task is a plain file of at most %d KB", MaxFileBytes>>10)
	} else if err == nil {
		data, err = fs.ReadFile(tree, file)
	}
	t := Parse(file, data)
	if err != nil {
		t.Problems = []Problem{{File: file, Cause: "it cannot be read: " + err.Error()}}
	}
	return t
}

// keyOf is the form in which a typed path is looked up. It starts with a slash, which no id does.
func keyOf(typed string) (key string) {
	if typed = trim(typed); isTask(typed) {
		typed = strings.TrimSuffix(typed, path.Ext(typed))
	}
	var parts []string
	for part := range strings.FieldsFuncSeq(typed, func(r rune) bool { return r == '/' || r == '\\' }) {
		if part = fold(part); part != "" {
			parts = append(parts, part)
		}
	}
	if len(parts) == 3 && parts[0] == fold(Folder) {
		parts = parts[1:]
	}
	return "/" + strings.Join(parts, "/")
}

func (r *Roadmap) matches(typed string) []int {
	if exact := r.named[typed]; exact != nil {
		return exact
	}
	return r.named[keyOf(typed)]
}

func (r *Roadmap) ids(indexes []int) (ids []string) {
	for _, i := range indexes {
		ids = append(ids, r.Tasks[i].ID)
	}
	return ids
}

// Find returns the task with that id, path or bare name.
func (r *Roadmap) Find(typed string) (Task, error) {
	switch found := r.matches(typed); len(found) {
	case 1:
		return r.Tasks[found[0]], nil
	case 0:
		var known []string
		for _, t := range r.Tasks {
			known = append(known, t.ID)
		}
		return Task{}, fmt.Errorf("there is no task %.300q: %s", typed, spelling.Hint(policy.Headline(typed, 300), known))
	default:
		return Task{}, fmt.Errorf("%q could be %s: give its group too", typed, policy.List(r.ids(found), 5))
	}
}

// link looks up each blocker, and finds the tasks that wait for each other.
func (r *Roadmap) link() {
	unmet, blocks := make([]int, len(r.Tasks)), make([][]int, len(r.Tasks))
	var ready []int
	for i := range r.Tasks {
		t := &r.Tasks[i]
		for j := range t.Blockers {
			b := &t.Blockers[j]
			found := r.matches(b.Names)
			if len(found) == 1 {
				b.Task, b.Cleared = r.Tasks[found[0]].ID, b.Cleared || r.Tasks[found[0]].Status == Done
			}
			switch {
			case b.Cleared || t.Status == Done:
			case len(found) == 0:
				t.fault(b.Line, "the blocker %.80q names no task: correct it, or tick it once it is settled", b.Names)
			case len(found) > 1:
				t.fault(b.Line, "the blocker %q could be %s: give its group too", b.Names, policy.List(r.ids(found), 5))
			default:
				unmet[i]++
				blocks[found[0]] = append(blocks[found[0]], i)
			}
		}
		if unmet[i] == 0 {
			ready = append(ready, i)
		}
	}
	for ; len(ready) > 0; ready = ready[1:] {
		for _, i := range blocks[ready[0]] {
			if unmet[i]--; unmet[i] == 0 {
				ready = append(ready, i)
			}
		}
	}
	for i := range r.Tasks {
		t := &r.Tasks[i]
		if j := slices.IndexFunc(t.Blockers, func(b Blocker) bool { return !b.Cleared && b.Task != "" && unmet[r.named[b.Task][0]] > 0 }); j >= 0 && unmet[i] > 0 {
			t.fault(t.Blockers[j].Line, "the blocker %s leads into a cycle of tasks that wait for each other: tick or remove one", t.Blockers[j].Task)
		}
	}
}
