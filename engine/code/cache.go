package code

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"keel/engine/code/disk"
	"keel/engine/code/graph"
	"keel/engine/code/wire"
)

// The cache has a folder for each repository and a file for each of its checkouts. A file is a
// seal, the graph, and what stat last said. It is only ever replaced whole, so it needs no lock.
// Failing to read or write it costs time and nothing else.

// keptCheckouts bounds a repository's folder, as worktrees come and go.
const keptCheckouts = 6

func (ix *Index) cachePath() string {
	name := func(path string) string { return strconv.FormatUint(xxhash.Sum64String(path), 36) }
	return filepath.Join(ix.options.CacheDir, name(ix.repo.CommonDir), name(ix.repo.Root))
}

// seal ties a cache to its bytes, and to the build of keel whose scanners wrote it.
func seal(body []byte) uint64 {
	var build string
	if program, err := os.Executable(); err == nil {
		if info, err := os.Stat(program); err == nil {
			build = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
	}
	return xxhash.Sum64(body) ^ xxhash.Sum64String(build)
}

// load starts from this checkout's cache, or else from the graph of the latest other one,
// in which only the files whose content differs need scanning.
func (ix *Index) load() {
	ix.checkout, ix.graph = disk.New(ix.repo), graph.New(languages())
	if ix.options.CacheDir == "" {
		return
	}
	own := ix.cachePath()
	if r, sealed := readCache(own); sealed != 0 {
		ix.noteCached(sealed)
		ix.graph = graph.Decode(r, languages())
		ix.checkout = disk.Decode(r, ix.repo)
		return
	}
	for _, other := range newestFirst(filepath.Dir(own)) {
		if r, sealed := readCache(other); sealed != 0 {
			ix.graph, ix.borrowed = graph.Decode(r, languages()), true
			return
		}
	}
}

func (ix *Index) noteCached(sealed uint64) {
	ix.cached, ix.sinceCached = sealed, &touched{paths: map[string]bool{}, doubted: true}
}

// readCache gives the seal 0 for a file that is missing or not to be trusted.
func readCache(path string) (r *wire.Reader, sealed uint64) {
	data, err := os.ReadFile(path)
	if err != nil || len(data) < sealSize {
		return nil, 0
	}
	// Nothing writes to data again, and a copy would double the cost of loading.
	r = &wire.Reader{Rest: unsafe.String(&data[0], len(data))}
	if sealed = r.Hash(); sealed != seal(data[sealSize:]) {
		return nil, 0
	}
	return r, sealed
}

// writeCache takes data that starts with room for the seal, and returns the seal, or 0 if it failed.
func writeCache(path string, data []byte) uint64 {
	header, sealed := wire.Writer{Bytes: data[:0]}, seal(data[sealSize:])
	if header.Hash(sealed); replaceFile(path, data) != nil {
		return 0
	}
	return sealed
}

const sealSize = 8

func newestFirst(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	written := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) != statusSuffix {
			path := filepath.Join(dir, entry.Name())
			paths, written[path] = append(paths, path), info.ModTime()
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return written[b].Compare(written[a]) })
	return paths
}

// saveIfWorthwhile leaves a large cache as it is while catching up costs less than writing it.
func (ix *Index) saveIfWorthwhile() {
	if ix.options.CacheDir == "" || !ix.checkout.Settled() || ix.unsaved <= len(ix.graph.Files())/200 {
		return
	}
	ix.unsaved = 0
	const bytesPerFile = 384
	w := wire.Writer{Bytes: make([]byte, sealSize, sealSize+bytesPerFile*len(ix.graph.Files()))}
	ix.graph.Encode(&w)
	ix.checkout.Encode(&w)
	path := ix.cachePath()
	ix.noteCached(writeCache(path, w.Bytes))
	others := newestFirst(filepath.Dir(path))
	for _, old := range others[min(keptCheckouts, len(others)):] {
		_ = os.Remove(old)
		_ = os.Remove(old + statusSuffix)
	}
}

// statusSuffix names the file beside a cache that keeps git's status, which costs more than loading the cache does.
const statusSuffix = ".status"

// saveStatus records a status that is no older than the cache.
func (ix *Index) saveStatus(cached uint64, s *status) {
	w := wire.Writer{Bytes: make([]byte, sealSize)}
	w.Hash(cached)
	w.Hash(s.staged)
	w.Text(s.head)
	w.Texts(s.uncommitted)
	writeCache(ix.cachePath()+statusSuffix, w.Bytes)
}

// loadStatus gives an earlier process's status and the seal of the cache that it goes with, or nil.
func (ix *Index) loadStatus() (s *status, cached uint64) {
	if ix.options.CacheDir == "" {
		return nil, 0
	}
	r, sealed := readCache(ix.cachePath() + statusSuffix)
	if sealed == 0 {
		return nil, 0
	}
	cached, s = r.Hash(), &status{}
	s.staged, s.head, s.uncommitted = r.Hash(), r.Text(), r.Texts()
	return s, cached
}

// replaceFile does not sync: the seal exposes a file that a crash cut short.
func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), "*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(data)
	if err := cmp.Or(err, temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
