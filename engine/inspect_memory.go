package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/engine/ledger"
	"keel/engine/ledger/briefing"
	"keel/engine/ledger/flaky"
	"keel/engine/ledger/history"
	"keel/engine/ledger/threads"
	"keel/engine/workspace"
	"keel/policy/record"
)

func (e *Engine) ledgerOf(repo *workspace.Repo) *ledger.Ledger {
	l := ledger.Open(repo, e.path("memory"))
	if e.Config.EmbedModel != "" {
		l.Embedder = &ledger.Embedder{Model: e.Config.EmbedEndpoint + " " + e.Config.EmbedModel, Embed: e.embed}
	}
	return l
}

func (e *Engine) runsOf(repo *workspace.Repo) flaky.Runs {
	return flaky.Runs{Repo: repo, Dir: e.path("memory")}
}

// Ledger opens the checkout's records. Close it after use.
func (i Inspection) Ledger() *ledger.Ledger { return i.engine.ledgerOf(i.Repo) }

// Runs is the repository's test runs.
func (i Inspection) Runs() flaky.Runs { return i.engine.runsOf(i.Repo) }

func (i Inspection) bearing(ctx context.Context, before, after fs.FS, changed []string) (constraints, all []string, err error) {
	l := i.Ledger()
	defer l.Close()
	return l.Bearing(ctx, before, after, changed)
}

// Context gathers what bears on a task or on some files.
func (i Inspection) Context(ctx context.Context, l *ledger.Ledger, req briefing.Request) (briefing.Context, error) {
	return briefing.Gather(ctx, l, i.Index, req)
}

// History is how a file or folder came to be.
type History struct {
	Commits []history.Commit `json:"commits"`
	Records []record.Record  `json:"records"`
}

// History lists the latest commits to a path, across renames, and its records.
func (i Inspection) History(ctx context.Context, l *ledger.Ledger, typed string, limit int) (h History, err error) {
	path, err := l.Path(typed)
	if err != nil {
		return h, err
	}
	info, missing := os.Lstat(filepath.Join(i.Repo.Root, path))
	if h.Commits, err = history.Of(ctx, i.Repo, path, missing == nil && info.IsDir(), limit); err != nil {
		return h, err
	} else if len(h.Commits) == 0 && missing != nil {
		return h, fmt.Errorf("there is no file %.200q, and no commit had one: give a path from %s", typed, i.Repo.Root)
	}
	h.Records, err = l.Following(ctx, []string{path}, 5)
	return h, err
}

// Reviewers lists who knows a change's files. It leaves out the author, who by default is git's user.
func (i Inspection) Reviewers(ctx context.Context, l *ledger.Ledger, diff, base, author string) ([]history.Reviewer, error) {
	change, err := i.Change(ctx, diff, base)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, file := range change.Files {
		files = append(files, file.Path)
	}
	if files = slices.DeleteFunc(files, record.IsLedger); len(files) == 0 {
		return nil, errors.New("there is no change: pass a diff or a base, or call context with files")
	}
	selves := []string{author}
	if author == "" {
		settings, _ := i.Repo.Git(ctx, "config", "--get-regexp", `^(user\.(name|email)|github\.user)$`) // It fails if none is set.
		for line := range strings.Lines(string(settings)) {
			_, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			selves = append(selves, value)
		}
	}
	commits, logErr := l.Commits(ctx)
	pulls, err := threads.Work(ctx, l)
	return history.Reviewers(workspace.Inside(i.Repo.Root), slices.Concat(commits, pulls), files, time.Now(), selves...), cmp.Or(logErr, err)
}
