package code

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine/code/graph"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn/process"
)

// Workspace is several repositories and the imports between them. It calls a file "repository::path".
type Workspace struct {
	File    string   `json:"file"`
	Members []Member `json:"members"`
	// Crossings lists the imports that leave their repository, sorted.
	Crossings []Crossing `json:"crossings"`

	dir    string
	graphs map[string]*Graph
}

// Crossing is an import that another repository of the workspace satisfies.
type Crossing struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Packages lists the outside packages of From that the other repository provides.
	Packages []string `json:"packages"`
}

// WorkspaceImpact is the answer of workspace_impact.
type WorkspaceImpact struct {
	File        string   `json:"file"`
	BlastRadius FileList `json:"blast_radius"`
	// ByRepo counts the blast radius in each repository.
	ByRepo map[string]int `json:"by_repo"`
	// Tests lists the test files in the blast radius.
	Tests     []string `json:"tests"`
	Imports   []string `json:"imports"`
	Importers []string `json:"importers"`
	// Crossings lists the imports by which the impact leaves a repository.
	Crossings []Crossing `json:"crossings"`
}

const memberSeparator = "::"

// Workspace reads the keel.workspace.json that KEEL_WORKSPACE in env names, or else the nearest at or above dir.
func (s *Indexes) Workspace(ctx context.Context, dir string, env []string) (*Workspace, error) {
	file, members, err := readMembers(dir, process.Getenv(env, "KEEL_WORKSPACE"))
	if err != nil {
		return nil, err
	}
	w := &Workspace{File: file, Members: members, Crossings: []Crossing{}, dir: dir, graphs: map[string]*Graph{}}
	for i, m := range members {
		repo, err := workspace.Open(ctx, m.Path, env)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if dir, _ := filepath.EvalSymlinks(m.Path); dir != repo.Root {
			return nil, fmt.Errorf("%s: %s is a folder within the repository %s: list that instead, since its graph spans all its packages", file, m.Path, repo.Root)
		}
		members[i].Path = repo.Root
		if w.graphs[m.Name], err = s.For(repo).Graph(ctx); err != nil {
			return nil, err
		}
	}
	if last := s.linked.Load(); last != nil && maps.EqualFunc(last.graphs, w.graphs, func(a, b *Graph) bool { return a.Graph == b.Graph }) {
		w.Crossings = last.Crossings
		return w, nil
	}
	for _, m := range members {
		if err := w.cross(ctx, m.Name); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(w.Crossings, func(a, b Crossing) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	s.linked.Store(w)
	return w, nil
}

// cross links one member's files as guests of each other member, so that every
// language's own resolver says which of their outside packages that member provides.
func (w *Workspace) cross(ctx context.Context, name string) error {
	inspectors := map[string]*graph.Inspector{}
	for member, g := range w.graphs {
		inspectors[member] = g.Inspect(g.read)
	}
	for _, file := range w.graphs[name].Files() {
		if err := ctx.Err(); err != nil {
			return err
		}
		home := inspectors[name].File(file)
		for host, inspector := range inspectors {
			if host == name || len(home.External) == 0 {
				continue
			}
			for _, found := range inspector.Provided(path.Base(file), home) {
				w.Crossings = append(w.Crossings, Crossing{name + memberSeparator + file, host + memberSeparator + found.Path, found.Packages})
			}
		}
	}
	return nil
}

// Impact follows a file's importers across repositories. The file is "repository::path",
// or a path in the repository from which the workspace was found.
func (w *Workspace) Impact(file string) (WorkspaceImpact, error) {
	member, local, err := w.find(file)
	if err != nil {
		return WorkspaceImpact{}, err
	}
	file = member + memberSeparator + local
	impact := WorkspaceImpact{
		File: file, ByRepo: map[string]int{}, Tests: []string{}, Crossings: []Crossing{},
		Imports: qualified(member, w.graphs[member].Imports(local)), Importers: qualified(member, w.graphs[member].Importers(local)),
	}
	reached := map[string]bool{file: true}
	for entered := map[string][]string{member: {local}}; len(entered) > 0; {
		for name, files := range entered {
			for _, dependent := range qualified(name, w.graphs[name].Dependents(files...)) {
				reached[dependent] = true
			}
		}
		clear(entered)
		for _, c := range w.Crossings {
			if reached[c.To] && !reached[c.From] {
				name, from, _ := strings.Cut(c.From, memberSeparator)
				reached[c.From], entered[name] = true, append(entered[name], from)
			}
		}
	}
	for _, c := range w.Crossings {
		if reached[c.To] {
			impact.Crossings = append(impact.Crossings, c)
		}
		switch file {
		case c.From:
			impact.Imports = append(impact.Imports, c.To)
		case c.To:
			impact.Importers = append(impact.Importers, c.From)
		}
	}
	delete(reached, file)
	impact.BlastRadius = newFileList(slices.Sorted(maps.Keys(reached)))
	for _, dependent := range impact.BlastRadius.Files {
		name, local, _ := strings.Cut(dependent, memberSeparator)
		if impact.ByRepo[name]++; w.graphs[name].IsTest(local) {
			impact.Tests = append(impact.Tests, dependent)
		}
	}
	return impact, nil
}

func qualified(member string, paths []string) []string {
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = member + memberSeparator + path
	}
	return names
}

func (w *Workspace) find(typed string) (member, file string, err error) {
	member, file, named := strings.Cut(typed, memberSeparator)
	if !named {
		member, file = "", typed
		place := w.dir
		if filepath.IsAbs(typed) {
			place = filepath.Dir(typed)
		}
		place, _ = filepath.Abs(place)
		place, _ = filepath.EvalSymlinks(place)
		deepest := ""
		for _, m := range w.Members {
			if strings.HasPrefix(place+"/", m.Path+"/") && len(m.Path) > len(deepest) {
				member, deepest = m.Name, m.Path
			}
		}
	}
	g := w.graphs[member]
	if g == nil {
		return "", "", fmt.Errorf("%w: %q is in no repository of %s: write it as repository::path, where the repository is one of %s",
			ErrUnknownFile, typed, w.File, policy.List(slices.Sorted(maps.Keys(w.graphs)), 10))
	}
	file, err = g.Find(file)
	return member, file, err
}
