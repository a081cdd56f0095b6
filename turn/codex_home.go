package turn

import (
	"errors"
	"os"
	"path/filepath"

	"keel/turn/process"
)

// confine lets codex renew its login and keep its conversations.
func (c *codex) confine(cmd *process.Spec) (err error) {
	if c.spec.Confine == nil {
		return nil
	}
	home := codexHome(c.spec.Env)
	// Its databases would lie beside its settings. They only index the conversations.
	databases := filepath.Join(home, "keel", "state")
	writable := []string{databases, filepath.Join(home, "sessions"), filepath.Join(home, "thread-writer-locks")}
	for _, dir := range writable {
		err = errors.Join(err, os.MkdirAll(dir, 0o700))
	}
	for _, name := range []string{"auth.lock", "installation_id"} {
		file, openErr := os.OpenFile(filepath.Join(home, name), os.O_CREATE, 0o644)
		if err = errors.Join(err, openErr); openErr == nil {
			writable = append(writable, file.Name())
			file.Close()
		}
	}
	cmd.Confine = c.spec.Confine.Writing(writable...).Writing(keychains(c.spec.Env))
	cmd.Env = append(cmd.Env, "CODEX_SQLITE_HOME="+databases)
	if err != nil {
		return err
	}
	if c.login, err = borrowLogin(home, codexLogin()); c.login == nil {
		return err
	}
	// All turns have one such folder, since the databases name conversations by their paths.
	view := filepath.Join(home, "keel", "home")
	cmd.Confine, cmd.Env = cmd.Confine.Writing(c.login.dir), append(cmd.Env, "CODEX_HOME="+view)
	return errors.Join(linkEntries(home, view, c.login.file, "keel"), linkIn(view, c.login.copyPath()))
}

// keychains is where macOS keeps logins.
func keychains(env []string) string {
	return filepath.Join(process.Getenv(env, "HOME"), "Library", "Keychains")
}
