package extend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/config"
	"keel/config/scrub"
	"keel/config/spelling"
	"keel/policy"
	"keel/store"
)

const (
	// MaxValue fits a variable, which is how a value reaches a script.
	MaxValue   = 64 << 10
	maxSecrets = 500
)

// ErrNeedsPerson refuses anyone but a person.
var ErrNeedsPerson = errors.New("only a person can change a secret or its grants: run this in an interactive terminal. " +
	"A CI job sets " + config.SecretPrefix + "NAME and " + config.GrantPrefix + "NAME instead")

// List returns the secrets, those named or all, with those that only the environment has, and those that are only asked for.
func (v *Vault) List(ctx context.Context, asking []policy.Recipient, names ...string) ([]policy.Secret, error) {
	stored, err := v.store.Secrets(ctx, names...)
	place := map[string]int{}
	for i, s := range stored {
		place[s.Name] = i
	}
	entry := func(name string) *store.Secret {
		if _, known := place[name]; !known {
			place[name] = len(stored)
			stored = append(stored, store.Secret{Secret: policy.Secret{Name: name}})
		}
		return &stored[place[name]]
	}
	for _, setting := range v.environ {
		variable, _, _ := strings.Cut(setting, "=")
		if name, ours := strings.CutPrefix(variable, config.SecretPrefix); ours {
			entry(name)
		}
	}
	for _, recipient := range asking {
		for _, name := range recipient.Needs() {
			entry(name).Want(recipient.Receiver())
		}
	}
	secrets := make([]policy.Secret, len(stored))
	for i, s := range stored {
		secrets[i] = v.described(s)
	}
	slices.SortFunc(secrets, func(a, b policy.Secret) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(secrets, func(s policy.Secret) bool { return len(names) > 0 && !slices.Contains(names, s.Name) }), err
}

// Describe returns one secret, which is pending if nothing is known of it.
func (v *Vault) Describe(ctx context.Context, name string) (policy.Secret, error) {
	s, err := v.get(ctx, name)
	return v.described(s), err
}

func (v *Vault) edit(ctx context.Context, name string, change func(*store.Secret) error) error {
	return v.store.Update(ctx, func(tx store.Tx) error {
		s, err := getSecret(ctx, tx.Reader, name)
		if err == nil {
			err = change(&s)
		}
		if err != nil {
			return err
		}
		return tx.PutSecret(ctx, s)
	})
}

// Request registers a pending secret. One that has a value keeps its description.
func (v *Vault) Request(ctx context.Context, name, description string) (policy.Secret, error) {
	if count, err := v.store.CountSecrets(ctx); err != nil || count >= maxSecrets {
		return policy.Secret{}, cmp.Or(err, fmt.Errorf("there are %d secrets already: ask the user to delete some", count))
	}
	if err := v.edit(ctx, name, func(s *store.Secret) error {
		if s.Value.SealedTo == "" {
			s.Description = cmp.Or(policy.Visible(description), s.Description)
		}
		return nil
	}); err != nil {
		return policy.Secret{}, err
	}
	return v.Describe(ctx, name)
}

// Want notes that a receiver asks for secrets, so that a person can review it and grant them.
func (v *Vault) Want(ctx context.Context, to policy.Receiver, names ...string) error {
	for _, name := range names {
		if err := v.edit(ctx, name, func(s *store.Secret) error { s.Want(to); return nil }); err != nil {
			return err
		}
	}
	return nil
}

// usable returns a value without what an editor or a paste puts around it.
func usable(value string) (string, error) {
	value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
	switch {
	case len(value) < scrub.MinLength:
		return "", fmt.Errorf("a value of under %d bytes cannot be told from ordinary text, so it could not be kept out of logs: use a longer one", scrub.MinLength)
	case len(value) > MaxValue:
		return "", fmt.Errorf("a value has at most %d KB", MaxValue>>10)
	case strings.ContainsRune(value, 0):
		return "", errors.New("a value is text, with no NUL byte: encode it as base64")
	}
	return value, nil
}

// Set gives a secret its value. Its grants stand.
func (v *Vault) Set(ctx context.Context, by policy.Actor, name, description, value string) error {
	if by != policy.Person {
		return ErrNeedsPerson
	}
	value, err := usable(value)
	if err := cmp.Or(policy.ValidSecretName(name), err); err != nil {
		return err
	}
	key, err := v.keys.own(ctx)
	if err != nil {
		return err
	}
	sealed, err := encrypt(value, key)
	if err != nil {
		return err
	}
	scrub.Hide(name, value)
	return v.edit(ctx, name, func(s *store.Secret) error {
		s.Value, s.Description = sealed, scrub.Text(cmp.Or(description, s.Description))
		return nil
	})
}

// Grant lets a receiver have a secret, for as long as it stays as the person saw it.
func (v *Vault) Grant(ctx context.Context, by policy.Actor, name string, seen policy.Receiver) error {
	if by != policy.Person {
		return ErrNeedsPerson
	}
	return v.edit(ctx, name, func(s *store.Secret) error {
		s.Want(seen)
		s.Use(seen.Name).Granted = seen.Digest
		return nil
	})
}

// Revoke takes a grant back.
func (v *Vault) Revoke(ctx context.Context, by policy.Actor, name, receiver string) error {
	if by != policy.Person {
		return ErrNeedsPerson
	}
	return v.edit(ctx, name, func(s *store.Secret) error {
		use, err := FindUse(s.Secret, receiver)
		if err == nil {
			use.Granted = ""
		}
		return err
	})
}

// FindUse returns the entry of a receiver, which may be typed as a URI or without its shelf.
func FindUse(s policy.Secret, typed string) (*policy.Use, error) {
	typed = strings.TrimPrefix(policy.Name(typed), "keel://")
	var names, fitting []string
	for _, use := range s.Uses {
		if names = append(names, use.Name); use.Name == typed || strings.HasSuffix(use.Name, "/"+typed) {
			fitting = append(fitting, use.Name)
		}
	}
	if len(fitting) != 1 {
		return nil, fmt.Errorf("%q is not one receiver that has asked for %s: %s", typed, s.Name, spelling.Hint(typed, names))
	}
	return s.Use(fitting[0]), nil
}

// Delete removes a secret and its grants. It is a person's to do, since it also ends the hiding of the value.
func (v *Vault) Delete(ctx context.Context, by policy.Actor, name string) error {
	if by != policy.Person {
		return ErrNeedsPerson
	}
	return v.store.Update(ctx, func(tx store.Tx) error {
		stored, err := tx.Secrets(ctx)
		var names []string
		for _, s := range stored {
			names = append(names, s.Name)
		}
		if !slices.Contains(names, name) {
			return cmp.Or(err, fmt.Errorf("secret %q %w: %s", name, store.ErrNotFound, spelling.Hint(name, names)))
		}
		return tx.DeleteSecret(ctx, name)
	})
}
