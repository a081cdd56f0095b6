package process

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"keel/config/safefs"
)

// Outline identifies the files that the limits would be fixed to if a child started now. A running child is
// held to those that there were at its start: the named paths, and the entries of each folder above a hidden one.
// Of those folders it lists the ones in home, less shells' histories and the entries with that prefix.
func (c *Confinement) Outline(home, except string) (files []string) {
	if c == nil {
		return nil
	}
	named := c.resolved()
	paths := slices.Concat(named.Write, named.Read, named.Locks, named.Hide)
	home, _ = filepath.EvalSymlinks(home)
	listed := map[string]bool{}
	for _, hidden := range named.Hide {
		for dir := filepath.Dir(hidden); safefs.Within(home, dir) && !listed[dir]; dir = filepath.Dir(dir) {
			listed[dir] = true
			if slices.ContainsFunc(named.Hide, func(hidden string) bool { return safefs.Within(hidden, dir) }) {
				continue
			}
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				if name := entry.Name(); !strings.HasPrefix(name, except) && !strings.HasSuffix(name, "_history") {
					paths = append(paths, filepath.Join(dir, name))
				}
			}
		}
	}
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil {
			files = append(files, fmt.Sprint(path, " ", info.Sys().(*syscall.Stat_t).Ino))
		}
	}
	return files
}
