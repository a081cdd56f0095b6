package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/engine/extend"
	"keel/engine/extend/pack"
	"keel/policy"
	"keel/policy/review"
	"keel/store"
)

// Reviewed is a package, and what installing it would do now.
type Reviewed struct {
	pack.Package
	Findings []review.Finding
	Changes  []Change
	// Seal is the package's hash, and that of what it clashes with.
	Seal string
}

// Review says what a package would do to the catalog. It drops the invisible characters of its texts.
func Review(ctx context.Context, reader store.Reader, p pack.Package) (Reviewed, error) {
	r := Reviewed{Package: p}
	r.Findings = pack.Review(r.Catalog)
	for i, item := range r.Items {
		switch item := item.(type) {
		case policy.Agent:
			item.Prompt, item.Role = policy.Visible(item.Prompt), policy.Visible(item.Role)
			r.Items[i] = item
		case policy.Guidance:
			item.Text, item.Description = policy.Visible(item.Text), policy.Visible(item.Description)
			r.Items[i] = item
		case policy.Extension:
			item.Description = policy.Visible(item.Description)
			r.Items[i] = item
		}
	}
	now, err := Stored(ctx, reader)
	r.Changes = now.Changes(r.Items, false)
	r.Seal = seal(r.Hash, r.Changes)
	return r, err
}

func (r Reviewed) count(test func(review.Finding) bool) (n int) {
	for _, f := range r.Findings {
		if test(f) {
			n++
		}
	}
	return n
}

// RunsCode reports whether only a person may install the package.
func (r Reviewed) RunsCode() bool {
	return r.count(func(f review.Finding) bool { return f.Kind == review.Runs }) > 0
}

// High counts the findings that have to be acknowledged.
func (r Reviewed) High() int {
	return r.count(func(f review.Finding) bool { return f.Severity == review.High })
}

// Clashes lists the items that the catalog has otherwise under the same name.
func (r Reviewed) Clashes() []Change {
	return slices.DeleteFunc(slices.Clone(r.Changes), func(c Change) bool { return !c.Overwrites() })
}

// Consent is the answer to a review.
type Consent struct {
	Hash string
	// Clashes is [Replace] or [Keep].
	Clashes     string
	Acknowledge bool
}

// Keep leaves the catalog's item where a package's clashes with it.
const Keep = "keep"

// ErrRunsCode refuses a package to anyone but a person.
var ErrRunsCode = errors.New("the package runs code, so only a person can install it")

var errOutdated = errors.New("the package, or an item that it would replace, is not what that hash was reviewed for: review it again, with no hash")

// Admit says what keeps the package from being installed on those terms. [ErrRunsCode] comes last.
func (r Reviewed) Admit(by policy.Actor, c Consent) error {
	switch clashes := r.Clashes(); {
	case !strings.EqualFold(strings.TrimSpace(c.Hash), r.Seal):
		return errOutdated
	case len(clashes) > 0 && c.Clashes != Replace && c.Clashes != Keep:
		return fmt.Errorf("the catalog has another %s (clashes: %d): set clashes to replace, or to keep what is there", clashes[0].URI, len(clashes))
	case r.High() > 0 && !c.Acknowledge:
		return fmt.Errorf("the review has findings of high severity (%d): show them to the user, and set acknowledge if they accept them", r.High())
	case r.RunsCode() && by != policy.Person:
		return ErrRunsCode
	}
	return nil
}

// Install installs what was reviewed, all or nothing.
func (r Reviewed) Install(ctx context.Context, s *store.Store, vault *extend.Vault, by policy.Actor, consent Consent) error {
	if err := r.Admit(by, consent); err != nil {
		return err
	}
	return Install(ctx, s, vault, by, r.Bundles, func(now Items) ([]Change, error) {
		changes := now.Changes(r.Items, false)
		if seal(r.Hash, changes) != r.Seal {
			return nil, errOutdated
		}
		return slices.DeleteFunc(changes, func(c Change) bool { return c.Overwrites() && consent.Clashes == Keep }), nil
	})
}
