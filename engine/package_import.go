package engine

import (
	"cmp"
	"context"
	"fmt"

	"keel/engine/catalog"
	"keel/engine/extend/pack"
	"keel/policy"
)

// ReviewPackage reads a package, and changes nothing.
func (e *Engine) ReviewPackage(ctx context.Context, path string) (r catalog.Reviewed, err error) {
	if err := cmp.Or(absolute(path), e.offLimits(path)); err != nil {
		return r, err
	} else if r.Package, err = pack.Open(path); err != nil {
		return r, fmt.Errorf("%s is refused: %w", path, err)
	}
	return catalog.Review(ctx, e.Store.Reader, r.Package)
}

// InstallPackage installs what was reviewed, all or nothing.
func (e *Engine) InstallPackage(ctx context.Context, by policy.Actor, r catalog.Reviewed, consent catalog.Consent) error {
	return r.Install(ctx, e.Store, e.Vault, by, consent)
}
