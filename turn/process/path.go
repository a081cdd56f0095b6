package process

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Getenv returns the value of key in env. Of two values, the later holds.
func Getenv(env []string, key string) string {
	for _, entry := range slices.Backward(env) {
		if name, value, _ := strings.Cut(entry, "="); name == key {
			return value
		}
	}
	return ""
}

// LookPath finds a program on the PATH of env. A name with a slash is returned as it is.
// Relative folders on PATH are skipped, or a repository could supply its own git.
func LookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(Getenv(env, "PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}
