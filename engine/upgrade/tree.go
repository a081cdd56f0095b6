package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/config/progress"
	"keel/engine/check"
	"keel/engine/check/deps"
	"keel/engine/check/report"
	"keel/policy"
	"keel/turn/process"
)

// Conflict is something that the new version asks for, or is asked for, and that does not hold.
type Conflict struct {
	Kind   string `json:"kind" jsonschema:"enum=peer,enum=engine,enum=install"`
	Detail string `json:"detail"`
	// Blocks says that the installer refused, so that no test could run.
	Blocks bool `json:"blocks,omitempty"`
}

func blocked(conflicts []Conflict) bool {
	return slices.ContainsFunc(conflicts, func(c Conflict) bool { return c.Blocks })
}

// tree is a folder in which installers run.
type tree struct {
	deps.Tree
	env []string
}

// refusal is an installer that ran and failed.
type refusal struct{ command, output string }

func (r *refusal) Error() string { return fmt.Sprintf("`%s` failed: %s", r.command, r.output) }

// run starts a program with no shell between, and returns its standard output, and an excerpt of both streams.
func (t tree) run(ctx context.Context, dir string, command ...string) (stdout []byte, all string, err error) {
	defer progress.Begin(ctx, "Running "+strings.Join(command, " ")).End()
	var out, complaints bytes.Buffer
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(t.Path, dir)
	}
	exit, err := process.Run(ctx, process.Spec{
		Path: command[0], Args: command[1:], Dir: dir, Stdout: &out, Stderr: &complaints, Timeout: t.Timeout, Tag: t.Tag, Confine: t.Confine,
		Env: slices.Concat(t.Repo.Env, t.env, []string{
			"CI=true", "NO_COLOR=1", "npm_config_update_notifier=false", "YARN_ENABLE_IMMUTABLE_INSTALLS=false", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PYTHONDONTWRITEBYTECODE=1",
		}),
	})
	all = complaints.String() + out.String()
	switch {
	case err != nil:
		err = fmt.Errorf("run %s: %w", command[0], err)
	case exit.TimedOut:
		err = fmt.Errorf("run %s: %w", command[0], context.DeadlineExceeded)
	case exit.Code != 0:
		var excerpt report.Excerpt
		_, _ = excerpt.Write([]byte(all))
		err = &refusal{strings.Join(command[:min(len(command), 4)], " "), policy.Clip(policy.Visible(strings.TrimSpace(excerpt.String())), 2000)}
	}
	return out.Bytes(), all, err
}

// asConflict turns an installer's refusal into a conflict of the kind that its words show. Any other error stays one.
func asConflict(err error) ([]Conflict, error) {
	_, refused := errors.AsType[*refusal](err)
	if _, failed := errors.AsType[*deps.InstallError](err); !refused && !failed {
		return nil, err
	}
	conflict := Conflict{Kind: "install", Detail: policy.Clip(err.Error(), 2000), Blocks: true}
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(err.Error(), word) })
	}
	if says("EBADENGINE", "UNSUPPORTED_ENGINE", "requires go >=", "requires go@", "different Python", "Python>=") {
		conflict.Kind = "engine"
	} else if says("ERESOLVE", "PEER_DEP", "ResolutionImpossible", "unsatisfiable") {
		conflict.Kind = "peer"
	}
	return []Conflict{conflict}, nil
}

// edit replaces some bytes of a file.
type edit struct {
	file     string
	offset   int
	old, new string
}

// rewrite makes edits, which it keeps from following a link out of the tree.
func (t tree) rewrite(edits []edit) error {
	root, err := os.OpenRoot(t.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.file, b.file), b.offset-a.offset) })
	for _, e := range slices.Compact(edits) {
		data, err := root.ReadFile(e.file)
		if err != nil {
			return err
		}
		if e.offset > len(data) || !bytes.HasPrefix(data[e.offset:], []byte(e.old)) {
			return fmt.Errorf("%s spells %q in a way that keel cannot edit: write it on one line, with no escapes", e.file, e.old)
		}
		if err := root.WriteFile(e.file, slices.Concat(data[:e.offset], []byte(e.new), data[e.offset+len(e.old):]), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// Make returns a commit with the bump made on it. After a conflict that blocks, its lock files may lag behind.
func (u *Upgrader) Make(ctx context.Context, on policy.Commit, b policy.Bump) (policy.Commit, []Conflict, error) {
	r := u.runner
	files, err := r.Repo.Files(ctx, on.ID)
	if err != nil {
		return on, nil, err
	}
	// The pool is not that of the checks, and keeps nothing from one bump to the next.
	scratch, err := r.Repo.Scratch(ctx, filepath.Join(r.Dir, "bumps"), on.ID)
	if err != nil {
		return on, nil, err
	}
	defer scratch.Close()
	t := tree{Tree: deps.Tree{
		Repo: r.Repo, Path: scratch.Path, Names: files.Names(), Setup: policy.Setup{Copy: r.Setup.Copy}, State: scratch.Path + ".keel",
		Timeout: cmp.Or(r.Timeout, check.DefaultTimeout), Tag: r.Tag,
	}}
	t.Confine = r.Confine.Writing(t.Path, t.State).Reading(scratch.GitDir).Keyed(t.Path)
	var conflicts []Conflict
	if t.env, err = t.Provide(ctx); err == nil {
		conflicts, err = ecosystemOf(b).apply(ctx, t, b)
	}
	refused, err := asConflict(err)
	if err != nil {
		return on, nil, err
	}
	made, err := t.commit(ctx, scratch.GitDir, on, b)
	return made, append(refused, conflicts...), err
}

// commit takes the edits to tracked files, and of new files only those that Go needs.
func (t tree) commit(ctx context.Context, gitDir string, on policy.Commit, b policy.Bump) (policy.Commit, error) {
	// The tree's own .git is not believed, since an installer could have replaced it.
	git := func(args ...string) ([]byte, error) {
		return t.Repo.Git(ctx, append([]string{"-C", t.Path, "--git-dir=" + gitDir, "--work-tree=" + t.Path, "--literal-pathspecs"}, args...)...)
	}
	if _, err := git("add", "--update"); err != nil {
		return on, err
	}
	if added := goOutputs(t, b); len(added) > 0 {
		if _, err := git(append([]string{"add", "--force", "--"}, added...)...); err != nil {
			return on, err
		}
	}
	id, err := git("write-tree")
	if err != nil {
		return on, err
	}
	var patch bytes.Buffer
	if err := t.Repo.Diff(ctx, on.ID, strings.TrimSpace(string(id)), &patch); err != nil {
		return on, err
	}
	return t.Repo.Apply(ctx, on.ID, patch.Bytes())
}

func inTemporary(use func(dir string) error) error {
	dir, err := os.MkdirTemp("", "keel-upgrade-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use(dir)
}
