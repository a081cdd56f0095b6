package turn

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unicode"

	"keel/config/pattern"
	"keel/turn/process"
)

func claudeHome(env []string) string {
	return cmp.Or(process.Getenv(env, "CLAUDE_CONFIG_DIR"), filepath.Join(process.Getenv(env, "HOME"), ".claude"))
}

func claudeState(env []string) string {
	return filepath.Join(cmp.Or(process.Getenv(env, "CLAUDE_CONFIG_DIR"), process.Getenv(env, "HOME")), ".claude.json")
}

// confine gives claude a folder of the turn's own that links to the user's. In the user's folder, what
// claude has to write lies among its settings, and the user's own sessions run the scripts that it keeps there.
func (c *claude) confine(cmd *process.Spec) error {
	spec := c.spec
	if spec.Confine == nil {
		return nil
	}
	home, view := claudeHome(spec.Env), filepath.Join(spec.PrivateDir, "claude")
	own := []string{"shell-snapshots", "session-env", "sessions", "file-history", "todos", "debug", "backups", "plans", "telemetry"}
	writable := []string{claudeConversations(home, spec.Dir)}
	for _, name := range own {
		writable = append(writable, filepath.Join(view, name))
	}
	err := os.RemoveAll(view) // A killed run of this turn may have left it.
	for _, dir := range writable {
		err = errors.Join(err, os.MkdirAll(dir, 0o700))
	}
	err = errors.Join(err, linkEntries(home, view, ".claude.json"))
	// A copy, because the user's sessions replace this file all the time, and a file that is new to the sandbox cannot be read.
	if state, readErr := os.ReadFile(claudeState(spec.Env)); readErr == nil {
		err = errors.Join(err, os.WriteFile(filepath.Join(view, ".claude.json"), state, 0o600))
	}
	if err != nil {
		return err
	}

	cmd.Confine = spec.Confine.Writing(writable...).Writing(c.grantedFiles()...)
	login := process.Getenv(spec.Env, "CLAUDE_CONFIG_DIR") // It names the login's entry in the keychain.
	if runtime.GOOS == "darwin" {
		cmd.Confine = cmd.Confine.Locking(home).Writing(keychains(spec.Env))
	} else if c.login, err = borrowLogin(home, claudeLogin()); c.login != nil {
		login, cmd.Confine = c.login.dir, cmd.Confine.Writing(c.login.dir)
	}
	cmd.Env = append(cmd.Env, "CLAUDE_CONFIG_DIR="+view, "CLAUDE_SECURESTORAGE_CONFIG_DIR="+login)
	return err
}

// claudeConversations is where claude keeps those that began in dir. Other projects' folders hold their memory.
func claudeConversations(home, dir string) string {
	const longestPlain = 200
	projects := filepath.Join(home, "projects")
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil || len(dir) > longestPlain || strings.ContainsFunc(dir, func(r rune) bool { return r > unicode.MaxASCII }) {
		return projects
	}
	return filepath.Join(projects, strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '-'
	}, dir))
}

// grantedFiles lists the files outside the worktree that a decision lets claude edit. The sandbox can only
// allow one that exists, so it is made, and removed again if it stays empty. No decision opens what is hidden.
func (c *claude) grantedFiles() (files []string) {
	for _, rule := range c.spec.Allow {
		pattern, isEdit := strings.CutPrefix(strings.TrimSuffix(rule, ")"), "Edit(/")
		file := filepath.Clean(escapedCharacter().ReplaceAllString(pattern, "$1"))
		if !isEdit || !filepath.IsAbs(file) || c.spec.Confine.Covers(file) {
			continue
		}
		_ = os.MkdirAll(filepath.Dir(file), 0o777) // claude reports a file that it cannot write.
		if made, err := os.OpenFile(file, os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			c.made = append(c.made, file)
			made.Close()
		}
		if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() {
			files = append(files, file)
		}
	}
	return files
}

var escapedCharacter = pattern.Lazy(`\\(.)`)

// giveBack undoes what confinement has left outside the turn's folder.
func (r *record) giveBack() {
	for _, file := range r.made {
		if info, err := os.Lstat(file); err == nil && info.Size() == 0 {
			os.Remove(file)
		}
	}
	if r.login != nil {
		if err := r.login.giveBack(); err != nil {
			r.notice(err.Error())
		}
	}
}
