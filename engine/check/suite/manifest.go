package suite

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"path"
	"strings"
)

// Tree is the content of a commit.
type Tree interface {
	fs.FS
	// Names returns the path of every file, sorted.
	Names() []string
}

// Manifest is what keel reads of a package.json.
type Manifest struct {
	Scripts        map[string]string `json:"scripts"`
	PackageManager string            `json:"packageManager"`
}

// ReadJSON decodes a file of a tree into v.
func ReadJSON(tree fs.FS, name string, v any) error {
	data, err := fs.ReadFile(tree, name)
	if err != nil {
		return err
	}
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), v)
}

// ReadManifest reads the package.json in dir. One that is missing or damaged has no scripts.
func ReadManifest(tree fs.FS, dir string) Manifest {
	var m Manifest
	_ = ReadJSON(tree, path.Join(dir, "package.json"), &m)
	return m
}

// HasTests says whether there is a test script other than the one that npm init writes.
func (m Manifest) HasTests() bool {
	script := strings.TrimSpace(m.Scripts["test"])
	return script != "" && !strings.Contains(script, "no test specified")
}

// LockFiles mark the top of a Node project.
var LockFiles = []string{"pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json"}

// PackageManager names the program that manages the package in dir, and the folder of its lock file.
func PackageManager(tree fs.FS, dir string) (program, root string) {
	for at := dir; ; at = path.Dir(at) {
		for _, lock := range LockFiles {
			if program := lock[:4]; Has(tree, at, lock) {
				if program != "pnpm" && program != "yarn" {
					program = "npm"
				}
				return program, at
			}
		}
		if name, _, _ := strings.Cut(ReadManifest(tree, at).PackageManager, "@"); name == "pnpm" || name == "yarn" {
			return name, at
		}
		if at == "." {
			return "npm", dir
		}
	}
}

// Has says whether dir holds one of the names.
func Has(tree fs.FS, dir string, names ...string) bool {
	for _, name := range names {
		if _, err := fs.Stat(tree, path.Join(dir, name)); err == nil {
			return true
		}
	}
	return false
}

// Under says whether a path is dir or lies below it.
func Under(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}
