package code

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/code/graph"
)

const workspaceFile = "keel.workspace.json"

// Member is one repository of a workspace.
type Member struct {
	Name string `json:"name"`
	// Path is absolute once the workspace has been read.
	Path string `json:"path"`
}

// readMembers reads the workspace that setting names, a file or its folder, or else the nearest one at or above dir.
func readMembers(dir, setting string) (file string, members []Member, err error) {
	if file, err = findWorkspace(dir, setting); err != nil {
		return "", nil, err
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", nil, err
	}
	const shape = `write {"repos": ["../a", {"path": "../b", "name": "b"}]}`
	var listed struct {
		Repos []json.RawMessage `json:"repos"`
	}
	if err := json.Unmarshal(graph.Text(content), &listed); err != nil {
		return "", nil, fmt.Errorf("%s: %w: %s", file, err, shape)
	}
	if len(listed.Repos) == 0 {
		return "", nil, fmt.Errorf("%s lists no repository: %s", file, shape)
	}
	for _, entry := range listed.Repos {
		var m Member
		if json.Unmarshal(entry, &m.Path) != nil && json.Unmarshal(entry, &m) != nil || strings.TrimSpace(m.Path) == "" {
			return "", nil, fmt.Errorf("%s: %s gives no path: %s", file, entry, shape)
		}
		if !filepath.IsAbs(m.Path) {
			m.Path = filepath.Join(filepath.Dir(file), m.Path)
		}
		m.Name = cmp.Or(strings.TrimSpace(m.Name), filepath.Base(m.Path))
		if slices.ContainsFunc(members, func(other Member) bool { return other.Name == m.Name }) {
			return "", nil, fmt.Errorf("%s: two repositories are called %q: give each its own \"name\"", file, m.Name)
		}
		members = append(members, m)
	}
	return file, members, nil
}

func findWorkspace(dir, setting string) (string, error) {
	start, err := filepath.Abs(cmp.Or(setting, dir))
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(start); setting != "" && err == nil && !info.IsDir() {
		return start, nil
	}
	for at := start; ; at = filepath.Dir(at) {
		file := filepath.Join(at, workspaceFile)
		if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
			return file, err
		}
		if setting != "" {
			return "", fmt.Errorf("KEEL_WORKSPACE is %s, which holds no %s: name the file or its folder", setting, workspaceFile)
		}
		if at == filepath.Dir(at) {
			return "", fmt.Errorf(`no %s in or above %s: write one with {"repos": ["../a", "../b"]}, or set KEEL_WORKSPACE`, workspaceFile, start)
		}
	}
}
