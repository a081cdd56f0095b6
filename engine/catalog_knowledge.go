package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"keel/config/safefs"
	"keel/engine/catalog"
	"keel/engine/extend/bundle"
	"keel/engine/extend/knowledge"
	"keel/engine/workspace"
	"keel/policy"
	"keel/store"
)

const (
	// mirrorAge is how old the copy of a git base may be when a turn starts.
	mirrorAge = time.Hour
	// A first fetch may take mirrorTime. Where there is a copy to go on with, a turn waits only refreshTime.
	mirrorTime, refreshTime = 5 * time.Minute, 15 * time.Second
)

// PutGuidance creates or patches guidance. A knowledge base must be readable, and one in git is fetched anew.
func (e *Engine) PutGuidance(ctx context.Context, name string, patch func(*policy.Guidance)) (policy.Guidance, bool, error) {
	g, _ := catalog.Get[policy.Guidance](ctx, e.Store.Reader, name) // Put reports any failure.
	patch(&g)
	err := g.Validate()
	if err == nil && g.InGit() {
		err = e.mirror(ctx, g, e.env(), 0)
	} else if err == nil && filepath.IsAbs(g.Source) {
		var base knowledge.Base
		if base, err = e.filesOf(ctx, g, policy.Project{}, e.confinementSettings()); err == nil {
			_, err = base.Documents()
		}
	}
	if err != nil {
		return g, false, err
	}
	return catalog.Put(ctx, e.Store, e.actor(), name, patch)
}

// filesOf opens the folder of a knowledge base, or of a skill's files.
func (e *Engine) filesOf(ctx context.Context, g policy.Guidance, project policy.Project, confinement policy.Confinement) (base knowledge.Base, err error) {
	switch {
	case g.Source == "":
		dir, err := e.unpack(ctx, g.Bundle)
		if err != nil {
			return base, err
		}
		return knowledge.Open(dir)
	case g.InGit():
		if _, err := os.Stat(e.mirrorDir(g) + ".fetched"); err != nil {
			return base, fmt.Errorf("%s has not been fetched", g.Source)
		}
		return knowledge.Open(e.mirrorDir(g))
	case filepath.IsAbs(g.Source):
		base, err = knowledge.Open(g.Source)
	case project.Path == "":
		return base, fmt.Errorf("%s is a folder of the project, and the session has no project", g.Source)
	default:
		root, _ := knowledge.Open(project.Path) // If it is missing, so is the base.
		if base, err = knowledge.Open(filepath.Join(project.Path, g.Source)); err == nil && !safefs.Within(root.Dir, base.Dir) {
			return base, fmt.Errorf("%s is a link that leads out of the project", g.Source)
		}
	}
	// keel reads for the turn, outside its sandbox.
	for _, hidden := range append([]string{e.Config.Home}, confinement.Hidden...) {
		if hidden, _ = filepath.EvalSymlinks(hidden); err == nil && overlap(hidden, base.Dir) {
			return base, fmt.Errorf("%s overlaps %s, which no turn may read: name the folder that holds the documents", g.Source, hidden)
		}
	}
	return base, err
}

// unpack returns the folder of a stored bundle, which it makes on first use.
func (e *Engine) unpack(ctx context.Context, digest string) (string, error) {
	dir := e.path("guidance", digest[:min(len(digest), 24)])
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	files, err := storedBundle(ctx, e.Store.Reader, digest)
	if err != nil {
		return "", err
	}
	return dir, files.Place(dir)
}

func storedBundle(ctx context.Context, r store.Reader, digest string) (bundle.Files, error) {
	archive, err := r.Bundle(ctx, digest)
	if err != nil {
		return nil, fmt.Errorf("read the stored files %.12s: %w", digest, err)
	}
	return bundle.Unzip(archive)
}

func (e *Engine) mirrorDir(g policy.Guidance) string {
	return e.path("knowledge", fmt.Sprintf("%.12x", sha256.Sum256([]byte(g.Source+" "+g.Branch))))
}

// mirror fetches a git base, unless that was tried less than maxAge ago and there is a copy.
func (e *Engine) mirror(ctx context.Context, g policy.Guidance, env []string, maxAge time.Duration) error {
	dir, limit := e.mirrorDir(g), mirrorTime
	fresh := func() bool {
		info, err := os.Stat(dir + ".fetched")
		if err == nil && maxAge > 0 {
			limit = refreshTime
		}
		return err == nil && time.Since(info.ModTime()) < maxAge
	}
	if fresh() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	lock, err := safefs.Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if fresh() {
		return nil
	}
	if err := workspace.Mirror(ctx, g.Source, g.Branch, dir, env); err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) { // A remote that is down must not delay every turn.
			_ = os.Chtimes(dir+".fetched", time.Time{}, time.Now())
		}
		return errors.Join(err, fmt.Errorf("check that `git ls-remote %s %s` works without asking anything", g.Source, g.Branch))
	}
	return os.WriteFile(dir+".fetched", []byte(g.Source+"\n"), 0o600)
}
