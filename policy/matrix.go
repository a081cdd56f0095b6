package policy

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// The states of an area.
const (
	AreaPending       = "pending"
	AreaSatisfied     = "satisfied"
	AreaNotApplicable = "not_applicable"
)

// Area is one row of a migration's impact matrix.
type Area struct {
	Name      string `json:"area" jsonschema:"enum=model,enum=serialization,enum=persistence,enum=data_migration,enum=callers,enum=compatibility,enum=tests,enum=ui"`
	State     string `json:"state" jsonschema:"enum=satisfied,enum=not_applicable,enum=pending"`
	Rationale string `json:"rationale"`
	// Reached counts the area's files that the change reaches, and Files names the first.
	Reached int      `json:"reached,omitempty" jsonschema:"-"`
	Files   []string `json:"files,omitempty" jsonschema:"-"`
}

// SeedMatrix sorts the changed files, and what the import graph says that they reach, into the eight areas.
func SeedMatrix(changed, dependents, tests []string) []Area {
	reached := slices.DeleteFunc(slices.Concat(changed, dependents), func(file string) bool { return slices.Contains(tests, file) })
	named := func(words ...string) []string {
		return slices.DeleteFunc(slices.Clone(reached), func(file string) bool {
			parts := strings.FieldsFunc(strings.ToLower(file), func(r rune) bool { return r < 'a' || r > 'z' })
			return !slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(words, part) }) && !slices.Contains(words, path.Ext(file))
		})
	}
	area := func(name string, files []string) Area {
		return Area{Name: name, State: AreaPending, Reached: len(files), Files: files[:min(len(files), 20)]}
	}
	return []Area{
		area("model", named("model", "models", "entity", "entities")),
		area("serialization", named("serializer", "serializers", "codec", "dto", ".proto", ".avsc")),
		area("persistence", named("store", "storage", "db", "dao", "repository", ".sql")),
		area("data_migration", named("migration", "migrations")),
		area("callers", slices.DeleteFunc(slices.Clone(dependents), func(file string) bool { return slices.Contains(tests, file) })),
		area("compatibility", named("openapi", "compat", ".proto", ".graphql")),
		area("tests", tests),
		area("ui", named(".tsx", ".jsx", ".vue", ".svelte", ".html", ".css")),
	}
}

func vetMatrix(seeds, given []Area) error {
	var errs []error
	for _, seed := range seeds {
		i := slices.IndexFunc(given, func(a Area) bool { return a.Name == seed.Name })
		switch {
		case i < 0 || !slices.Contains([]string{AreaPending, AreaSatisfied, AreaNotApplicable}, given[i].State):
			errs = append(errs, fmt.Errorf("the area %s needs a state: satisfied, not_applicable or pending", seed.Name))
		case blank(given[i].Rationale):
			errs = append(errs, fmt.Errorf("the area %s needs a rationale", seed.Name))
		case given[i].State == AreaNotApplicable && seed.Reached > 0:
			errs = append(errs, fmt.Errorf("the area %s does apply: the change reaches %s", seed.Name, List(seed.Files, 5)))
		}
	}
	return errors.Join(errs...)
}

// fillMatrix closes the impact node only if no area is pending.
func (s *step) fillMatrix(n *Node, given []Area) {
	var pending, names []string
	s.Matrix = slices.Clone(s.Matrix)
	for i, seed := range s.Matrix {
		area := given[slices.IndexFunc(given, func(a Area) bool { return a.Name == seed.Name })]
		s.Matrix[i].State, s.Matrix[i].Rationale = area.State, Clip(area.Rationale, 1000)
		if area.State == AreaPending {
			pending, names = append(pending, area.Name+": "+s.Matrix[i].Rationale), append(names, area.Name)
		}
	}
	if len(pending) > 0 {
		s.repair(s.owner(), finding{"The impact matrix has areas pending:\n" + strings.Join(pending, "\n"), names, GaveUp})
		return
	}
	s.close(n)
}
