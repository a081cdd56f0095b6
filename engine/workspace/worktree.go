package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.org/x/sync/semaphore"

	"keel/config/safefs"
	"keel/policy"
)

// Worktree is a folder in which one agent at a time works on one branch.
type Worktree struct {
	Path string

	repo *Repo
	// realPath is Path as git records it.
	realPath string
}

// record is what keel knows about a worktree. It lies outside the folder, which is the agent's to spoil.
type record struct {
	Branch string `json:"branch"`
	// Ready is false while the folder is being made or removed, when it holds nobody's work.
	Ready bool `json:"ready"`
	// Last is the latest checkpoint, or the commit that was checked out.
	Last policy.Commit `json:"last"`
	// Placed lists what keel put into the folder.
	Placed []string `json:"placed,omitempty"`
}

// Worktree returns a handle on the worktree at path, and creates nothing.
func (r *Repo) Worktree(path string) *Worktree {
	return &Worktree{Path: path, repo: r, realPath: canonical(path)}
}

// Checkout returns the worktree of branch at path, making or repairing it as needed.
// A new branch starts at baseCommit; one that exists is taken as it is.
func (r *Repo) Checkout(ctx context.Context, path, branch, baseCommit string) (*Worktree, error) {
	return r.CheckoutFrom(ctx, nil, path, branch, baseCommit)
}

// CheckoutFrom is [Repo.Checkout] that takes a new worktree's files from stock, if that is not nil and holds the same tree.
func (r *Repo) CheckoutFrom(ctx context.Context, stock *Stock, path, branch, baseCommit string) (*Worktree, error) {
	w := r.Worktree(path)
	lock, known, err := w.hold(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	switch {
	case vacant(w.realPath), known != nil && !known.Ready:
		err = w.create(ctx, stock, branch, baseCommit, known != nil)
	case known == nil:
		err = fmt.Errorf("%s holds files and is %w: move that folder away", path, ErrNoWorktree)
	case known.Branch != branch:
		err = fmt.Errorf("%s is the worktree of the branch %q, not %q: release it or choose another folder", path, known.Branch, branch)
	default:
		_, err = w.reclaim()
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Tracked returns the worktree's real path, and the sorted names in its index. It runs
// before every turn, and reading them from the commit would take several times as long.
func (w *Worktree) Tracked(ctx context.Context) (root string, names []string, err error) {
	gitDir, err := w.gitDir()
	if err == nil {
		names, err = w.repo.gitIn(w.realPath, gitDir).records(ctx, "ls-files", "-z", "--deduplicate")
	}
	return w.realPath, names, err
}

// Exclude keeps paths that keel places in the worktree out of every checkpoint.
// They are relative to its top, and are not patterns. Files that the branch already tracks stay tracked.
func (w *Worktree) Exclude(ctx context.Context, paths ...string) error {
	lock, known, err := w.holdReady(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	before := len(known.Placed)
	for _, path := range paths {
		path = filepath.Clean(path)
		if !filepath.IsLocal(path) || path == "." {
			return fmt.Errorf("cannot exclude %q: give a path inside the worktree, relative to its top", path)
		}
		known.Placed = append(known.Placed, path)
	}
	slices.Sort(known.Placed)
	if known.Placed = slices.Compact(known.Placed); len(known.Placed) == before {
		return nil
	}
	return w.save(known)
}

func (w *Worktree) create(ctx context.Context, stock *Stock, branch, baseCommit string, wasKnown bool) error {
	if branch == "" || branch[0] == '-' || !filepath.IsLocal(branch) || strings.Contains(branch, "..") || strings.ContainsAny(branch, "~^:{") {
		return fmt.Errorf("%q is not a valid branch name: choose another", branch)
	}
	commits, err := w.repo.git().lookUp(ctx, branchPrefix+branch, baseCommit)
	if err != nil {
		return err
	}
	start, isNew := commits[0], commits[0].ID == ""
	add := []string{"worktree", "add", "--quiet", "--no-checkout", w.realPath, branch}
	if isNew {
		if start = commits[1]; start.ID == "" {
			return w.repo.unknownRef(baseCommit)
		}
		add = []string{"worktree", "add", "--quiet", "--no-checkout", "--no-track", "-b", branch, w.realPath, start.ID}
	}
	known := &record{Branch: branch, Last: start}
	if err := w.save(known); err != nil {
		return err
	}
	if wasKnown {
		_ = os.Remove(w.repo.branchLock(branch)) // Left by a killed git, if it is there at all.
	}
	if err = w.fill(ctx, add, stock, start.Tree); err == nil {
		known.Ready = true
		return w.save(known)
	}
	if gitSaid(err, "is already checked out at", "is already used by worktree at") {
		err = fmt.Errorf("%w. To free the branch, commit what you want to keep there and run `git switch --detach`, or delete that folder and run `git worktree prune`", err)
	}
	ctx = context.WithoutCancel(ctx)
	err = errors.Join(fmt.Errorf("make the worktree of %s: %w", branch, err), w.remove(ctx, known))
	if isNew {
		_ = w.repo.DeleteBranch(ctx, branch, start.ID) // It may never have been made.
	}
	return err
}

// fill replaces whatever is at the path with a whole checkout.
func (w *Worktree) fill(ctx context.Context, add []string, stock *Stock, tree string) error {
	if err := w.erase(ctx); err != nil {
		return err
	}
	err := w.repo.withRegistry(ctx, func() error {
		return w.repo.git().configured("core.sparseCheckout=false").run(ctx, add...)
	})
	if err != nil {
		return err
	}
	gitDir, err := w.gitDir()
	if err == nil {
		err = stock.moveInto(w.realPath, gitDir, tree)
	}
	if err != nil {
		return err
	}
	g := w.repo.gitIn(w.realPath, gitDir)
	if err := g.run(ctx, "read-tree", "--reset", "-u", "HEAD"); err != nil {
		return err
	}
	return w.repo.fillSubmodules(ctx, g, w.repo.Root)
}

// registryLines holds a semaphore for each repository.
var registryLines sync.Map

// withRegistry guards git's list of worktrees, which git itself fails to read while an entry is being written.
func (r *Repo) withRegistry(ctx context.Context, use func() error) error {
	// Only the first in this process's line polls the file's lock: hundreds would leave git no processor.
	line, _ := registryLines.LoadOrStore(r.CommonDir, semaphore.NewWeighted(1))
	if err := line.(*semaphore.Weighted).Acquire(ctx, 1); err != nil {
		return err
	}
	defer line.(*semaphore.Weighted).Release(1)
	lock, err := r.lock(ctx, "registry")
	if err != nil {
		return err
	}
	defer lock.Close()
	return use()
}

func (r *Repo) branchLock(branch string) string {
	return filepath.Join(r.CommonDir, branchPrefix, branch+".lock")
}

// gitDir finds git's own folder for the worktree, without trusting the .git file inside it.
func (w *Worktree) gitDir() (string, error) {
	registry := filepath.Join(w.repo.CommonDir, "worktrees")
	isOurs := func(name string) bool {
		data, err := os.ReadFile(filepath.Join(registry, name, "gitdir"))
		link := strings.TrimSuffix(string(data), "\n")
		if !filepath.IsAbs(link) {
			link = filepath.Join(registry, name, link)
		}
		return err == nil && filepath.Dir(link) == w.realPath
	}
	if likely := filepath.Base(w.realPath); isOurs(likely) {
		return filepath.Join(registry, likely), nil
	}
	entries, _ := os.ReadDir(registry)
	for _, entry := range entries {
		if isOurs(entry.Name()) {
			return filepath.Join(registry, entry.Name()), nil
		}
	}
	return "", fmt.Errorf("git no longer lists the worktree %s: run `git worktree repair` on it, or copy out what you need and delete it", w.Path)
}

// reclaim takes the worktree back from an agent or a git that was killed, and returns its git folder.
func (w *Worktree) reclaim() (string, error) {
	gitDir, err := w.gitDir()
	if err != nil {
		return "", err
	}
	for _, stale := range []string{"index.lock", "HEAD.lock"} {
		if err := os.RemoveAll(filepath.Join(gitDir, stale)); err != nil {
			return "", err
		}
	}
	return gitDir, link(w.realPath, gitDir)
}

// link makes the .git of tree point to gitDir.
func link(tree, gitDir string) error {
	path, want := filepath.Join(tree, ".git"), "gitdir: "+gitDir+"\n"
	if got, _ := os.ReadFile(path); string(got) == want {
		return nil
	}
	if err := safefs.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(want), 0o666)
}

func (w *Worktree) recordPath() string {
	return filepath.Join(w.repo.CommonDir, "keel", digest(w.realPath)+".json")
}

// hold locks the worktree and reads its record, which is nil for a path that keel does not know.
func (w *Worktree) hold(ctx context.Context) (*flock.Flock, *record, error) {
	// A lock file cannot be deleted safely, so worktrees share a bounded number of them.
	lock, err := w.repo.lock(ctx, digest(w.realPath)[:2])
	if err != nil {
		return nil, nil, err
	}
	var known *record
	data, err := os.ReadFile(w.recordPath())
	if err == nil {
		err = json.Unmarshal(data, &known)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, errors.Join(fmt.Errorf("read %s: %w", w.recordPath(), err), lock.Close())
	}
	return lock, known, nil
}

// holdReady is hold for a worktree that must be whole.
func (w *Worktree) holdReady(ctx context.Context) (*flock.Flock, *record, error) {
	lock, known, err := w.hold(ctx)
	if err == nil && (known == nil || !known.Ready || vacant(w.realPath)) {
		return nil, nil, errors.Join(fmt.Errorf("%w at %s: check it out first", ErrNoWorktree, w.Path), lock.Close())
	}
	return lock, known, err
}

func (w *Worktree) save(known *record) error {
	data, err := json.Marshal(known)
	if err != nil {
		return err
	}
	return renameio.WriteFile(w.recordPath(), data, 0o666, renameio.WithTempDir(filepath.Dir(w.recordPath())))
}
