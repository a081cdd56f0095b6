package extend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"github.com/zalando/go-keyring"

	"keel/config"
	"keel/config/scrub"
	"keel/turn/process"
)

const (
	keyringService = "keel"
	// keyringTime lets a person unlock the keyring, and a call still answer in time.
	keyringTime = 20 * time.Second
)

// keys finds the age key: in the settings, in a file, or in the system keyring under its public half.
// The file "public" names the key that this home encrypts to.
type keys struct {
	dir     string
	given   string
	keyring bool
}

func newKeys(cfg config.Config, environ []string) keys {
	// With no address, the library would try to launch a session bus.
	reachable := runtime.GOOS == "darwin" || process.Getenv(environ, "DBUS_SESSION_BUS_ADDRESS") != ""
	return keys{filepath.Join(cfg.Home, "secrets"), strings.TrimSpace(cfg.Secrets.Key), cfg.Secrets.Keyring && reachable}
}

func (k keys) read(name string) (string, error) {
	data, err := os.ReadFile(filepath.Join(k.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return strings.TrimSpace(string(data)), err
}

// find returns the key with that public half.
func (k keys) find(ctx context.Context, public string) (*age.X25519Identity, error) {
	filed, err := k.read("key")
	for _, text := range []string{k.given, filed} {
		if key := parseKey(text); key != nil && key.Recipient().String() == public {
			return key, nil
		}
	}
	if k.keyring {
		var text string
		text, err = inTime(ctx, func() (string, error) { return keyring.Get(keyringService, public) })
		if key := parseKey(text); key != nil {
			return key, nil
		}
	}
	return nil, fmt.Errorf("its key is neither in the system keyring nor in %s (%w)", filepath.Join(k.dir, "key"), cmp.Or(err, fs.ErrNotExist))
}

func parseKey(text string) *age.X25519Identity {
	key, err := age.ParseX25519Identity(text)
	if err != nil {
		return nil
	}
	scrub.Hide("keel's key", text)
	return key
}

// own returns the key to encrypt to. It makes one the first time, and when the last one is lost.
func (k keys) own(ctx context.Context) (*age.X25519Identity, error) {
	if err := os.MkdirAll(k.dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(k.dir, "lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	key, err := k.existing(ctx)
	if key == nil && err == nil {
		key, err = k.create(ctx)
	}
	if err != nil {
		return nil, err
	}
	return key, renameio.WriteFile(filepath.Join(k.dir, "public"), []byte(key.Recipient().String()+"\n"), 0o600)
}

func (k keys) existing(ctx context.Context) (*age.X25519Identity, error) {
	filed, err := k.read("key")
	if text := cmp.Or(k.given, filed); text != "" && parseKey(text) == nil {
		return nil, fmt.Errorf("secrets.key, or else %s, is no age key: it must be one line that starts with AGE-SECRET-KEY-1", filepath.Join(k.dir, "key"))
	} else if text != "" || err != nil {
		return parseKey(text), err
	}
	public, err := k.read("public")
	if public == "" {
		return nil, err
	}
	key, _ := k.find(ctx, public) // Values name their own key, so a new one loses none of them.
	return key, nil
}

func (k keys) create(ctx context.Context) (*age.X25519Identity, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	if k.keyring {
		if _, err := inTime(ctx, func() (string, error) {
			return "", keyring.Set(keyringService, key.Recipient().String(), key.String())
		}); err == nil {
			return key, nil
		}
	}
	return key, renameio.WriteFile(filepath.Join(k.dir, "key"), []byte(key.String()+"\n"), 0o600)
}

// inTime gives up on a keyring that waits for a person who is not there.
func inTime(ctx context.Context, call func() (string, error)) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, keyringTime)
	defer cancel()
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", fmt.Errorf("the keyring did not answer: %w", ctx.Err())
	}
}
