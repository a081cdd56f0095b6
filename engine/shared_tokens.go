package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/config/scrub"
	"keel/engine/catalog"
	"keel/policy"
	"keel/store"
)

// TokenPrefix starts each named token, so that a scanner can know one that has leaked.
const TokenPrefix = "keel_"

// A token has 130 random bits, so a plain hash is as good as a slow one.
func hashOf(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// CreateToken makes a token, which nothing can show again. A life of 0 has no end.
func (e *Engine) CreateToken(ctx context.Context, by policy.Actor, caller policy.Caller, life time.Duration) (secret string, err error) {
	if err := caller.Validate(); err != nil {
		return "", err
	} else if life < 0 {
		return "", errors.New("the token would have expired already: give a time such as 720h")
	} else if caller.Role == policy.RolePerson && by != policy.Person {
		return "", errors.New("only a person makes a token that counts as one: run this on a terminal")
	}
	for _, name := range caller.Projects {
		if _, err := catalog.Get[policy.Project](ctx, e.Store.Reader, name); err != nil && name != policy.AllProjects {
			return "", err
		}
	}
	token := store.Token{Caller: caller, Created: time.Now()}
	if life != 0 {
		token.Expires = token.Created.Add(life)
	}
	secret = TokenPrefix + rand.Text()
	return secret, e.administer(ctx, by, "token create", fmt.Sprint(caller.Name, " ", caller.Role, " ", caller.Projects), func(tx store.Tx) error {
		if added, err := tx.AddToken(ctx, hashOf(secret), token); !added {
			return cmp.Or(err, fmt.Errorf("there is a token %q already: revoke it first, or choose another name", caller.Name))
		}
		return nil
	})
}

// RevokeToken ends a token. The sessions that it opened go on.
func (e *Engine) RevokeToken(ctx context.Context, by policy.Actor, name string) error {
	return e.administer(ctx, by, "token revoke", name, func(tx store.Tx) error {
		if removed, err := tx.RemoveToken(ctx, policy.Name(name)); !removed {
			return cmp.Or(err, fmt.Errorf("there is no token %q: `keel token list` names them", name))
		}
		return nil
	})
}

// revokeAllBut removes the tokens that are not among those, and names them.
func revokeAllBut(ctx context.Context, tx store.Tx, valid []store.Token) (revoked []string, err error) {
	tokens, err := tx.Tokens(ctx, "")
	for _, token := range tokens {
		if !slices.ContainsFunc(valid, func(v store.Token) bool { return v.Name == token.Name && v.Created.Equal(token.Created) }) {
			_, removeErr := tx.RemoveToken(ctx, token.Name)
			revoked, err = append(revoked, token.Name), errors.Join(err, removeErr)
		}
	}
	return revoked, err
}

// Authenticate returns whom a named token stands for, or [store.ErrNotFound].
func (e *Engine) Authenticate(ctx context.Context, secret string) (policy.Caller, error) {
	tokens, err := e.Store.Tokens(ctx, hashOf(secret))
	if len(tokens) == 0 || !tokens[0].Expires.IsZero() && time.Now().After(tokens[0].Expires) {
		return policy.Caller{}, cmp.Or(err, store.ErrNotFound)
	}
	return tokens[0].Caller, nil
}

// administer makes a change to who may do or spend what, and audits it in the same transaction.
func (e *Engine) administer(ctx context.Context, by policy.Actor, action, subject string, change func(store.Tx) error) error {
	if err := e.Outside(ctx); err != nil {
		return err
	}
	return e.Store.Update(ctx, func(tx store.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return tx.Audit(ctx, newAct("command line ("+string(by)+")", action, subject, "done"))
	})
}

func newAct(caller, action, subject, outcome string) store.Act {
	return store.Act{ID: strings.ToLower(rand.Text()), At: time.Now().UnixMicro(), Caller: caller, Action: action, Subject: auditable(subject), Outcome: outcome}
}

func auditable(text string) string { return policy.Headline(scrub.Text(text), 300) }

// Audit puts the start of a caller's action on the trail, and returns the way to put its end there.
// An action that cannot be recorded must not be taken.
func (e *Engine) Audit(ctx context.Context, action, subject string) (end func(subject string, err error) error, err error) {
	act := newAct(e.Caller.Name, action, subject, "begun")
	write := func() error {
		return e.Store.Step(context.WithoutCancel(ctx), func(tx store.Tx) error { return tx.Audit(context.WithoutCancel(ctx), act) })
	}
	return func(subject string, err error) error {
		if act.Subject, act.Outcome = auditable(subject), "done"; err != nil {
			act.Outcome = "refused: " + auditable(err.Error())
		}
		return write()
	}, write()
}
