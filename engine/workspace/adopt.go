package workspace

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
	"strconv"
	"strings"

	"keel/config/pattern"
)

// loan reads an agent's repository as data, which may be spoilt in any way.
type loan struct {
	dir   string
	files fs.FS
}

func (l loan) read(name string) string {
	if info, err := fs.Lstat(l.files, name); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return ""
	}
	text, _ := fs.ReadFile(l.files, name)
	return strings.TrimSpace(string(text))
}

// ref returns the commit that a loose ref names, or "".
func (l loan) ref(name string) string {
	text := l.read(name)
	if target, symbolic := strings.CutPrefix(text, "ref: "); symbolic {
		text = l.read(target)
	}
	if !isID(text) {
		return ""
	}
	return text
}

// fetch copies a commit into the user's repository. git hashes and checks each object anew.
func (l loan) fetch(ctx context.Context, g git, commit, had string) error {
	pack, err := g.with("GIT_ALTERNATE_OBJECT_DIRECTORIES="+strconv.Quote(filepath.Join(l.dir, "objects"))).configured("core.commitGraph=false", "pack.useBitmaps=false").
		reading(commit+"\n^"+had+"\n").output(ctx, "pack-objects", "--revs", "--stdout", "--quiet")
	if err != nil {
		return err
	}
	return g.reading(string(pack)).run(ctx, "unpack-objects", "-q", "--strict")
}

func withLoan(gitDir string, use func(loan) error) error {
	dir := filepath.Join(gitDir, agentRepo)
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	return use(loan{dir, root.FS()})
}

// adopt returns the commits that the agent made in its own repository, and tracks the files that it tracked.
// What git cannot read there is passed over, since the files themselves are committed anyway.
func (g git) adopt(ctx context.Context, gitDir string, known *record) (commits []string, err error) {
	if !exists(filepath.Join(gitDir, loanFile)) {
		return nil, nil
	}
	err = withLoan(gitDir, func(l loan) error {
		for _, name := range []string{branchPrefix + known.Branch, "HEAD", "MERGE_HEAD"} {
			if id := l.ref(name); id != "" && id != known.Last.ID && !slices.Contains(commits, id) && l.fetch(ctx, g, id, known.Last.ID) == nil {
				commits = append(commits, id)
			}
		}
		theirs, err := fs.Lstat(l.files, "index")
		ours, ourErr := os.Stat(filepath.Join(gitDir, "index"))
		if err == nil && ourErr == nil && theirs.Mode().IsRegular() && !theirs.ModTime().Equal(ours.ModTime()) {
			g.trackAs(ctx, filepath.Join(l.dir, "index"))
		}
		return ctx.Err()
	})
	return commits, errors.Join(err, os.Remove(filepath.Join(gitDir, loanFile)))
}

// trackAs gives the index the names of another. That matters for the files that git ignores.
func (g git) trackAs(ctx context.Context, index string) {
	list := []string{"ls-files", "-z", "--cached", "--ignored", "--exclude-standard", "--deduplicate"}
	theirs, err := g.with("GIT_INDEX_FILE="+index).records(ctx, list...)
	ours, ourErr := g.records(ctx, list...)
	if err != nil || ourErr != nil {
		return
	}
	lacking := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(name string) bool { _, found := slices.BinarySearch(some, name); return found })
	}
	_ = g.stagePaths(ctx, lacking(theirs, ours))
	if dropped := lacking(ours, theirs); len(dropped) > 0 {
		_ = g.reading(strings.Join(dropped, "\x00")+"\x00").run(ctx, "update-index", "--force-remove", "-z", "--stdin")
	}
}

// keepLeftovers saves what is only in the agent's repository: a stash as a stash, and a branch beside the worktree's own.
func (w *Worktree) keepLeftovers(ctx context.Context, known *record) error {
	gitDir, err := w.gitDir()
	if err != nil || known == nil || !known.Ready {
		return nil //nolint:nilerr // There is no such repository then.
	}
	g := w.repo.git()
	return withLoan(gitDir, func(l loan) (err error) {
		for line := range strings.Lines(l.read("logs/refs/stash")) {
			about, message, _ := strings.Cut(strings.TrimSpace(line), "\t")
			if ids := strings.Fields(about); len(ids) > 1 && isID(ids[1]) && l.fetch(ctx, g, ids[1], known.Last.ID) == nil {
				err = errors.Join(err, g.run(ctx, "update-ref", "--create-reflog", "-m", cmp.Or(message, "stash"), "refs/stash", ids[1]))
			}
		}
		_ = fs.WalkDir(l.files, "refs/heads", func(name string, _ fs.DirEntry, _ error) error {
			id, branch := l.ref(name), strings.TrimPrefix(name, branchPrefix)
			if id == "" || branch == known.Branch || l.fetch(ctx, g, id, known.Last.ID) != nil {
				return nil
			}
			if only, _ := g.log(ctx, "-1", id, "--not", "--branches", "--remotes"); len(only) > 0 {
				err = errors.Join(err, g.run(ctx, "update-ref", branchPrefix+known.Branch+"--"+strings.ReplaceAll(branch, "/", "-")+"-"+id[:7], id))
			}
			return nil
		})
		return err
	})
}

// harmless matches the settings of a submodule that make git run nothing.
var harmless = pattern.Lazy(`^(core\.(repositoryformatversion|filemode|bare|logallrefupdates|worktree|ignorecase|precomposeunicode|symlinks|autocrlf|hookspath)|` +
	`extensions\.(objectformat|refstorage)|lfs\.repositoryformatversion|(user|branch)\..*|remote\..*\.(url|fetch)|submodule\..*\.(url|active))$`)

// vetSubmodules refuses a lent tree in whose submodules the agent has changed git's settings. To see
// whether one is edited, git runs in it, and would run what those settings name outside the sandbox.
func (g git) vetSubmodules(ctx context.Context) error {
	if g.lentDir == "" {
		return nil
	}
	// The mode of a link, as an index spells it. Most trees have none, and need no git to tell.
	if index, err := os.ReadFile(filepath.Join(g.lentDir, "index")); err == nil && !bytes.Contains(index, []byte{0, 0, 0xe0, 0}) {
		return nil
	}
	return g.reading("").vetLinks(ctx, g.userEnv)
}

func (g git) vetLinks(ctx context.Context, env []string) error {
	links, err := g.links(ctx)
	if err != nil {
		return err
	}
	for _, link := range links {
		sub := newGit(filepath.Join(g.dir, link.path), env)
		if info, err := os.Lstat(sub.dir); err != nil || !info.IsDir() || !exists(filepath.Join(sub.dir, ".git")) {
			continue
		}
		settings, err := sub.records(ctx, "config", "--list", "--show-scope", "--name-only", "-z")
		for pair := range slices.Chunk(settings, 2) {
			if len(pair) == 2 && (pair[0] == "local" || pair[0] == "worktree") && !harmless().MatchString(pair[1]) {
				return fmt.Errorf("the submodule %s has the git setting %q, which could run a program outside the sandbox: remove it with `git config --unset`", sub.dir, pair[1])
			}
		}
		if top, topErr := sub.line(ctx, "rev-parse", "--show-toplevel"); err != nil || topErr != nil || top != sub.dir {
			return errors.Join(fmt.Errorf("the .git of the submodule %s is not its own: remove it", sub.dir), err, topErr)
		}
		if err := sub.vetLinks(ctx, env); err != nil {
			return err
		}
	}
	return nil
}
