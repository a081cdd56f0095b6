package turn

import (
	"os"
	"path/filepath"
	"runtime"

	"keel/turn/process"
)

// buildCaches lists the folders outside the worktree that builds and tests write to.
func buildCaches(env []string) []string {
	// folder is a variable's value, or else a folder in the user's home.
	folder := func(variable, inHome string, below ...string) string {
		dirs := filepath.SplitList(process.Getenv(env, variable))
		if len(dirs) == 0 && inHome != "" {
			dirs = []string{filepath.Join(process.Getenv(env, "HOME"), inHome)}
		}
		if len(dirs) == 0 {
			return ""
		}
		return filepath.Join(dirs[0], filepath.Join(below...))
	}
	userCache := folder("XDG_CACHE_HOME", ".cache")
	if runtime.GOOS == "darwin" {
		userCache = folder("", "Library/Caches")
	}
	// Go cannot build without its cache, and could not create it from inside the sandbox.
	for _, dir := range []string{userCache, folder("GOCACHE", "")} {
		if filepath.IsAbs(dir) {
			_ = os.MkdirAll(dir, 0o700)
		}
	}

	var caches []string
	for _, dir := range []string{
		userCache,
		folder("GOCACHE", ""), folder("GOMODCACHE", ""), folder("GOTMPDIR", ""), folder("GOPATH", "go", "pkg"),
		folder("npm_config_cache", ".npm"), folder("NPM_CONFIG_CACHE", ""), folder("YARN_CACHE_FOLDER", ".yarn/berry"),
		folder("XDG_DATA_HOME", ".local/share", "pnpm", "store"), folder("PNPM_HOME", "Library/pnpm", "store"),
		folder("PIP_CACHE_DIR", ""), folder("UV_CACHE_DIR", ".cache/uv"),
		folder("", ".m2/repository"), folder("GRADLE_USER_HOME", ".gradle"),
		folder("CARGO_HOME", ".cargo", "registry"), folder("CARGO_HOME", ".cargo", "git"),
	} {
		if _, err := os.Stat(dir); err == nil && filepath.IsAbs(dir) {
			caches = append(caches, dir)
		}
	}
	return caches
}
