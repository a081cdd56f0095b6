package clients

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"keel/config/safefs"
	"keel/engine/workspace"
	"keel/policy"
)

// planSetting is the git setting by which a repository opts in to a hook that it shares with others.
const planSetting = "keel.plan"

// asideDir keeps a hook that keel cannot add lines to. The hook keeps its name, which tells many what to do.
const asideDir = "before-keel"

// findKeel is shell code that sets $keel. A desktop git has a bare PATH, and another machine has another path.
func findKeel(command string) string {
	return "keel=" + policy.ShellWord(command) + `; [ -x "$keel" ] || keel=keel`
}

// locate finds the repository's hooks, and opts it in to those that it shares.
func (o *PlanOptions) locate(ctx context.Context, repo *workspace.Repo) (err error) {
	if o.hooksDir, err = repo.HooksDir(ctx); err != nil {
		return err
	}
	o.root, o.sharedHooks = repo.Root, !safefs.Within(repo.Root, o.hooksDir) && !safefs.Within(repo.CommonDir, o.hooksDir)
	if o.sharedHooks && !o.DryRun {
		_, err = repo.Git(ctx, "config", "--local", planSetting, "true")
	}
	return err
}

func (o PlanOptions) usesHusky() bool {
	return filepath.Base(o.hooksDir) == "_" && exists(filepath.Join(o.hooksDir, "h"))
}

// commitHookPath is the user's own hook. Husky writes its folder anew at each install, and runs the hooks beside it.
func (o PlanOptions) commitHookPath() string {
	if o.usesHusky() {
		return filepath.Join(filepath.Dir(o.hooksDir), "pre-commit")
	}
	return filepath.Join(o.hooksDir, "pre-commit")
}

// installCommitHook puts keel's lines first, since the hook that is there may end with exit or exec.
func (o PlanOptions) installCommitHook(path string) (Status, error) {
	applies := "[ -e PLAN.md ] || git cat-file -e :PLAN.md 2>/dev/null || git cat-file -e HEAD:PLAN.md 2>/dev/null"
	if o.sharedHooks {
		applies = `[ "$(git config --bool ` + planSetting + `)" = true ] && { ` + applies + "; }"
	}
	body := "if " + applies + "; then\n  " + findKeel(o.Command) + "\n  \"$keel\" hook commit || exit 1\nfi\n"
	fresh := "#!/bin/sh\n"
	if info, err := os.Lstat(path); err == nil && !o.usesHusky() {
		text, _ := os.ReadFile(path) // One that cannot be read is moved aside.
		isShell := regexp.MustCompile(`^#![^\r\n]*\b(ba|da|k|z)?sh\b[^\r\n]*\n`).Match(text)
		if !isShell || !info.Mode().IsRegular() || info.Mode()&0o100 == 0 {
			if o.DryRun {
				return Updated, nil
			} else if err := moveAside(path); err != nil {
				return Failed, err
			}
		}
	}
	if exists(filepath.Join(o.hooksDir, asideDir, "pre-commit")) {
		fresh += `earlier="$(dirname "$0")/` + asideDir + "/pre-commit\"\n[ ! -x \"$earlier\" ] || exec \"$earlier\" \"$@\"\n"
	}
	return o.edit(path, 0o777, func(text string) (string, error) {
		if text == "" {
			text = fresh
		}
		at := 0
		if strings.HasPrefix(text, "#!") {
			at = strings.Index(text, "\n") + 1
		}
		return withBlock(text, "# keel: plan gate", body, "# keel: end of plan gate", at)
	})
}

func moveAside(path string) error {
	aside := filepath.Join(filepath.Dir(path), asideDir, filepath.Base(path))
	if _, err := os.Lstat(aside); err == nil {
		return fmt.Errorf("keel would move it to %s, where there is one already: delete the one that you no longer need", aside)
	}
	if err := os.MkdirAll(filepath.Dir(aside), 0o777); err != nil {
		return err
	}
	if target, err := os.Readlink(path); err == nil && !filepath.IsAbs(target) {
		if err := os.Symlink("../"+target, aside); err != nil {
			return err
		}
		return os.Remove(path)
	}
	return os.Rename(path, aside)
}
