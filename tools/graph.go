package tools

import (
	"context"

	"keel/engine"
	"keel/engine/code"
)

// readsCode is the effect of a question to the import graph, whose first build may take long.
const readsCode = Storeless | Slow

func (p InProject) inspect(ctx context.Context, c Call) (engine.Inspection, error) {
	place, err := p.place(ctx, c)
	if err != nil {
		return engine.Inspection{}, err
	}
	return c.Engine.Inspect(ctx, place)
}

// OfChange is the arguments that name a change.
type OfChange struct {
	Diff string `json:"diff,omitempty" jsonschema_description:"A unified diff. Default: the uncommitted change, untracked files included."`
	Base string `json:"base,omitempty" jsonschema_description:"A ref, to take all that the checkout adds to it."`
	InProject
}

func (o OfChange) change(ctx context.Context, c Call) (*code.Change, error) {
	checkout, err := o.inspect(ctx, c)
	if err != nil {
		return nil, err
	}
	return checkout.Change(ctx, o.Diff, o.Base)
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
	code.Dependencies
}

func getDependencies() Tool {
	return define("get_dependencies", readsCode,
		"Before you edit a file, see what it imports, what imports it, and its blast radius: every file that depends on it. For JavaScript, TypeScript, Python, Go and Java.",
		func(ctx context.Context, c Call, in FileIn) (out DependenciesOut, err error) {
			checkout, err := in.inspect(ctx, c)
			if err != nil {
				return out, err
			}
			if out.Dependencies, err = checkout.Dependencies(ctx, in.File); err != nil {
				return out, err
			}
			symbols := func(i *code.Import) *[]string { return &i.Symbols }
			out.Page, err = in.page(
				list("blast_radius", &out.BlastRadius.Files), list("imports", &out.Imports, symbols), list("importers", &out.Importers, symbols),
				list("exports", &out.Exports), list("external", &out.External), list("unresolved", &out.Unresolved))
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
}

func getImpact() Tool {
	return define("get_impact", readsCode,
		"List the files that a change reaches through imports, each with its chain of imports. It runs nothing.",
		func(ctx context.Context, c Call, in ChangeIn) (out ImpactOut, err error) {
			change, err := in.change(ctx, c)
			if err != nil {
				return out, err
			}
			out.Impact = change.Impact()
			out.Page, err = in.page(list("changed", &out.Changed, func(f *code.Cause) *[]string { return &f.Symbols }), list("impacted", &out.Impacted))
			return out, err
		})
}

// TestsOut is the result of select_tests.
type TestsOut struct {
	Page
	code.Selection
}

func selectTests() Tool {
	return define("select_tests", readsCode,
		"List the test files that a change can break, of total, and the changed files that no test covers. If all is true, only the whole suite is safe. To run them, use preflight.",
		func(ctx context.Context, c Call, in ChangeIn) (out TestsOut, err error) {
			change, err := in.change(ctx, c)
			if err != nil {
				return out, err
			}
			out.Selection = change.Tests()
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
