package tools

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keel/engine"
	"keel/engine/code"
)

// readsCode is the effect of a question to the import graph, whose first build may take long.
const readsCode = Storeless | Slow

func (p InProject) inspect(ctx context.Context, c Call) (engine.Inspection, error) {
	return p.inspectAt(ctx, c, "")
}

// inspectAt lets a file's absolute path say which repository is meant.
func (p InProject) inspectAt(ctx context.Context, c Call, file string) (engine.Inspection, error) {
	place, err := p.place(ctx, c)
	if err != nil {
		return engine.Inspection{}, err
	}
	if info, err := os.Stat(file); err == nil && filepath.IsAbs(file) {
		if !info.IsDir() {
			file = filepath.Dir(file)
		}
		place.Roots = slices.Insert(place.Roots, 0, file)
	}
	return c.Engine.Inspect(ctx, place)
}

// OfChange is the arguments that name a change.
type OfChange struct {
	Diff string `json:"diff,omitempty" jsonschema_description:"A unified diff to apply. Default: the uncommitted change, untracked files included."`
	Base string `json:"base,omitempty" jsonschema_description:"To include commits: the ref that they would merge into, such as main."`
	InProject
}

func (o OfChange) change(ctx context.Context, c Call) (*code.Change, error) {
	checkout, err := o.inspect(ctx, c)
	if err != nil {
		return nil, err
	}
	return checkout.Change(ctx, o.Diff, o.Base)
}

// noteOn keeps an empty answer from reading as "all is well" to a caller who has committed the change.
func noteOn(change *code.Change) string {
	if len(change.Files) == 0 {
		return "There is no change. Commits count only with a base."
	}
	return ""
}

// FileIn is the input of get_dependencies and workspace_impact.
type FileIn struct {
	File string `json:"file" jsonschema_description:"A path from the repository's root, or an absolute one."`
	InProject
	Paged
}

// DependenciesOut is the result of get_dependencies.
type DependenciesOut struct {
	Page
	Folders map[string]int `json:"blast_radius_by_folder,omitempty" jsonschema_description:"Set when the first page lacks some of its files."`
	code.Dependencies
}

// byFolder counts files by folder, as deep as a few lines allow.
func byFolder(files []string) map[string]int {
	const most = 25
	counts := map[string]int{}
	for _, file := range files {
		counts[path.Dir(file)]++
	}
	for depth := 4; len(counts) > most; depth-- {
		if depth == 0 {
			return nil
		}
		merged := map[string]int{}
		for folder, n := range counts {
			parts := strings.Split(folder, "/")
			merged[path.Join(parts[:min(depth, len(parts))]...)] += n
		}
		counts = merged
	}
	return counts
}

func getDependencies() Tool {
	return define("get_dependencies", readsCode,
		"Before you edit a file, see what it imports, what imports it, and its blast radius: every file that depends on it. For JavaScript, TypeScript, Python, Go and Java.",
		func(ctx context.Context, c Call, in FileIn) (out DependenciesOut, err error) {
			checkout, err := in.inspectAt(ctx, c, in.File)
			if err != nil {
				return out, err
			}
			if out.Dependencies, err = checkout.Dependencies(ctx, in.File); err != nil {
				return out, err
			}
			reached := out.BlastRadius.Files
			symbols := func(i *code.Import) *[]string { return &i.Symbols }
			out.Page, err = in.page(
				in.glimpse(list("blast_radius", &out.BlastRadius.Files)), list("imports", &out.Imports, symbols), list("importers", &out.Importers, symbols),
				list("exports", &out.Exports), list("external", &out.External), list("unresolved", &out.Unresolved))
			if in.Cursor == "" && len(out.BlastRadius.Files) < len(reached) {
				out.Folders = byFolder(reached)
			}
			return out, err
		})
}

// ChangeIn is the input of get_impact and select_tests.
type ChangeIn struct {
	OfChange
	Paged
}

// ImpactOut is the result of get_impact.
type ImpactOut struct {
	Page
	code.Impact
	Note string `json:"note,omitempty"`
}

func getImpact() Tool {
	return define("get_impact", readsCode,
		"List the files that a change reaches through imports, each with its chain of imports. It runs nothing.",
		func(ctx context.Context, c Call, in ChangeIn) (out ImpactOut, err error) {
			change, err := in.change(ctx, c)
			if err != nil {
				return out, err
			}
			out.Impact, out.Note = change.Impact(), noteOn(change)
			out.Page, err = in.page(list("changed", &out.Changed, func(f *code.Cause) *[]string { return &f.Symbols }), list("impacted", &out.Impacted))
			return out, err
		})
}

// TestsOut is the result of select_tests.
type TestsOut struct {
	Page
	code.Selection
	Note string `json:"note,omitempty"`
}

func selectTests() Tool {
	return define("select_tests", readsCode,
		"List the test files that a change can break, of total, and the changed files that no test covers. If all is true, only the whole suite is safe. It runs nothing: preflight runs them, and verdict also judges the change.",
		func(ctx context.Context, c Call, in ChangeIn) (out TestsOut, err error) {
			change, err := in.change(ctx, c)
			if err != nil {
				return out, err
			}
			out.Selection, out.Note = change.Tests(), noteOn(change)
			out.Page, err = in.page(list("tests", &out.Tests), list("uncovered", &out.Uncovered))
			return out, err
		})
}

// WorkspaceOut is the result of workspace_impact.
type WorkspaceOut struct {
	Page
	code.WorkspaceImpact
}

func workspaceImpact() Tool {
	return define("workspace_impact", readsCode,
		"See a file's blast radius across the repositories that keel.workspace.json lists. Name a file of another as repository::path.",
		func(ctx context.Context, c Call, in FileIn) (out WorkspaceOut, err error) {
			place, err := in.place(ctx, c)
			if err != nil {
				return out, err
			}
			linked, err := c.Engine.Workspace(ctx, place)
			if err != nil {
				return out, err
			}
			if out.WorkspaceImpact, err = linked.Impact(in.File); err != nil {
				return out, err
			}
			out.Page, err = in.page(
				list("blast_radius", &out.BlastRadius.Files), list("tests", &out.Tests), list("imports", &out.Imports), list("importers", &out.Importers),
				list("crossings", &out.Crossings, func(c *code.Crossing) *[]string { return &c.Packages }))
			return out, err
		})
}

// ReportIn is the input of report.
type ReportIn struct {
	Architecture bool `json:"arch,omitempty" jsonschema_description:"Only violations and cycles."`
	Hotspots     bool `json:"hotspots,omitempty" jsonschema_description:"Only hotspots."`
	Days         int  `json:"days,omitempty" jsonschema:"minimum=1" jsonschema_description:"Of history. Default 90."`
	Limit        int  `json:"limit,omitempty" jsonschema:"minimum=1" jsonschema_description:"On hotspots. Default 20."`
	InProject
	Paged
}

// ReportOut is the result of report.
type ReportOut struct {
	Page
	code.Report
}

func report() Tool {
	return define("report", readsCode,
		"Survey a repository: imports that keel.policy.json forbids, import cycles, and hotspots (files that change often and reach far).",
		func(ctx context.Context, c Call, in ReportIn) (out ReportOut, err error) {
			checkout, err := in.inspect(ctx, c)
			if err != nil {
				return out, err
			}
			options := code.ReportOptions{Architecture: in.Architecture, Hotspots: in.Hotspots, Days: in.Days, Limit: in.Limit}
			if out.Report, err = checkout.Health(ctx, options); err != nil {
				return out, err
			}
			// A part that was not asked for has no count, since 0 would say that all is well.
			var lists []pagedList
			if out.Violations != nil {
				lists = append(lists, list("violations", &out.Violations),
					list("cycles", &out.Cycles, func(c *code.Cycle) *[]string { return &c.Files }, func(c *code.Cycle) *[]string { return &c.Example }))
			}
			if out.Hotspots != nil {
				lists = append(lists, list("hotspots", &out.Hotspots))
			}
			out.Page, err = in.page(lists...)
			return out, err
		})
}
