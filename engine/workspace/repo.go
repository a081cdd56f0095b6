package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"keel/config/scrub"
	"keel/policy"
)

const branchPrefix = "refs/heads/"

// Repo is one checkout of a git repository. It is safe for concurrent use.
type Repo struct {
	// Root is the top folder of the checkout.
	Root string
	// CommonDir holds the objects and refs, which all worktrees share.
	CommonDir string
	// GitDir holds this checkout's index and HEAD.
	GitDir string
	// Env is the environment that git runs in.
	Env []string
}

// Open finds the checkout that holds dir. A nil env stands for this process's own.
func Open(ctx context.Context, dir string, env []string) (*Repo, error) {
	if env == nil {
		env = os.Environ()
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%w: %s is not a folder: name the folder of a git repository", ErrNotRepository, dir)
	}
	locate := func(options ...string) (string, error) {
		return newGit(lentTree(dir), env).line(ctx, append([]string{"rev-parse", "--path-format=absolute"}, options...)...)
	}
	options := []string{"--show-toplevel", "--git-common-dir", "--git-dir"}
	out, err := locate(options...)
	if gitSaid(err, "not a git repository", "must be run in a work tree") {
		return nil, fmt.Errorf("%s is %w: name a repository's folder, or run `git init` there and commit", dir, ErrNotRepository)
	}
	if err != nil {
		return nil, err
	}
	paths := strings.Split(out, "\n")
	if len(paths) != len(options) {
		return nil, fmt.Errorf("cannot locate the repository of %q: keel needs git 2.38 or later, and a path with no line break", dir)
	}
	return &Repo{Root: paths[0], CommonDir: paths[1], GitDir: paths[2], Env: env}, nil
}

func (r *Repo) git() git { return newGit(r.Root, r.Env) }

// Git runs git in the checkout, with no hooks and no prompt, and returns its output.
func (r *Repo) Git(ctx context.Context, args ...string) ([]byte, error) {
	return r.git().output(ctx, args...)
}

// GitInput is [Repo.Git] for a command that reads its standard input.
func (r *Repo) GitInput(ctx context.Context, stdin string, args ...string) ([]byte, error) {
	return r.git().reading(stdin).output(ctx, args...)
}

// Head returns the commit that is checked out, and its branch, which is empty when HEAD is detached.
func (r *Repo) Head(ctx context.Context) (policy.Commit, string, error) {
	out, err := r.git().line(ctx, "rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD", "--")
	if gitSaid(err, "bad revision 'HEAD'") {
		return policy.Commit{}, "", fmt.Errorf("%w: commit once in %s, since work starts from a commit", ErrNoCommit, r.Root)
	}
	if err != nil {
		return policy.Commit{}, "", err
	}
	lines := strings.Split(out, "\n")
	branch, onBranch := strings.CutPrefix(lines[2], branchPrefix)
	if !onBranch {
		branch = ""
	}
	return policy.Commit{ID: lines[0], Tree: lines[1]}, branch, nil
}

// Resolve returns the commit that ref names, or [ErrUnknownRef].
func (r *Repo) Resolve(ctx context.Context, ref string) (policy.Commit, error) {
	commits, err := r.git().lookUp(ctx, ref)
	if err != nil {
		return policy.Commit{}, err
	}
	if commits[0].ID == "" {
		return policy.Commit{}, r.unknownRef(ref)
	}
	return commits[0], nil
}

func (r *Repo) unknownRef(ref string) error {
	return fmt.Errorf("%w: %q in %s: name a branch, tag or commit that has been fetched", ErrUnknownRef, ref, r.Root)
}

// lookUp resolves refs in one process, giving the zero commit for each that names none.
// The refs travel on stdin, where none can be taken for an option.
func (g git) lookUp(ctx context.Context, refs ...string) ([]policy.Commit, error) {
	var request strings.Builder
	for _, ref := range refs {
		if strings.ContainsAny(ref, "\n\x00") {
			ref = ""
		}
		request.WriteString(ref + "^{commit}\n")
	}
	out, err := g.reading(request.String()).output(ctx, "cat-file", "--batch")
	if err != nil {
		return nil, err
	}
	commits, rest := make([]policy.Commit, len(refs)), string(out)
	for i := range commits {
		var header string
		header, rest, _ = strings.Cut(rest, "\n")
		id, length, _ := strings.Cut(header, " commit ")
		size, err := strconv.Atoi(length)
		if err != nil {
			continue // "missing" or "ambiguous"
		}
		if size >= len(rest) {
			return nil, errors.New("git cat-file: the output is cut short")
		}
		tree, _, _ := strings.Cut(strings.TrimPrefix(rest, "tree "), "\n")
		commits[i], rest = policy.Commit{ID: id, Tree: tree}, rest[size+1:]
	}
	return commits, nil
}

// Uncommitted lists the files that are edited, staged or untracked, sorted.
func (r *Repo) Uncommitted(ctx context.Context) ([]string, error) {
	return r.git().uncommitted(ctx)
}

func (g git) uncommitted(ctx context.Context) ([]string, error) {
	files, err := g.records(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
	for i, entry := range files {
		files[i] = entry[len("XY "):]
	}
	slices.Sort(files)
	return slices.Compact(files), err
}

// commitTree writes a commit that no ref points to. It is the user's where git knows who that is, and else keel's.
func (g git) commitTree(ctx context.Context, tree, message string, parents ...string) (policy.Commit, error) {
	args := []string{"commit-tree", "--no-gpg-sign", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	g = g.reading(strings.TrimSpace(strings.ReplaceAll(scrub.Text(message), "\x00", "")) + "\n")
	id, err := g.configured("user.useConfigOnly=true", "i18n.commitEncoding=UTF-8").line(ctx, args...)
	if exitedWith(err, 128) {
		id, err = g.with("GIT_AUTHOR_NAME=keel", "GIT_AUTHOR_EMAIL=keel@localhost",
			"GIT_COMMITTER_NAME=keel", "GIT_COMMITTER_EMAIL=keel@localhost").line(ctx, args...)
	}
	if err != nil {
		return policy.Commit{}, err
	}
	return policy.Commit{ID: id, Tree: tree}, nil
}

// HooksDir is the folder whose hooks the user's git runs. It need not exist.
func (r *Repo) HooksDir(ctx context.Context) (string, error) {
	return r.git().withHooks().line(ctx, "rev-parse", "--path-format=absolute", "--git-path", "hooks")
}

// Init makes dir a repository, if it is none yet, whose first commit holds the named files.
func Init(ctx context.Context, dir string, env, names []string, message string) error {
	g := newGit(dir, env)
	if chosen, _ := g.line(ctx, "config", "init.defaultBranch"); chosen == "" {
		g = g.configured("init.defaultBranch=main")
	}
	if err := g.run(ctx, "init", "--quiet"); err != nil {
		return err
	}
	if err := g.run(ctx, append([]string{"add", "--force", "--"}, names...)...); err != nil {
		return err
	}
	tree, err := g.line(ctx, "write-tree")
	if err != nil {
		return err
	}
	commit, err := g.commitTree(ctx, tree, message)
	if err != nil {
		return err
	}
	return g.run(ctx, "update-ref", "-m", "keel: create", "HEAD", commit.ID, "")
}
