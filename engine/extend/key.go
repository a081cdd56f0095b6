package extend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/zalando/go-keyring"

	"keel/config"
	"keel/config/safefs"
	"keel/config/scrub"
	"keel/turn/process"
)

const (
	keyringService = "keel"
	// keyringTime lets a person unlock the keyring, and a call still answer in time.
	keyringTime = 20 * time.Second
)

// keys finds the age key: in the settings, in a file, or in the system keyring under its id.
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

func (ks keys) read(name string) (string, error) {
	data, err := os.ReadFile(filepath.Join(ks.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return strings.TrimSpace(string(data)), err
}

// find returns the key with that id.
func (ks keys) find(ctx context.Context, id string) (*key, error) {
	filed, err := ks.read("key")
	for _, text := range []string{ks.given, filed} {
		if k := parseKey(text); k != nil && k.id == id {
			return k, nil
		}
	}
	if ks.keyring {
		var text string
		text, err = inTime(ctx, func() (string, error) { return keyring.Get(keyringService, id) })
		if k := parseKey(text); k != nil {
			return k, nil
		}
	}
	return nil, fmt.Errorf("its key is neither in the system keyring nor in %s (%w)", filepath.Join(ks.dir, "key"), cmp.Or(err, fs.ErrNotExist))
}

// A key is an age identity of either native type. Its id is a digest of its public half.
type key struct {
	age.Identity
	age.Recipient
	id, text string
}

// parseKey returns nil for what is no key.
func parseKey(text string) *key {
	k := &key{text: text}
	if hybrid, err := age.ParseHybridIdentity(text); err == nil {
		k.Identity, k.Recipient = hybrid, hybrid.Recipient()
	} else if classic, err := age.ParseX25519Identity(text); err == nil {
		k.Identity, k.Recipient = classic, classic.Recipient()
	} else {
		return nil
	}
	k.id = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, k.Recipient)))
	scrub.Hide("SECRETS_KEY", text)
	return k
}

// own returns the key to encrypt to. It makes one the first time, and when the last one is lost.
func (ks keys) own(ctx context.Context) (*key, error) {
	lock, err := safefs.Lock(ctx, filepath.Join(ks.dir, "lock"))
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	k, err := ks.existing(ctx)
	if k == nil && err == nil {
		k, err = ks.create(ctx)
	}
	if err != nil {
		return nil, err
	}
	return k, safefs.Replace(filepath.Join(ks.dir, "public"), []byte(k.id+"\n"))
}

func (ks keys) existing(ctx context.Context) (*key, error) {
	filed, err := ks.read("key")
	if text := cmp.Or(ks.given, filed); text != "" && parseKey(text) == nil {
		return nil, fmt.Errorf("secrets.key, or else %s, is no age key: it must be one line that starts with AGE-SECRET-KEY-", filepath.Join(ks.dir, "key"))
	} else if text != "" || err != nil {
		return parseKey(text), err
	}
	id, err := ks.read("public")
	if id == "" {
		return nil, err
	}
	k, _ := ks.find(ctx, id) // Values name their own key, so a new one loses none of them.
	return k, nil
}

func (ks keys) create(ctx context.Context) (*key, error) {
	identity, err := age.GenerateHybridIdentity()
	if err != nil {
		return nil, err
	}
	k := parseKey(identity.String())
	if ks.keyring {
		if _, err := inTime(ctx, func() (string, error) {
			return "", keyring.Set(keyringService, k.id, k.text)
		}); err == nil {
			return k, nil
		}
	}
	return k, safefs.Replace(filepath.Join(ks.dir, "key"), []byte(k.text+"\n"))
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
