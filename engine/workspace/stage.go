package workspace

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"keel/config/pattern"
)

const gitlinkMode = "160000"

// litter names the files and folders that running code leaves behind and nobody means to commit.
func litter() []string {
	return []string{"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".coverage", ".eslintcache", ".DS_Store"}
}

// leftOut reports whether path is litter, or in one of the placed paths. It is asked of every tracked file after every turn.
func leftOut(path string, placed []string) bool {
	for path = strings.TrimSuffix(path, "/"); path != ""; {
		slash := strings.LastIndexByte(path, '/')
		if _, found := slices.BinarySearch(placed, path); found || slices.Contains(litter(), path[slash+1:]) {
			return true
		}
		path = path[:max(slash, 0)]
	}
	return false
}

// indexEntry is a tracked path.
type indexEntry struct {
	mode, id, path string
	// unwatched marks assume-unchanged and skip-worktree, which hide edits from git.
	unwatched bool
}

// survey is the index, and what lies beside it that is neither ignored, litter nor placed.
type survey struct {
	tracked      []indexEntry
	untracked    []string
	repositories []string
}

var patternSyntax = pattern.Lazy(`[\\*?\[ ]`)

func (g git) survey(ctx context.Context, placed []string) (survey, error) {
	args := []string{"ls-files", "-z", "-v", "--stage", "--others", "--exclude-standard"}
	for _, name := range litter() {
		args = append(args, "--exclude="+name)
	}
	for _, path := range placed {
		args = append(args, "--exclude=/"+patternSyntax().ReplaceAllString(path, `\$0`))
	}
	lines, err := g.records(ctx, args...)
	found := survey{tracked: make([]indexEntry, 0, len(lines))}
	for _, line := range lines {
		tag, rest := line[0], line[2:]
		switch {
		case tag != '?':
			entry := parseIndexEntry(rest)
			entry.unwatched = tag != 'H' && tag != 'M'
			found.tracked = append(found.tracked, entry)
		case strings.HasSuffix(rest, "/"):
			found.repositories = append(found.repositories, rest)
		default:
			found.untracked = append(found.untracked, rest)
		}
	}
	return found, err
}

// parseIndexEntry reads "MODE ID STAGE\tPATH".
func parseIndexEntry(line string) indexEntry {
	about, path, _ := strings.Cut(line, "\t")
	mode, rest, _ := strings.Cut(about, " ")
	id, _, _ := strings.Cut(rest, " ")
	return indexEntry{mode: mode, id: id, path: path}
}

// stagePaths makes the index agree with the disk about paths.
func (g git) stagePaths(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	return g.reading(strings.Join(paths, "\x00")+"\x00").run(ctx, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
}

// stageWork makes the index hold exactly the work that is in the folder, whatever an agent did to it.
func (g git) stageWork(ctx context.Context, known *record) error {
	if err := g.run(ctx, "add", "--update"); err != nil {
		return err
	}
	var restage []string
	for {
		found, err := g.survey(ctx, known.Placed)
		if err != nil {
			return err
		}
		intruders, err := g.intruders(ctx, found.tracked, known)
		if err != nil {
			return err
		}
		var edits strings.Builder
		for _, entry := range found.tracked {
			switch {
			case intruders[entry.path]:
				fmt.Fprintf(&edits, "0 %s\t%s\x00", entry.id, entry.path)
			case entry.unwatched && exists(filepath.Join(g.dir, entry.path)):
				fmt.Fprintf(&edits, "%s %s\t%s\x00", entry.mode, entry.id, entry.path)
				restage = append(restage, entry.path)
			}
		}
		// Git would commit a nested repository as a bare link, and lose its files.
		// It looks inside once the index has an entry there, which restaging drops again.
		for _, folder := range found.repositories {
			placeholder := folder + ".keel-placeholder"
			if slices.Contains(restage, placeholder) {
				return fmt.Errorf("git cannot track the folder %q: rename it", folder)
			}
			fmt.Fprintf(&edits, "100644 %s\t%s\x00", known.Last.Tree, placeholder)
			restage = append(restage, placeholder)
		}
		if edits.Len() == 0 {
			return g.stagePaths(ctx, append(restage, found.untracked...))
		}
		if err := g.reading(edits.String()).run(ctx, "update-index", "-z", "--index-info"); err != nil {
			return err
		}
	}
}

// intruders finds what an agent has added to the index since the last checkpoint and
// must not be committed: litter, placed files, and links to repositories that are no submodules.
func (g git) intruders(ctx context.Context, tracked []indexEntry, known *record) (map[string]bool, error) {
	suspects := map[string]bool{}
	for _, entry := range tracked {
		if entry.mode == gitlinkMode || leftOut(entry.path, known.Placed) {
			suspects[entry.path] = true
		}
	}
	if len(suspects) == 0 {
		return nil, nil
	}
	added, err := g.records(ctx, "diff-index", "--cached", "--name-only", "-z", "--diff-filter=A", "--ignore-submodules=none", known.Last.Tree, "--")
	intruders := map[string]bool{}
	for _, path := range added {
		if suspects[path] {
			intruders[path] = leftOut(path, known.Placed) || !g.declaresSubmodule(ctx, path)
		}
	}
	return intruders, err
}
