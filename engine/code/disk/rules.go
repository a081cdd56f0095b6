package disk

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"

	"keel/engine/code/source"
	"keel/engine/code/wire"
	"keel/engine/workspace"
	"keel/turn/process"
)

// rules is what decides, beside the .gitignore files, which files count.
type rules struct {
	index stamp
	// tracked is a hash of the tracked paths, which change far less often than the index does.
	tracked uint64
	// files are git's settings and its lists of exclusions.
	files  []string
	stamps []stamp
}

func (s *survey) indexStamp() stamp {
	now, _ := s.stampOf(filepath.Join(s.repo.GitDir, "index"), 0)
	return now
}

func readRules(ctx context.Context, s *survey) (rules, error) {
	home := process.Getenv(s.repo.Env, "HOME")
	settings := filepath.Join(cmp.Or(process.Getenv(s.repo.Env, "XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	excludes, err := s.repo.Git(ctx, "config", "--type=path", "--default", filepath.Join(settings, "ignore"), "core.excludesFile")
	if err != nil {
		return rules{}, err
	}
	r := rules{index: s.indexStamp(), files: []string{
		filepath.Join(s.repo.CommonDir, "info", "exclude"), strings.TrimSuffix(string(excludes), "\n"),
		filepath.Join(s.repo.CommonDir, "config"), filepath.Join(home, ".gitconfig"), filepath.Join(settings, "config"),
	}}
	for _, file := range r.files {
		now, _ := s.stampOf(file, 0)
		r.stamps = append(r.stamps, now)
	}
	s.index, s.tracked = nil, nil
	if err := s.readTracked(ctx); err != nil {
		return rules{}, err
	}
	r.tracked = xxhash.Sum64(s.index)
	return r, nil
}

// hold says whether every earlier answer on what git ignores still stands.
func (r *rules) hold(ctx context.Context, s *survey) (bool, error) {
	for i, file := range r.files {
		if now, _ := s.stampOf(file, 0); !r.stamps[i].vouchesFor(now) {
			return false, nil
		}
	}
	now := s.indexStamp()
	if r.index.vouchesFor(now) {
		return true, nil
	}
	if err := s.readIndex(ctx); err != nil {
		return false, err
	}
	r.index = now
	return xxhash.Sum64(s.index) == r.tracked, nil
}

func (r *rules) encode(w *wire.Writer) {
	w.Hash(uint64(r.index))
	w.Hash(r.tracked)
	w.Texts(r.files)
	for _, s := range r.stamps {
		w.Hash(uint64(s))
	}
}

func decodeRules(in *wire.Reader) rules {
	r := rules{index: stamp(in.Hash()), tracked: in.Hash(), files: in.Texts()}
	for range r.files {
		r.stamps = append(r.stamps, stamp(in.Hash()))
	}
	return r
}

// Staged identifies git's index as the last refresh found it. Equal values prove that it has not changed, unless they are 0.
func (c *Checkout) Staged() uint64 {
	if c.rules.index&racy != 0 {
		return 0
	}
	return uint64(c.rules.index)
}

func (s *survey) readIndex(ctx context.Context) (err error) {
	if s.index == nil {
		s.index, err = s.repo.Git(ctx, "ls-files", "-z")
	}
	return err
}

// readTracked lists the tracked files, and their folders with a slash at the end.
func (s *survey) readTracked(ctx context.Context) error {
	if err := s.readIndex(ctx); err != nil || s.tracked != nil {
		return err
	}
	s.tracked = make(map[string]bool, bytes.Count(s.index, []byte{0})*3/2)
	for path := range strings.SplitSeq(string(s.index), "\x00") {
		s.tracked[path] = true
		for dir := range source.Ancestors(path) {
			if dir == "." || s.tracked[path[:len(dir)+1]] {
				break
			}
			s.tracked[path[:len(dir)+1]] = true
		}
	}
	return nil
}

func (s *survey) isTracked(path string, e *entry) bool {
	return s.tracked[path] || e.kind == subfolder && s.tracked[path+"/"]
}

// classify settles which of the folders' new entries git ignores, and which folders are submodules.
func (s *survey) classify(ctx context.Context, folders []*folder) error {
	asked := map[string]*entry{}
	var request strings.Builder
	for _, f := range folders {
		if f.submodule {
			if err := s.readTracked(ctx); err != nil {
				return err
			}
			// Git goes on tracking a folder in which someone has started another repository.
			if f.submodule = !s.tracked[f.path+"/"]; f.submodule {
				f.entries = nil
			}
		}
		for i := range f.entries {
			if e := &f.entries[i]; e.undecided {
				e.undecided = false
				if path := f.child(e.name); !s.isTracked(path, e) {
					asked[path] = e
					request.WriteString("./" + path + "\x00")
				}
			}
		}
	}
	if len(asked) == 0 {
		return nil
	}
	ignored, err := s.repo.GitInput(ctx, request.String(), "check-ignore", "--no-index", "--stdin", "-z")
	if failure, ok := errors.AsType[*workspace.GitError](err); ok && failure.ExitCode == 1 {
		return nil // It ignores none of them.
	}
	if err == nil {
		err = s.readTracked(ctx)
	}
	if err != nil {
		return err
	}
	for path := range strings.SplitSeq(string(ignored), "\x00") {
		path = strings.TrimPrefix(path, "./")
		switch e := asked[path]; {
		case e == nil || s.isTracked(path, e):
		case e.kind == subfolder:
			e.kind = ignoredFolder
		default:
			e.kind = ignoredFile
		}
	}
	return nil
}
