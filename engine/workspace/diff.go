package workspace

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"keel/policy"
)

// Status says what a change did to a file.
type Status string

// The values of Status.
const (
	Added    Status = "added"
	Modified Status = "modified"
	Deleted  Status = "deleted"
	Renamed  Status = "renamed"
)

// Change is one file of a diff.
type Change struct {
	Path string `json:"path"`
	// OldPath is set for a renamed file only.
	OldPath string `json:"old_path,omitempty"`
	Status  Status `json:"status"`
	// Added and Deleted count lines, and are 0 for a binary file.
	Added   int `json:"added"`
	Deleted int `json:"deleted"`
}

// diffTree builds a command of git's plumbing, which ignores the user's preferences for how diffs look.
func diffTree(from, to string, options ...string) []string {
	return slices.Concat([]string{"diff-tree", "-r", "--ignore-submodules=none"}, options, []string{"--end-of-options", from, to, "--"})
}

// Changes lists the files that differ between two commits.
func (r *Repo) Changes(ctx context.Context, from, to string) ([]Change, error) {
	fields, err := r.git().records(ctx, diffTree(from, to, "-z", "--find-renames", "--raw", "--numstat")...)
	if err != nil {
		return nil, err
	}
	next := func() string {
		field := fields[0]
		fields = fields[1:]
		return field
	}
	// First come ":MODE MODE ID ID STATUS" and the paths of each file, then the counts in the same order.
	var changes []Change
	for len(fields) > 0 && fields[0][0] == ':' {
		change := Change{Status: Modified}
		switch strings.Fields(next())[4][0] {
		case 'A':
			change.Status = Added
		case 'D':
			change.Status = Deleted
		case 'R':
			change.Status, change.OldPath = Renamed, next()
		}
		change.Path = next()
		changes = append(changes, change)
	}
	for i := range changes {
		counts := strings.SplitN(next(), "\t", 3)
		changes[i].Added, _ = strconv.Atoi(counts[0]) // "-" for a binary file
		changes[i].Deleted, _ = strconv.Atoi(counts[1])
		if changes[i].Status == Renamed {
			fields = fields[2:]
		}
	}
	return changes, nil
}

// Diff writes the patch between two commits, binary files included, in the form that `git apply` takes.
func (r *Repo) Diff(ctx context.Context, from, to string, w io.Writer) error {
	return r.git().configured("diff.suppressBlankEmpty=false").stream(ctx, w, diffTree(from, to, "--patch", "--binary", "--find-renames")...)
}

// ChangedFiles names the files that differ between two commits, a renamed one by both its names.
func (r *Repo) ChangedFiles(ctx context.Context, from, to policy.Commit) (files []string, err error) {
	if from.Tree == to.Tree {
		return nil, nil
	}
	changes, err := r.Changes(ctx, from.ID, to.ID)
	for _, change := range changes {
		if files = append(files, change.Path); change.OldPath != "" {
			files = append(files, change.OldPath)
		}
	}
	return files, err
}
