package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"keel/policy"
)

// Snapshot returns the checkout as it stands, untracked files included, as a commit on
// top of HEAD that no ref points to. With nothing uncommitted, that is HEAD itself.
func (r *Repo) Snapshot(ctx context.Context) (policy.Commit, error) {
	return r.onHead(ctx, filepath.Join(r.GitDir, "index"), "Uncommitted change", func(g git) error {
		if err := g.run(ctx, "add", "--update"); err != nil {
			return err
		}
		found, err := g.survey(ctx, nil)
		if err != nil {
			return err
		}
		return g.stagePaths(ctx, found.untracked)
	})
}

// Apply returns base with a unified diff applied, as a commit that no ref points to, or [ErrDoesNotApply].
func (r *Repo) Apply(ctx context.Context, base string, diff []byte) (policy.Commit, error) {
	parent, err := r.Resolve(ctx, base)
	if err != nil {
		return policy.Commit{}, err
	}
	diff = asGitWroteIt(diff)
	if len(bytes.TrimSpace(diff)) == 0 {
		return parent, nil
	}
	return r.derive(ctx, parent, "", "Proposed change", func(g git) error {
		if err := g.run(ctx, "read-tree", parent.ID); err != nil {
			return err
		}
		err := g.reading(string(diff)).run(ctx, "apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace")
		if failure, ok := errors.AsType[*GitError](err); ok {
			return fmt.Errorf("%w to %s (%s): pass the output of `git diff` against that commit", ErrDoesNotApply, base, failure.Stderr)
		}
		return err
	})
}

// asGitWroteIt undoes what editors and clients do to a diff: a BOM, CRLF on every line, a trimmed end.
func asGitWroteIt(diff []byte) []byte {
	diff = bytes.TrimPrefix(diff, []byte("\ufeff"))
	if header, _, _ := bytes.Cut(diff, []byte("\n")); bytes.HasSuffix(header, []byte("\r")) {
		diff = bytes.ReplaceAll(diff, []byte("\r\n"), []byte("\n"))
	}
	if !bytes.HasSuffix(diff, []byte("\n")) {
		diff = append(bytes.Clone(diff), '\n')
	}
	return diff
}

// onHead derives a commit from HEAD, which need not exist yet.
func (r *Repo) onHead(ctx context.Context, seed, message string, edit func(git) error) (policy.Commit, error) {
	head, _, err := r.Head(ctx)
	if err != nil && !errors.Is(err, ErrNoCommit) {
		return policy.Commit{}, err
	}
	return r.derive(ctx, head, seed, message, edit)
}

// derive commits what edit leaves in a temporary index, which starts as a copy of seed.
func (r *Repo) derive(ctx context.Context, parent policy.Commit, seed, message string, edit func(git) error) (commit policy.Commit, err error) {
	err = r.git().configured("core.safecrlf=false").withTemporaryIndex(seed, func(g git) error {
		if err := edit(g); err != nil {
			return err
		}
		tree, err := g.line(ctx, "write-tree")
		switch {
		case err != nil:
		case tree == parent.Tree:
			commit = parent
		case parent.ID == "":
			commit, err = g.commitTree(ctx, tree, message)
		default:
			commit, err = g.commitTree(ctx, tree, message, parent.ID)
		}
		return err
	})
	return commit, err
}

// Staged returns an index as a commit on top of HEAD that no ref points to. Pass a hook's
// GIT_INDEX_FILE, since `git commit -a` has an index of its own, or "" for the checkout's.
func (r *Repo) Staged(ctx context.Context, indexFile string) (policy.Commit, error) {
	return r.onHead(ctx, cmp.Or(indexFile, filepath.Join(r.GitDir, "index")), "Staged change", func(git) error { return nil })
}

// Append commits lines at the end of some of a commit's text files, which need not exist. No ref points to the result.
func (r *Repo) Append(ctx context.Context, parent policy.Commit, lines map[string]string, message string) (policy.Commit, error) {
	return r.derive(ctx, parent, "", message, func(g git) error {
		if err := g.run(ctx, "read-tree", parent.ID); err != nil {
			return err
		}
		for name, text := range lines {
			entry, err := g.line(ctx, "ls-files", "--stage", "--", name)
			mode, held := "100644", []byte(nil)
			if fields := strings.Fields(entry); err == nil && len(fields) > 1 {
				mode = fields[0]
				held, err = g.output(ctx, "cat-file", "blob", fields[1])
			}
			switch {
			case err != nil:
				return err
			case !strings.HasPrefix(mode, "100") || strings.Contains(string(held), "\x00"):
				return fmt.Errorf("%s is not a plain UTF-8 file", name)
			case len(held) > 0 && held[len(held)-1] != '\n':
				text = "\n" + text
			}
			blob, err := g.reading(string(held)+text).line(ctx, "hash-object", "-w", "--stdin")
			if err == nil {
				err = g.run(ctx, "update-index", "--add", "--cacheinfo", mode+","+blob+","+name)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
