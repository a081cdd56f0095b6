package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keel/engine/extend"
	"keel/policy"
	"keel/policy/board"
	"keel/store"
)

// recipientShelves read the items of the catalog that are given secrets, by the start of their receivers' names.
func recipientShelves() map[string]func(context.Context, store.Reader) ([]policy.Recipient, error) {
	return map[string]func(context.Context, store.Reader) ([]policy.Recipient, error){
		"extensions/": recipients[policy.Extension],
		"boards/":     recipients[board.Board],
	}
}

func recipients[T interface {
	policy.Item
	policy.Recipient
}](ctx context.Context, r store.Reader) (all []policy.Recipient, err error) {
	items, err := store.Items[T](ctx, r)
	for _, item := range items {
		all = append(all, item)
	}
	return all, err
}

// Secrets lists the secrets, those named or all, with the receivers that ask for them as the catalog has those now.
func (e *Engine) Secrets(ctx context.Context, names ...string) ([]policy.Secret, error) {
	var asking []policy.Recipient
	var shelves []string
	r := e.Store.Reader
	if len(names) == 1 {
		r = r.Mentioning(names[0])
	}
	for shelf, read := range recipientShelves() {
		found, err := read(ctx, r)
		if err != nil {
			return nil, err
		}
		asking, shelves = append(asking, found...), append(shelves, shelf)
	}
	needers := map[string][]policy.Receiver{}
	for _, recipient := range asking {
		for _, name := range recipient.Needs() {
			needers[name] = append(needers[name], recipient.Receiver())
		}
	}
	secrets, err := e.Vault.List(ctx, asking, names...)
	for i, s := range secrets {
		secrets[i].Uses = slices.DeleteFunc(s.Uses, func(use policy.Use) bool {
			withdrawn := slices.ContainsFunc(shelves, func(shelf string) bool { return strings.HasPrefix(use.Name, shelf) }) && !slices.Contains(needers[s.Name], use.Receiver)
			return withdrawn && use.Granted == ""
		})
	}
	return secrets, err
}

// Ungranted returns the receivers that ask for a secret and lack it: the one named, or all.
func (e *Engine) Ungranted(ctx context.Context, name string, receiver ...string) ([]policy.Use, error) {
	secrets, err := e.Secrets(ctx, name)
	if err != nil {
		return nil, err
	} else if len(secrets) == 0 {
		return nil, fmt.Errorf("secret %q %w: see `keel secret list`", name, store.ErrNotFound)
	}
	uses := secrets[0].Uses
	if len(receiver) > 0 {
		use, err := extend.FindUse(secrets[0], receiver[0])
		if err != nil {
			return nil, err
		}
		uses = []policy.Use{*use}
	}
	return slices.DeleteFunc(uses, func(use policy.Use) bool { return use.State() == policy.UseGranted }), nil
}
