// Package history reads from git who changed which file, and why.
package history

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"keel/engine/code/wire"
	"keel/engine/ledger/cache"
	"keel/engine/workspace"
)

// Depth is how many commits [Recent] keeps.
const Depth = 5000

// Commit is one change to some files.
type Commit struct {
	ID      string    `json:"commit"`
	Author  string    `json:"author"`
	Email   string    `json:"email"`
	Date    time.Time `json:"date"`
	Subject string    `json:"subject"`
	Body    string    `json:"body,omitempty"`
	Files   []string  `json:"-"`
	// Renames holds pairs of an old path and a new one.
	Renames []string `json:"-"`
}

// log runs git log, newest first. Merges are left out, since they repeat their parents' work.
func log(ctx context.Context, repo *workspace.Repo, body string, args ...string) ([]Commit, error) {
	// To compare contents, a partial clone would fetch them one commit at a time.
	renames := "-M"
	if partial, _ := filepath.Glob(filepath.Join(repo.CommonDir, "objects", "pack", "*.promisor")); len(partial) > 0 {
		renames = "-M100%"
	}
	out, err := repo.Git(ctx, slices.Concat([]string{"--literal-pathspecs", "log", "-z", "--no-merges", "--root", "--name-status", renames, "-l200",
		"--no-show-signature", "--encoding=UTF-8", "--format=%H%x00%aN%x00%aE%x00%at%x00%s%x00" + body}, args)...)
	return parse(strings.Split(string(out), "\x00")), err
}

func parse(fields []string) (commits []Commit) {
	for len(fields) > 6 {
		seconds, _ := strconv.ParseInt(fields[3], 10, 64)
		c := Commit{ID: fields[0], Author: fields[1], Email: fields[2], Date: time.Unix(seconds, 0).UTC(), Subject: fields[4], Body: strings.TrimSpace(fields[5])}
		// A status is much shorter than the id of the next commit.
		for fields = fields[6:]; len(fields) > 2 && len(fields[0]) < 10; fields = fields[2:] {
			if strings.Contains(fields[0], "R") {
				c.Renames, fields = append(c.Renames, fields[1], fields[2]), fields[1:]
			}
			c.Files = append(c.Files, fields[1])
		}
		commits = append(commits, c)
	}
	return commits
}

// Of lists the commits that changed a folder, or a file under any of its names.
func Of(ctx context.Context, repo *workspace.Repo, path string, folder bool, limit int) ([]Commit, error) {
	if _, _, err := repo.Head(ctx); err != nil {
		return nil, err
	}
	args := []string{"--max-count=" + strconv.Itoa(limit), "--follow", "HEAD", "--", path}
	if folder {
		args[1] = "--no-follow"
	}
	return log(ctx, repo, "%b", args...)
}

// Recent lists the last [Depth] commits of the checkout, with no bodies. It keeps them in dir, and asks git only for newer ones.
func Recent(ctx context.Context, repo *workspace.Repo, dir string) ([]Commit, error) {
	head, _, err := repo.Head(ctx)
	if errors.Is(err, workspace.ErrNoCommit) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	path := cache.Path(dir, "log", "1", repo.Root)
	tip, commits := decode(cache.Load(path))
	if tip == head.ID {
		return commits, nil
	}
	span := []string{"--max-count=" + strconv.Itoa(Depth), head.ID}
	if left, err := repo.Git(ctx, "rev-list", "--max-count=500", "--end-of-options", head.ID+".."+tip, "--"); tip == "" || err != nil || len(strings.Fields(string(left))) == 500 {
		commits = nil
	} else {
		// These are of the branch that was checked out before.
		commits = slices.DeleteFunc(commits, func(c Commit) bool { return strings.Contains(string(left), c.ID) })
		span = append(span, "^"+tip)
	}
	newer, err := log(ctx, repo, "", append(span, "--")...)
	if err != nil {
		return nil, err
	}
	commits = append(newer, commits...)
	commits = commits[:min(len(commits), Depth)]
	cache.Save(path, encode(head.ID, commits))
	return commits, nil
}

func encode(tip string, commits []Commit) (w wire.Writer) {
	w.Text(tip)
	w.Int(len(commits))
	for _, c := range commits {
		for _, text := range [...]string{c.ID, c.Author, c.Email, c.Subject} {
			w.Text(text)
		}
		w.Hash(uint64(c.Date.Unix()))
		w.Texts(c.Files)
		w.Texts(c.Renames)
	}
	return w
}

func decode(r *wire.Reader) (tip string, commits []Commit) {
	tip, commits = r.Text(), make([]Commit, min(r.Count(), Depth))
	for i := range commits {
		commits[i] = Commit{ID: r.Text(), Author: r.Text(), Email: r.Text(), Subject: r.Text(), Date: time.Unix(int64(r.Hash()), 0).UTC(), Files: r.Texts(), Renames: r.Texts()}
	}
	if r.Damaged {
		return "", nil
	}
	return tip, commits
}

// Staged gives the renames that are staged, as a commit to put before the others.
func Staged(ctx context.Context, repo *workspace.Repo) (Commit, error) {
	out, err := repo.Git(ctx, "diff", "--cached", "-z", "-M", "--name-status", "--diff-filter=R")
	return parse(append(make([]string, 6), strings.Split(string(out), "\x00")...))[0], err
}

// Names maps every name that one of the files has had, its own included, to the name that it has now.
func Names(commits []Commit, files []string) map[string]string {
	names := map[string]string{}
	for _, file := range files {
		names[file] = file
	}
	for _, c := range commits {
		for pair := range slices.Chunk(c.Renames, 2) {
			if now := names[pair[len(pair)-1]]; now != "" && names[pair[0]] == "" {
				names[pair[0]] = now
			}
		}
	}
	return names
}

// Successor is the name that a file was last renamed to, or its own.
func Successor(commits []Commit, file string) string {
	for _, c := range slices.Backward(commits) {
		for pair := range slices.Chunk(c.Renames, 2) {
			if pair[0] == file {
				file = pair[len(pair)-1]
				break
			}
		}
	}
	return file
}
