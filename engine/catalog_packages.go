package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"keel/config/scrub"
	"keel/engine/catalog"
	"keel/engine/extend/bundle"
	"keel/engine/extend/pack"
	"keel/engine/extend/plain"
	"keel/policy"
	"keel/policy/review"
)

// ExportPackage writes an item, with all that it needs, to a zip, and returns that file's path and review.
// It replaces no file but a package.
func (e *Engine) ExportPackage(ctx context.Context, ref policy.Ref, path string) (_ string, r catalog.Reviewed, err error) {
	if !pack.Portable(ref) || policy.Changeable(ref) != nil {
		return "", r, fmt.Errorf("%s cannot be packed: name an agent, a workflow, guidance or an extension. `keel catalog export` writes everything", ref.URI())
	} else if err := cmp.Or(absolute(path), e.offLimits(path)); err != nil {
		return "", r, err
	} else if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, ref.Name+".zip")
	}
	if _, err := os.Lstat(path); err == nil && !pack.Written(path) {
		return "", r, fmt.Errorf("%s exists, and is no package: name another file", path)
	}
	own, err := catalog.Stored(ctx, e.Store.Reader)
	if err != nil {
		return "", r, err
	} else if own.WithBuiltins()[ref] == nil {
		return "", r, catalog.Missing(ctx, e.Store.Reader, ref)
	} else if r.Catalog, err = e.portable(ctx, own.Closure(ref), true); err != nil {
		return "", r, err
	}
	r.Findings = pack.Review(r.Catalog)
	archive, err := pack.Zip(r.Catalog, ref)
	if err := cmp.Or(noCredential(r.Findings), err); err != nil {
		return "", r, err
	}
	r.Seal = pack.Hash(archive)
	return path, r, cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), renameio.WriteFile(path, archive, 0o644))
}

func noCredential(findings []review.Finding) error {
	if i := slices.IndexFunc(findings, func(f review.Finding) bool { return f.Kind == review.Credential }); i >= 0 {
		return fmt.Errorf("nothing was exported: %s: %s Take it out, and keep it with `keel secret set`", findings[i].Where, findings[i].Text)
	}
	return nil
}

// portable gives items their files, and takes out every secret. With gather, a base in a folder of this machine brings its documents.
func (e *Engine) portable(ctx context.Context, items []policy.Item, gather bool) (c plain.Catalog, err error) {
	if err := e.Conceal(ctx); err != nil {
		return c, fmt.Errorf("nothing is exported, since it could not be searched for secrets: %w", err)
	}
	for _, item := range items {
		scrubbed := scrub.Value(&item)
		if g, ok := item.(policy.Guidance); ok {
			var files bundle.Files
			if g.Source == "" && g.Bundle != "" {
				files, err = storedBundle(ctx, e.Store.Reader, g.Bundle)
			} else if gather && filepath.IsAbs(g.Source) {
				files, err = e.gather(ctx, g)
				g.Source = ""
			}
			if err != nil {
				return c, fmt.Errorf("%s: %w", g.Ref().URI(), err)
			}
			for name, file := range files {
				if scrub.Text(name) != name {
					return c, fmt.Errorf("the name of a file of %s holds a secret: rename it", g.Ref().URI())
				} else if text, isText := policy.Decode(file.Data); isText && scrub.Text(text) != text {
					files[name], scrubbed = bundle.File{Data: []byte(scrub.Text(text)), Executable: file.Executable}, true
				} else if len(scrub.Found(file.Data)) > 0 {
					files[name], scrubbed = bundle.File{Data: scrub.Bytes(file.Data), Executable: file.Executable}, true
				}
			}
			g.Bundle = c.Carry(files)
			item = g
		}
		if c.Items = append(c.Items, item); scrubbed {
			c.Notes = append(c.Notes, fmt.Sprintf("The value of a secret was taken out of %s.", item.Ref().URI()))
		}
	}
	return c, nil
}

// gather reads the documents that a turn could.
func (e *Engine) gather(ctx context.Context, g policy.Guidance) (bundle.Files, error) {
	base, err := e.filesOf(ctx, g, policy.Project{}, e.confinementSettings())
	if err != nil {
		return nil, err
	}
	documents, err := base.Documents()
	files, size := bundle.Files{}, 0
	for _, name := range documents {
		data, err := base.Bytes(name)
		if size += len(data); err != nil || size > bundle.MaxBytes {
			return nil, cmp.Or(err, bundle.ErrTooLarge)
		}
		files[name] = bundle.File{Data: data}
	}
	return files, err
}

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
