// Package extend runs what users add to keel: script tools, hooks and integrations,
// and keeps the secrets that they are given.
//
// A value leaves the [Vault] only for a receiver that a person granted it to, and is
// hidden by package scrub before it does. Which turn has which extension is for package engine.
package extend

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age"

	"keel/config"
	"keel/config/scrub"
	"keel/policy"
	"keel/store"
	"keel/turn/process"
)

// ErrUnavailable is a secret that has no value, or is not granted. Only a person can mend that.
var ErrUnavailable = errors.New("a secret is not available")

// Vault keeps the secrets. It is safe for concurrent use.
type Vault struct {
	store *store.Store
	keys  keys
	// environ gives values and grants. A shared worker has none, since its environment is that of whoever started it.
	environ []string

	mu sync.Mutex
	// opened holds values by their ciphertext, and found the search for each key.
	opened map[string]string
	found  map[string]keySearch
}

type keySearch struct {
	key *key
	err error
	at  time.Time
}

// NewVault returns the vault of a store. It reads nothing until it is asked.
func NewVault(cfg config.Config, s *store.Store, environ []string) *Vault {
	v := &Vault{store: s, keys: newKeys(cfg, environ), opened: map[string]string{}, found: map[string]keySearch{}}
	if cfg.Ephemeral {
		v.environ = environ
	}
	return v
}

// Used reports whether a secret may ever have been stored for this home.
func Used(cfg config.Config) bool {
	_, err := os.Stat(filepath.Join(newKeys(cfg, nil).dir, "public"))
	return err == nil || cfg.Secrets.Key != ""
}

// Value returns a secret for a receiver that it is granted to. Otherwise it notes the request, and says what a person has to do.
func (v *Vault) Value(ctx context.Context, name string, to policy.Receiver) (string, error) {
	s, err := v.get(ctx, name)
	if err != nil {
		return "", err
	}
	if use := s.Use(to.Name); use == nil || use.Digest != to.Digest {
		if err := v.Want(ctx, to, name); err != nil {
			return "", err
		}
	}
	s.Want(to)
	s.Secret = v.described(s)
	if err := Obstacle(s.Secret, to.Name); err != nil {
		return "", err
	}
	return v.value(ctx, s)
}

// Values returns all the secrets that a recipient needs, by name.
func (v *Vault) Values(ctx context.Context, r policy.Recipient) (map[string]string, error) {
	values := map[string]string{}
	var problems []error
	for _, name := range r.Needs() {
		value, err := v.Value(ctx, name, r.Receiver())
		values[name], problems = value, append(problems, err)
	}
	return values, errors.Join(problems...)
}

// Own returns a secret with no grant. It is only for a name and an address that are both fixed in keel.
func (v *Vault) Own(ctx context.Context, name string) (string, error) {
	s, err := v.get(ctx, name)
	if err != nil {
		return "", err
	} else if s.Secret = v.described(s); s.Source == "" {
		return "", fmt.Errorf("%w: %s has no value. Ask the user to run `keel secret set %[2]s` in a terminal, or in CI to set %[3]s%[2]s", ErrUnavailable, name, config.SecretPrefix)
	}
	return v.value(ctx, s)
}

// Obstacle says what keeps a secret from a receiver that has asked for it, and what to do.
func Obstacle(s policy.Secret, receiver string) error {
	use := s.Use(receiver)
	inCI := fmt.Sprintf("%s%s=%s", config.GrantPrefix, s.Name, use.Pin())
	problem := fmt.Sprintf("%s is not granted to %s", s.Name, receiver)
	if use.State() == policy.UseLapsed {
		problem = fmt.Sprintf("%s has changed since it was granted %s", receiver, s.Name)
	}
	switch {
	case s.Source == "":
		return fmt.Errorf("%w: %s has no value. Ask the user to run `keel secret set %[2]s` in a terminal, or in CI to set %[3]s%[2]s and %[4]s", ErrUnavailable, s.Name, config.SecretPrefix, inCI)
	case use.State() == policy.UseGranted:
		return nil
	case s.Source == policy.InEnvironment:
		return fmt.Errorf("%w: %s. Ask the user to review it, and to set %s", ErrUnavailable, problem, inCI)
	}
	return fmt.Errorf("%w: %s. Ask the user to run `keel secret grant %s %s` in a terminal", ErrUnavailable, problem, s.Name, receiver)
}

// get returns a pending secret for a name that is not stored.
func (v *Vault) get(ctx context.Context, name string) (store.Secret, error) {
	return getSecret(ctx, v.store.Reader, name)
}

func getSecret(ctx context.Context, r store.Reader, name string) (store.Secret, error) {
	pending := store.Secret{Secret: policy.Secret{Name: name}}
	if err := policy.ValidSecretName(name); err != nil {
		return pending, err
	}
	stored, err := r.Secrets(ctx, name)
	return append(stored, pending)[0], err
}

// described lays the environment over a stored secret. The environment's grants hold only for its own
// value: anyone can set a variable, and must not reach a stored value that way.
func (v *Vault) described(stored store.Secret) policy.Secret {
	s := stored.Secret
	s.Source, s.Uses = "", slices.Clone(s.Uses)
	if stored.Value.SealedTo != "" {
		s.Source = policy.InVault
	}
	if process.Getenv(v.environ, config.SecretPrefix+s.Name) == "" {
		return s
	}
	s.Source = policy.InEnvironment
	for pin := range strings.FieldsSeq(strings.ReplaceAll(process.Getenv(v.environ, config.GrantPrefix+s.Name), ",", " ")) {
		receiver, digest, _ := strings.Cut(pin, "@")
		if use := s.Use(receiver); use != nil && use.State() != policy.UseGranted {
			use.Granted = digest
		}
	}
	return s
}

func (v *Vault) value(ctx context.Context, s store.Secret) (string, error) {
	if s.Source == policy.InVault {
		return v.open(ctx, s.Value)
	}
	value, err := usable(process.Getenv(v.environ, config.SecretPrefix+s.Name))
	if err != nil {
		return "", fmt.Errorf("%w: %s%s: %w", ErrUnavailable, config.SecretPrefix, s.Name, err)
	}
	scrub.Hide(s.Name, value)
	return value, nil
}

// Conceal has every stored value hidden from now on. Its error names those that it could not read.
func (v *Vault) Conceal(ctx context.Context) error {
	values, err := v.store.SealedValues(ctx)
	problems := []error{err}
	for _, sealed := range values {
		_, err := v.open(ctx, sealed)
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func (v *Vault) open(ctx context.Context, sealed store.Sealed) (string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if value, ok := v.opened[string(sealed.Sealed)]; ok {
		return value, nil
	}
	// A locked keyring is not asked again at every call.
	search := v.found[sealed.SealedTo]
	if search.key == nil && (!v.keys.keyring || time.Since(search.at) > 3*keyringTime) {
		search.key, search.err = v.keys.find(context.WithoutCancel(ctx), sealed.SealedTo)
		search.at = time.Now()
		v.found[sealed.SealedTo] = search
	}
	value, err := "", search.err
	if err == nil {
		value, err = decrypt(sealed.Sealed, search.key.Identity)
	}
	if err != nil {
		return "", fmt.Errorf("%w: %s cannot be read: %w. Ask the user to unlock the keyring or bring the key back, or to run `keel secret set %[2]s` or `keel secret delete %[2]s`", ErrUnavailable, sealed.Name, err)
	}
	scrub.Hide(sealed.Name, value)
	v.opened[string(sealed.Sealed)] = value
	return value, nil
}

func decrypt(sealed []byte, key age.Identity) (string, error) {
	plain, err := age.Decrypt(bytes.NewReader(sealed), key)
	if err != nil {
		return "", err
	}
	value, err := io.ReadAll(plain)
	return string(value), err
}

func encrypt(value string, to *key) (store.Sealed, error) {
	var sealed bytes.Buffer
	plain, err := age.Encrypt(&sealed, to.Recipient)
	if err != nil {
		return store.Sealed{}, err
	}
	_, err = io.WriteString(plain, value)
	err = errors.Join(err, plain.Close())
	return store.Sealed{Sealed: sealed.Bytes(), SealedTo: to.id}, err
}
