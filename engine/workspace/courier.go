package workspace

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Courier carries one session's commits between machines, through a remote. Each commit gets a
// ref of its own name under refs/keel/, so nothing is overwritten, and no branch starts a CI run.
type Courier struct {
	Repo *Repo
	// Remote is a remote's name or its URL.
	Remote, Session string
}

// Clone returns the repository in dir that stands in for a remote, and makes it empty if it is new.
func (f *Finder) Clone(ctx context.Context, dir, remote string, env []string) (*Repo, error) {
	if dir = filepath.Join(dir, digest(remote)); !exists(dir) {
		if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
			return nil, err
		}
		fresh, err := os.MkdirTemp(filepath.Dir(dir), "new-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(fresh)
		if err := newGit(fresh, env).run(ctx, "init", "--quiet", "--template="); err != nil {
			return nil, err
		}
		if err := os.Rename(fresh, dir); err != nil && !exists(dir) {
			return nil, err
		}
	}
	return f.Open(ctx, dir, env)
}

// SharedURL returns a remote's URL as other machines may be told it.
func (r *Repo) SharedURL(ctx context.Context, remote string) (string, error) {
	address, err := r.RemoteURL(ctx, remote)
	if parsed, parseErr := url.Parse(address); parseErr == nil && strings.HasPrefix(parsed.Scheme, "http") {
		parsed.User = nil // A token may stand in the place of the name, too.
		return parsed.String(), nil
	} else if err == nil && !strings.Contains(address, ":") && !filepath.IsAbs(address) {
		address = filepath.Join(r.Root, address)
	}
	return address, err
}

// Ref is the ref of that name among the session's.
func (c Courier) Ref(name string) string { return "refs/keel/" + c.Session + "/" + name }

// Send puts commits on the remote.
func (c Courier) Send(ctx context.Context, commits ...string) error {
	var specs []string
	for _, id := range commits {
		specs = append(specs, id+":"+c.Ref(id))
	}
	return c.push(ctx, specs)
}

// Save puts a commit on the remote under a ref that [Courier.Prune] leaves, and returns that ref.
func (c Courier) Save(ctx context.Context, commit string) (string, error) {
	ref := c.Ref(fmt.Sprintf("%s%.12s", savedPrefix, commit))
	return ref, c.push(ctx, []string{commit + ":" + ref})
}

const savedPrefix = "saved-"

func (c Courier) remote(ctx context.Context) git { return c.Repo.unprompted(ctx, c.Repo.git()) }

func (c Courier) push(ctx context.Context, specs []string) error {
	if len(specs) == 0 {
		return nil
	}
	return c.failure(c.remote(ctx).push(ctx, c.Remote, specs...))
}

func (c Courier) failure(err error) error {
	if err != nil {
		err = fmt.Errorf("commits travel through the git remote %s, which this machine must reach without being asked anything: %w", c.Remote, err)
	}
	return err
}

// Fetch brings those of the commits that this repository lacks.
func (c Courier) Fetch(ctx context.Context, commits ...string) error {
	found, err := c.Repo.git().lookUp(ctx, commits...)
	// A fetch that was cut short may have left a commit without its files. Only a ref vouches for them.
	connected := slices.Concat([]string{"rev-list", "--objects", "--quiet", "--ignore-missing"}, commits, []string{"--not", "--all"})
	partial := len(found) > 0 && c.Repo.git().run(ctx, connected...) != nil
	var specs []string
	for i := range found {
		if found[i].ID == "" || partial {
			// A pattern may match nothing, as it does for a commit that comes as another's ancestor.
			specs = append(specs, c.Ref(commits[i])+"*:"+c.Ref(commits[i])+"*")
		}
	}
	if len(specs) == 0 {
		return err
	}
	lock, err := c.Repo.lock(ctx, "fetch")
	if err != nil {
		return err
	}
	defer lock.Close()
	args := []string{"fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-prune", "--recurse-submodules=no", "--", c.Remote}
	return c.failure(c.remote(ctx).run(ctx, append(args, specs...)...))
}

// Mark notes in this repository that the session has taken the commits in.
func (c Courier) Mark(ctx context.Context, commits ...string) error {
	var updates strings.Builder
	for _, id := range commits {
		fmt.Fprintf(&updates, "update %s %s\n", c.Ref(id), id)
	}
	return c.Repo.git().reading(updates.String()).run(ctx, "update-ref", "--stdin")
}

// Knows reports whether commit leads to one that was marked or fetched, or to one of known.
func (c Courier) Knows(ctx context.Context, commit string, known ...string) (bool, error) {
	args := []string{"rev-list", "--max-count=1", "--ignore-missing", commit, "--not", "--glob=" + c.Ref("*")}
	unknown, err := c.Repo.git().line(ctx, append(args, known...)...)
	return unknown == "", err
}

// Prune removes the session's refs from the remote, but for those of the commits to keep.
func (c Courier) Prune(ctx context.Context, keep ...string) error {
	listed, err := c.remote(ctx).line(ctx, "ls-remote", "--refs", "--", c.Remote, c.Ref("*"))
	if err != nil {
		return c.failure(err)
	}
	var specs []string
	for line := range strings.Lines(listed) {
		if id, ref, _ := strings.Cut(strings.TrimSpace(line), "\t"); ref == c.Ref(id) && !slices.Contains(keep, id) {
			specs = append(specs, ":"+ref)
		}
	}
	return c.push(ctx, specs)
}

// Forget removes the session's refs from this repository, but for that of the commit to keep.
// Its going last makes [Courier.Settled] true only when all else is done.
func (c Courier) Forget(ctx context.Context, keep string) error {
	refs, err := c.Repo.git().line(ctx, "for-each-ref", "--format=delete %(refname)", c.Ref(""))
	if err == nil && refs != "" {
		err = c.Repo.git().reading(refs+"\n").run(ctx, "update-ref", "--stdin")
	}
	if err != nil {
		return err
	}
	return c.Repo.git().run(ctx, "update-ref", c.Ref("settled"), keep)
}

// Settled reports whether [Courier.Forget] was last called to keep that commit. It seldom needs a process.
func (c Courier) Settled(ctx context.Context, commit string) bool {
	tip, err := c.Repo.Tip(ctx, c.Ref("settled"))
	return err == nil && tip == commit
}
