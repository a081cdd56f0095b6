package code

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"keel/engine/code/graph"
	"keel/engine/code/source"
	"keel/engine/workspace"
)

// ImportRule forbids the files that match From to import those that match To: see [source.Match].
type ImportRule struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Reason string `json:"reason,omitempty"`
}

// Violation is an import that a rule forbids.
type Violation struct {
	From string     `json:"from"`
	To   string     `json:"to"`
	Rule ImportRule `json:"rule"`
}

// Violations checks the imports of some files. Pass [Graph.Files] to check all.
func (g *Graph) Violations(rules []ImportRule, files []string) []Violation {
	violations := []Violation{}
	for _, file := range files {
		for _, rule := range rules {
			if !source.Match(rule.From, file) {
				continue
			}
			for _, imported := range g.Imports(file) {
				if source.Match(rule.To, imported) {
					violations = append(violations, Violation{file, imported, rule})
				}
			}
		}
	}
	return violations
}

// Cycle is a set of files that all import each other.
type Cycle = graph.Cycle

// Hotspot is a file in which a change is both likely and far-reaching.
type Hotspot struct {
	Path string `json:"path"`
	// Score is Commits × (BlastRadius + 1), doubled if no test covers the file.
	Score       int  `json:"score"`
	Commits     int  `json:"commits"`
	BlastRadius int  `json:"blast_radius"`
	Covered     bool `json:"covered"`
}

// ReportOptions chooses a report's parts. Asking for neither part gives both.
type ReportOptions struct {
	// Architecture asks for violations and cycles.
	Architecture, Hotspots bool
	Rules                  []ImportRule
	// Days is how far back commits count, and Limit how many hotspots are listed. Zero means 90 and 20.
	Days, Limit int
}

// Report is the answer of report. A part that was not asked for is nil.
type Report struct {
	Files      int         `json:"files"`
	Tests      int         `json:"tests"`
	Violations []Violation `json:"violations,omitzero"`
	Cycles     []Cycle     `json:"cycles,omitzero"`
	Hotspots   []Hotspot   `json:"hotspots,omitzero"`
	// Note says why the hotspots may be incomplete.
	Note string `json:"note,omitempty"`
}

// Report describes the health of the checkout's graph.
func (ix *Index) Report(ctx context.Context, options ReportOptions) (Report, error) {
	if options.Days < 0 || options.Limit < 0 {
		return Report{}, fmt.Errorf("days is %d and limit is %d: give positive numbers, or leave them out", options.Days, options.Limit)
	}
	g, err := ix.Graph(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Files: len(g.Files()), Tests: len(g.Tests())}
	if options.Architecture || !options.Hotspots {
		report.Violations, report.Cycles = g.Violations(options.Rules, g.Files()), append([]Cycle{}, g.Cycles()...)
	}
	if options.Hotspots || !options.Architecture {
		commits, note, err := ix.churn(ctx, cmp.Or(options.Days, 90))
		if err != nil {
			return Report{}, err
		}
		hotspots := g.hotspots(commits)
		report.Hotspots, report.Note = hotspots[:min(len(hotspots), cmp.Or(options.Limit, 20))], note
	}
	return report, nil
}

// churn counts the recent commits that touched each file.
func (ix *Index) churn(ctx context.Context, days int) (commits map[string]int, note string, err error) {
	head, err := ix.head(ctx)
	if head == "" {
		return nil, "the repository has no commit, so there are no hotspots", err
	}
	shallow, err := ix.repo.Git(ctx, "rev-parse", "--is-shallow-repository")
	if err != nil {
		return nil, "", err
	}
	// Git cannot name a date before 1970.
	const longest = 50 * 365
	args := []string{"log", "-z", "--name-only", "--format=", "--no-renames", "--no-merges", "--no-show-signature", "--root",
		fmt.Sprintf("--since=%d days ago", min(days, longest))}
	if strings.HasPrefix(string(shallow), "true") {
		// The commit at the cut would seem to add every file.
		args = append(args, "--min-parents=1")
		note = "the clone is shallow, so older commits are not counted: run `git fetch --unshallow` for all"
	}
	out, err := ix.repo.Git(ctx, append(args, head, "--")...)
	commits = map[string]int{}
	for _, path := range workspace.Records(out) {
		commits[path]++
	}
	return commits, note, err
}

func (g *Graph) hotspots(commits map[string]int) []Hotspot {
	hotspots, dependents := []Hotspot{}, g.DependentCounter()
	for path, count := range commits {
		if g.Role(path) != source.Code {
			continue
		}
		h := Hotspot{Path: path, Commits: count, BlastRadius: dependents(path), Covered: g.Covered(path)}
		if h.Score = h.Commits * (h.BlastRadius + 1); !h.Covered {
			h.Score *= 2
		}
		hotspots = append(hotspots, h)
	}
	slices.SortFunc(hotspots, func(a, b Hotspot) int {
		return cmp.Or(b.Score-a.Score, b.Commits-a.Commits, b.BlastRadius-a.BlastRadius, cmp.Compare(a.Path, b.Path))
	})
	return hotspots
}
