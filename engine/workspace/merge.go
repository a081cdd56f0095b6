package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"keel/policy"
)

// Merged is the outcome of [Repo.Merge]. No ref points to its commits yet.
type Merged struct {
	// Squashed has the merged tree and the one parent ours. It is zero on a conflict.
	Squashed policy.Commit
	// Joined has the same tree and the parents theirs and ours. On a conflict it holds the conflict markers.
	Joined policy.Commit
	// Conflicts names the paths that git could not merge, sorted.
	Conflicts []string
}

// Merge merges two commits in the object store, and touches no checkout and no ref.
func (r *Repo) Merge(ctx context.Context, ours, theirs, message string) (Merged, error) {
	g := r.git()
	var out strings.Builder
	err := g.stream(ctx, &out, "merge-tree", "--write-tree", "--name-only", "-z", "--end-of-options", ours, theirs)
	conflicted := exitedWith(err, 1) && out.Len() > 0
	switch {
	case gitSaid(err, "usage: git merge-tree", "unknown rev --write-tree"):
		return Merged{}, errors.New("merging needs git 2.38 or later: install a newer git")
	case gitSaid(err, "not something we can merge"):
		return Merged{}, fmt.Errorf("%w in %s: %w", ErrUnknownRef, r.Root, err)
	case err != nil && !conflicted:
		return Merged{}, err
	}
	fields := strings.Split(out.String(), "\x00")
	var merged Merged
	if conflicted {
		merged.Conflicts = conflictedPaths(fields[1:])
	} else if merged.Squashed, err = g.commitTree(ctx, fields[0], message, ours); err != nil {
		return Merged{}, err
	}
	merged.Joined, err = g.commitTree(ctx, fields[0], message, theirs, ours)
	return merged, err
}

// conflictedPaths reads the unmerged files, an empty field, then messages: a count, that many paths, a kind and a text.
// Some conflicts, such as a folder that was split in two, leave no file unmerged and show only in a message.
func conflictedPaths(fields []string) []string {
	end := slices.Index(fields, "")
	paths := slices.Clone(fields[:end])
	for rest := fields[end+1:]; end == 0 && len(rest) > 0; {
		count, err := strconv.Atoi(rest[0])
		if err != nil || len(rest) < count+3 {
			break
		}
		if strings.HasPrefix(rest[count+1], "CONFLICT") {
			paths = append(paths, rest[1:count+1]...)
		}
		rest = rest[count+3:]
	}
	if len(paths) == 0 {
		return []string{"."}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
