package process

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"keel/config/safefs"
)

// Caches lists what builds and tests write to outside their tree. It makes the folders of the tools
// that are installed, which could not do so themselves. No folder on PATH lies in them, and none of spared.
func Caches(env []string, spared ...string) []string {
	// place is a variable's value, or else a folder in the user's home.
	place := func(variable, inHome string) string {
		first, _, _ := strings.Cut(Getenv(env, variable), ":")
		if first == "" && inHome != "" {
			return filepath.Join(Getenv(env, "HOME"), inHome)
		}
		return first
	}
	shared, pnpm := place("XDG_CACHE_HOME", ".cache"), filepath.Join(place("XDG_DATA_HOME", ".local/share"), "pnpm")
	if runtime.GOOS == "darwin" {
		shared, pnpm = place("", "Library/Caches"), place("", "Library/pnpm")
	}
	spared = slices.Concat(spared, filepath.SplitList(Getenv(env, "PATH")), []string{Getenv(env, "HOME"), Getenv(env, "VIRTUAL_ENV")})
	// These hold programs that the user runs.
	for _, name := range []string{"copilot", "opencode", "ms-playwright", "pre-commit"} {
		if _, err := os.Stat(filepath.Join(shared, name)); err == nil {
			spared = append(spared, filepath.Join(shared, name))
		}
	}

	var caches []string
	add := func(tool, root string, below ...string) {
		if !filepath.IsAbs(root) {
			return
		}
		installed := sync.OnceValue(func() bool { _, err := LookPath(tool, env); return err == nil })
		for _, name := range below {
			path := filepath.Join(root, name)
			if _, err := os.Stat(path); err == nil || tool != "" && installed() && os.MkdirAll(path, 0o700) == nil {
				caches = append(caches, around(path, spared)...)
			}
		}
	}
	add("sh", shared, ".")
	add("go", place("GOPATH", "go"), "pkg")
	add("go", cmp.Or(place("GOCACHE", ""), filepath.Join(shared, "go-build")), ".")
	add("npm", cmp.Or(place("NPM_CONFIG_CACHE", ""), place("npm_config_cache", ".npm")), ".")
	add("pnpm", cmp.Or(place("PNPM_HOME", ""), pnpm), "store")
	add("yarn", place("", ".yarn"), "berry")
	add("bun", place("BUN_INSTALL", ".bun"), "install/cache")
	add("uv", place("UV_CACHE_DIR", ".cache/uv"), ".")
	add("java", place("", ".m2"), "repository", "wrapper")
	// Beside these lie init scripts and settings.
	add("java", place("GRADLE_USER_HOME", ".gradle"), "caches", "daemon", "wrapper", "native", "jdks", "workers", "notifications", "kotlin-profile", ".tmp")
	add("cargo", place("CARGO_HOME", ".cargo"), "registry", "git")
	add("", place("CARGO_HOME", ".cargo"), ".package-cache", ".package-cache-mutate", ".global-cache")
	add("dotnet", place("", ".nuget"), "packages")
	for _, variable := range []string{"GOMODCACHE", "GOTMPDIR", "YARN_CACHE_FOLDER", "npm_config_store_dir", "COREPACK_HOME", "PIP_CACHE_DIR", "POETRY_CACHE_DIR"} {
		add("sh", place(variable, ""), ".")
	}
	return caches
}

// around returns a folder, or if it holds a spared path, those of its entries that hold none.
func around(dir string, spared []string) (paths []string) {
	holds := func(dir string) bool {
		return slices.ContainsFunc(spared, func(path string) bool { return safefs.Within(dir, path) })
	}
	if !holds(dir) {
		return []string{dir}
	}
	if slices.Contains(spared, dir) {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() && !holds(path) {
			paths = append(paths, path)
		}
	}
	return paths
}
