package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"keel/config/safefs"
)

const (
	// agentRepo, in a worktree's git folder, is the repository that a confined agent sees.
	agentRepo = "agent"
	// loanFile, beside it, names the commit that it was lent at, until a checkpoint takes it back.
	loanFile = "agent-loan"
)

// lent maps the trees that this process has lent to their true git folders, since
// whatever opens one meanwhile must not believe its .git file.
var lent sync.Map

// Lend gives the worktree a repository of its own, and returns that folder, which a confined agent may write to.
// It borrows the user's objects, refs and settings, so git works as usual and can change none of them.
// The next checkpoint takes the agent's commits from it. No git of keel's ever runs with its settings.
func (w *Worktree) Lend(ctx context.Context) (string, error) {
	lock, known, err := w.holdReady(ctx)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	gitDir, err := w.gitDir()
	if err != nil {
		return "", err
	}
	dir, loan := filepath.Join(gitDir, agentRepo), filepath.Join(gitDir, loanFile)
	// A turn that was killed goes on with what it had.
	if at, _ := os.ReadFile(loan); string(at) != known.Last.ID {
		if err = w.furnish(dir, known); err != nil { // The agent may have left anything there.
			err = errors.Join(safefs.RemoveAll(dir), w.furnish(dir, known))
		}
		if err := errors.Join(err, copyIndex(filepath.Join(gitDir, "index"), filepath.Join(dir, "index")), os.WriteFile(loan, []byte(known.Last.ID), 0o666)); err != nil {
			return "", fmt.Errorf("make the agent's repository: %w", err)
		}
	}
	lent.Store(w.realPath, gitDir)
	return dir, link(w.realPath, dir)
}

// furnish sets the agent's repository to the last checkpoint. Its objects, stashes and other branches stay.
func (w *Worktree) furnish(dir string, known *record) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() || name != "objects" && name != "refs" && name != "logs" && name != "modules" && name != "lfs" {
			err = errors.Join(err, root.RemoveAll(name))
		}
	}
	write := func(name, text string) {
		err = errors.Join(err, root.MkdirAll(filepath.Dir(name), 0o777), root.WriteFile(name, []byte(text), 0o666))
	}
	common := w.repo.CommonDir
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	format := "[core]\nrepositoryformatversion = 0\n"
	if len(known.Last.ID) > 40 {
		format = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	write("config", fmt.Sprintf("[include]\npath = \"%s/config\"\n%s[core]\nbare = false\nsparseCheckout = false\nsplitIndex = false\nfsmonitor = false\n"+
		"[gc]\nauto = 0\npackRefs = false\n[maintenance]\nauto = false\n[lfs]\nstorage = lfs\n", quote(common), format))
	write("objects/info/alternates", filepath.Join(common, "objects")+"\n")
	write("HEAD", "ref: "+branchPrefix+known.Branch+"\n")
	write("packed-refs", w.repo.branchList())
	write(branchPrefix+known.Branch, known.Last.ID+"\n")
	for _, shared := range []string{"refs/tags", "refs/remotes", "info", "hooks", "shallow"} {
		if _, missing := root.Lstat(shared); missing != nil && exists(filepath.Join(common, shared)) {
			err = errors.Join(err, root.Symlink(filepath.Join(common, shared), shared))
		}
	}
	return err
}

// branchList is the user's packed refs and loose branches, as a packed-refs file. It leaves out other sessions' branches.
func (r *Repo) branchList() string {
	var list strings.Builder
	loose := map[string]bool{}
	common := os.DirFS(r.CommonDir)
	_ = fs.WalkDir(common, "refs/heads", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name == branchPrefix+"keel" {
			return fs.SkipDir
		}
		if id, _ := fs.ReadFile(common, name); isID(strings.TrimSpace(string(id))) && !strings.HasSuffix(name, ".lock") {
			fmt.Fprintln(&list, strings.TrimSpace(string(id)), name)
			loose[name] = true
		}
		return nil
	})
	packed, _ := fs.ReadFile(common, "packed-refs")
	for line := range strings.Lines(string(packed)) {
		if _, name, isRef := strings.Cut(strings.TrimSpace(line), " "); isRef && line[0] != '#' && !loose[name] {
			list.WriteString(line)
		}
	}
	return list.String()
}

func isID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// lentTree returns the lent tree that holds dir, or else dir.
func lentTree(dir string) string {
	for at := canonical(dir); at != filepath.Dir(at); at = filepath.Dir(at) {
		if _, found := lent.Load(at); found {
			return at
		}
	}
	return dir
}
