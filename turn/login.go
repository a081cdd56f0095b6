package turn

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// loginFormat says how a CLI keeps its login.
type loginFormat struct {
	file string
	// renewed are the fields that a renewal changes.
	renewed []string
	// age grows with each renewal. It is 0 where there is no login.
	age func(file []byte) int64
}

func claudeLogin() loginFormat {
	return loginFormat{".credentials.json", []string{"claudeAiOauth"}, func(file []byte) int64 {
		var login struct{ ClaudeAiOauth struct{ ExpiresAt int64 } }
		_ = json.Unmarshal(file, &login)
		return login.ClaudeAiOauth.ExpiresAt
	}}
}

func codexLogin() loginFormat {
	return loginFormat{"auth.json", []string{"tokens", "last_refresh"}, func(file []byte) int64 {
		var login struct {
			Renewed time.Time `json:"last_refresh"`
		}
		_ = json.Unmarshal(file, &login)
		return max(0, login.Renewed.UnixMicro())
	}}
}

// codexLoginIsDue reports whether codex may renew its login as it starts: near the token's end, or if that has none, after eight days.
func codexLoginIsDue(env []string) bool {
	var login struct {
		Tokens struct {
			Access string `json:"access_token"`
		}
		Renewed time.Time `json:"last_refresh"`
	}
	text, _ := os.ReadFile(filepath.Join(codexHome(env), codexLogin().file))
	if _ = json.Unmarshal(text, &login); login.Tokens.Access == "" {
		return false
	}
	due := login.Renewed.AddDate(0, 0, 8)
	if parts := strings.Split(login.Tokens.Access, "."); len(parts) == 3 {
		var claims struct{ Exp int64 }
		if payload, _ := base64.RawURLEncoding.DecodeString(parts[1]); json.Unmarshal(payload, &claims) == nil && claims.Exp > 0 {
			due = time.Unix(claims.Exp, 0)
		}
	}
	return time.Until(due) < renewalMargin
}

// borrowedLogin is a copy of a CLI's login that confined turns share while they run. A CLI renews its login by
// replacing the file, which takes the right to replace the settings beside it. A renewal ends the old login, so
// each is carried to the other side at once.
type borrowedLogin struct {
	loginFormat
	// original is the user's file, and dir the folder of the copy.
	original, dir string
	users         *flock.Flock
}

// borrowLogin returns nil where the login is in no file.
func borrowLogin(home string, format loginFormat) (*borrowedLogin, error) {
	l := &borrowedLogin{loginFormat: format, original: filepath.Join(home, format.file), dir: filepath.Join(home, "keel", "login")}
	if _, err := os.Stat(l.original); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	l.users = flock.New(l.dir + ".users")
	err := os.MkdirAll(l.dir, 0o700)
	if err == nil {
		err = l.users.RLock()
	}
	if err == nil {
		err = l.sync()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("copy the login for a confined turn: %w", err), l.users.Close())
	}
	return l, nil
}

func (l *borrowedLogin) copyPath() string { return filepath.Join(l.dir, l.file) }

// sync gives both sides the login that was renewed last. Whatever else the user's file says, holds.
func (l *borrowedLogin) sync() error {
	lock := flock.New(l.dir + ".sync")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	copyPath, agreedPath := l.copyPath(), l.dir+".agreed"
	original, err := os.ReadFile(l.original)
	if errors.Is(err, fs.ErrNotExist) { // The user has logged out.
		return os.RemoveAll(copyPath)
	} else if err != nil {
		return err
	}
	copied := readPlain(copyPath)
	if bytes.Equal(original, copied) {
		return nil
	}
	var fields, copyFields map[string]json.RawMessage
	age, copyAge := l.age(original), l.age(copied)
	whole := json.Unmarshal(original, &fields) == nil && json.Unmarshal(copied, &copyFields) == nil
	// agreed is the age that both sides last had.
	agreed, err := strconv.ParseInt(string(readPlain(agreedPath)), 10, 64)
	if err == nil && whole && fields != nil && copyAge > agreed && age <= agreed {
		for _, name := range l.renewed {
			fields[name] = copyFields[name]
		}
		age = copyAge
		target, err := filepath.EvalSymlinks(l.original)
		if err == nil {
			original, err = json.Marshal(fields)
		}
		if err == nil {
			err = renameio.WriteFile(target, original, 0o600, renameio.WithTempDir(filepath.Dir(target)))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(renameio.WriteFile(copyPath, original, 0o600, renameio.WithTempDir(filepath.Dir(l.dir))), os.WriteFile(agreedPath, fmt.Append(nil, age), 0o600))
}

// giveBack removes the copy once no turn needs it.
func (l *borrowedLogin) giveBack() error {
	defer l.users.Close()
	if err := errors.Join(l.sync(), l.users.Unlock()); err != nil {
		return fmt.Errorf("keep the renewed login, which is in %s: %w", l.dir, err)
	}
	if last, _ := l.users.TryLock(); last {
		return os.RemoveAll(l.copyPath())
	}
	return nil
}

// linkEntries fills view with links to what home holds, but for the named entries.
func linkEntries(home, view string, except ...string) error {
	entries, _ := os.ReadDir(home) // A CLI that never ran has no folder.
	err := os.MkdirAll(view, 0o700)
	for _, entry := range entries {
		if !slices.Contains(except, entry.Name()) {
			err = errors.Join(err, linkIn(view, filepath.Join(home, entry.Name())))
		}
	}
	return err
}

func linkIn(dir, target string) error {
	if err := os.Symlink(target, filepath.Join(dir, filepath.Base(target))); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// readPlain reads a small file that a child may have replaced with a link or a pipe.
func readPlain(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return data
}
