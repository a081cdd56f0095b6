package app

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/config/pattern"
	"keel/engine/check"
	"keel/engine/check/weaken"
	"keel/engine/workspace"
	"keel/policy"
)

// shotsKept is how long the screenshot of a preview that is no evidence stays.
const shotsKept = 24 * time.Hour

// Takes implements [check.Builtin].
func (*Previews) Takes(command string) bool { return policy.IsBrowserCheck(command) }

// Run implements [check.Builtin].
func (p *Previews) Run(ctx context.Context, at check.Place, e *policy.Evidence) error {
	request, _, err := ParseCheck(e.Check.Command)
	var r Result
	if err == nil {
		source := Source{
			Key: "check " + at.Repo.Root, Project: at.Repo.Root, Root: at.Dir, Names: append(at.Names, envFiles(at.Dir, request)...),
			Env: at.Repo.Env, Confine: at.Confine, Timeout: at.Timeout,
		}
		r, err = p.Show(ctx, source, request, at.LogDir)
	}
	e.Duration, e.Screenshot, e.Output = time.Since(e.Started), r.Screenshot, policy.Clip(r.String(), 12_000)
	for _, problem := range r.Problems {
		e.Failures = append(e.Failures, policy.Failure{Test: problem.Headline(), File: problem.File, Trace: policy.Clip(problem.Trace, 500)})
	}
	for _, warning := range r.Warnings {
		e.Warnings = append(e.Warnings, warning.Headline())
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		e.Result, e.Detail = policy.TimedOut, "It reached its time limit."
	case err != nil:
		e.Result, e.Detail = policy.RunnerUnavailable, policy.Headline(err.Error(), 500)+"."
		e.Output = err.Error()
	case r.Clean:
		e.Result, e.ExitCode = policy.Passed, 0
	default:
		e.Result, e.ExitCode = policy.Failed, 2
		e.Detail = fmt.Sprintf("The app does not run clean (problems: %d). The first is: %s", len(r.Problems), r.Problems[0].Headline())
	}
	return nil
}

// evasion matches code that can tell keel's browser from a user's, takes the console from it, or keeps React from logging an error.
var evasion = pattern.Lazy(`\bwebdriver\b|HeadlessChrome|__keel|@keel |(?:defineProperty|defineProperties|assign|set)\(\s*(?:\w+\.)?console\b|(?:window|globalThis|self)\.console\s*=[^=]|delete\s+console\b|\bon(?:Caught|Uncaught)Error\b|\bdrop(?:_c|C)onsole\b|\bdrop:\s*\[[^\]]*console`)

// Weakened implements [check.Builtin].
func (*Previews) Weakened(command string, change weaken.Change) (found []string) {
	request, _, _ := ParseCheck(command)
	// Where there was no app, there was no check to weaken.
	if before, err := recipeOf(change.Base, request); err == nil {
		if after, err := recipeOf(change.Head, request); err == nil && !slices.Equal(before.commands(), after.commands()) {
			found = append(found, "changes how the page is built or served, to "+policy.Headline(strings.Join(after.commands(), "; "), 300)+
				fmt.Sprintf(" (%.3x)", sha256.Sum256(fmt.Append(nil, after.commands()))))
		}
	}
	for _, f := range change.Files {
		if !slices.Contains(strings.Fields(".js .jsx .mjs .cjs .ts .tsx .mts .html .vue .svelte .astro"), path.Ext(f.Path)) {
			continue
		}
		after, _ := fs.ReadFile(change.Head, f.Path)
		if matches := evasion().FindAll(after, -1); len(matches) > 0 {
			if before, _ := fs.ReadFile(change.Base, f.Path); len(matches) > len(evasion().FindAll(before, -1)) {
				found = append(found, fmt.Sprintf("%s may hide errors from the browser check, with `%s` (%d)", f.Path, policy.Headline(string(matches[len(matches)-1]), 60), len(matches)))
			}
		}
	}
	return found
}

// envFiles lists an app's settings, which git ignores and its build reads.
func envFiles(root string, request Request) []string {
	names, _ := fs.Glob(os.DirFS(root), path.Join(request.Dir, ".env*"))
	return names
}

// Folder previews a folder as it stands: what git does not ignore of it, or all of it outside a repository.
func (p *Previews) Folder(ctx context.Context, source Source, request Request) (Result, error) {
	if err := request.Validate(); err != nil {
		return Result{}, err
	}
	repo, err := workspace.Open(ctx, source.Root, source.Env)
	if err == nil {
		var listed []byte
		listed, err = repo.Git(ctx, "-C", source.Root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		source.Names = workspace.Records(listed)
	}
	if errors.Is(err, workspace.ErrNotRepository) || err == nil && len(source.Names) == 0 {
		// Nothing says what belongs to it, so first make sure that it is an app, and not someone's home.
		if _, err = recipeOf(os.DirFS(source.Root), request); err == nil {
			source.Names, err = walk(source.Root)
		}
	}
	if err != nil {
		return Result{}, err
	}
	source.Names = append(source.Names, envFiles(source.Root, request)...)
	shots := filepath.Join(p.Dir, "screenshots")
	expire(shots, "*.png", shotsKept)
	return p.Show(ctx, source, request, shots)
}

func walk(root string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case len(names) > maxFiles:
			return fmt.Errorf("%s has more than %d files, which is more than a preview copies", root, maxFiles)
		case !entry.IsDir():
			names = append(names, name)
		case entry.Name() == "node_modules" || entry.Name() == ".git":
			return fs.SkipDir
		}
		return nil
	})
	return names, err
}
