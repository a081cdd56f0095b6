package planning

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/plan/planfile"
)

// isPlanFile reports whether a path in the repository may change while the plan is a draft.
func isPlanFile(name string) bool {
	return name == planfile.PlanName || name == planfile.ArchiveName || name == planfile.ProgressName
}

// pending is a commit that is about to be made.
type pending struct {
	repo *workspace.Repo
	id   string
	// before is nil ahead of the first commit.
	before, after *workspace.Files
	changed       []string
}

// Commit lists the reasons to refuse what an index holds: code under a draft, a critical task
// done without a seal that holds, a broken graph, or a line lost from the log.
func Commit(ctx context.Context, repo *workspace.Repo, indexFile string) (reasons planfile.Problems, err error) {
	c, err := stage(ctx, repo, indexFile)
	if err != nil {
		return nil, err
	}
	text, err := c.after.ReadFile(planfile.PlanName)
	leaving := false
	if errors.Is(err, fs.ErrNotExist) {
		// A plan that was never added still gates, and so does one that this commit deletes.
		if leaving = slices.Contains(c.changed, planfile.PlanName) && c.before != nil; leaving {
			text, err = c.before.ReadFile(planfile.PlanName)
		} else {
			text, err = readPlan(filepath.Join(repo.Root, planfile.PlanName))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	f, unread := planfile.Parse(planfile.PlanName, text)
	if work := slices.DeleteFunc(slices.Clone(c.changed), isPlanFile); !f.Approved && len(work) > 0 {
		reasons = append(reasons, planfile.Problem{File: planfile.PlanName, Text: "the plan is a draft, and this commit changes " + policy.List(work, 5) +
			": once it is approved, write **Plan status: APPROVED** in it, and stage that"})
	}
	if leaving {
		return reasons, nil
	}
	for _, r := range f.Rows {
		if !r.Node.Critical || r.Mark != planfile.Done {
			continue
		}
		if fault := c.sealHolds(ctx, r.Number); fault != nil {
			reasons = append(reasons, planfile.Problem{File: planfile.PlanName, Line: r.Line,
				Text: fmt.Sprintf("task %s is critical and done, but %v: run `keel checker %[1]s FILE...`, and stage its verdict", r.Number, fault)})
		}
	}
	reasons = append(reasons, Check(f, unread).Errors...)
	lost, err := c.lostProgress()
	return append(reasons, lost...), err
}

func stage(ctx context.Context, repo *workspace.Repo, indexFile string) (c pending, err error) {
	staged, err := repo.Staged(ctx, indexFile)
	if err != nil {
		return c, err
	}
	c = pending{repo: repo, id: staged.ID}
	if c.after, err = repo.Files(ctx, staged.ID); err != nil {
		return c, err
	}
	head, _, err := repo.Head(ctx)
	if errors.Is(err, workspace.ErrNoCommit) {
		c.changed = c.after.Names()
		return c, nil
	} else if err != nil {
		return c, err
	}
	if c.changed, err = repo.ChangedFiles(ctx, head, staged); err != nil {
		return c, err
	}
	c.before, err = repo.Files(ctx, head.ID)
	return c, err
}

func (c pending) lostProgress() (planfile.Problems, error) {
	if c.before == nil || !slices.Contains(c.changed, planfile.ProgressName) {
		return nil, nil
	}
	var versions [2][]byte
	for i, files := range []*workspace.Files{c.before, c.after} {
		var err error
		if versions[i], err = files.ReadFile(planfile.ProgressName); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	lost, _ := errors.AsType[planfile.Problems](planfile.Lost(versions[0], versions[1]))
	return lost, nil
}

// read gives a file as staged. One that git ignores cannot be staged, and is read from the checkout.
func (c pending) read(ctx context.Context, name string) ([]byte, error) {
	content, err := c.after.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) && c.repo.Ignores(ctx, name) {
		content, err = os.ReadFile(filepath.Join(c.repo.Root, name))
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid) {
		return nil, fmt.Errorf("the commit has no %s", name)
	}
	return content, err
}

func (c pending) sealHolds(ctx context.Context, task string) error {
	name := planfile.SealName(task)
	text, err := c.read(ctx, name)
	if err != nil {
		return err
	}
	seal := planfile.ParseSeal(text)
	if seal.Task != task || seal.Verdict != policy.Keep || len(seal.Artifacts) == 0 {
		return fmt.Errorf("%s is not a KEEP for its files", name)
	}
	for _, a := range seal.Artifacts {
		a.Path = path.Clean(strings.TrimPrefix(a.Path, c.repo.Root+"/"))
		content, err := c.read(ctx, a.Path)
		if err != nil {
			return err
		}
		if planfile.Digest(content) != a.SHA256 && !c.stagedFrom(ctx, a) {
			return fmt.Errorf("%s has changed since the checker saw it", a.Path)
		}
	}
	return nil
}

// stagedFrom reports whether the staged file is the sealed one after git's filters, such as those for line endings.
func (c pending) stagedFrom(ctx context.Context, a planfile.Artifact) bool {
	content, err := os.ReadFile(filepath.Join(c.repo.Root, a.Path))
	if err != nil || planfile.Digest(content) != a.SHA256 {
		return false
	}
	filtered, filterErr := c.repo.GitInput(ctx, string(content), "hash-object", "--stdin", "--path="+a.Path)
	staged, err := c.repo.Git(ctx, "rev-parse", c.id+":"+a.Path)
	return err == nil && filterErr == nil && bytes.Equal(filtered, staged)
}
