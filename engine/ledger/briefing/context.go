// Package briefing gathers what someone should know before they change code: for the
// context tool, for each turn's prompt, and for Claude Code's prompt hook.
package briefing

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"keel/engine/check"
	"keel/engine/code"
	"keel/engine/code/source"
	"keel/engine/ledger"
	"keel/engine/ledger/history"
	"keel/engine/ledger/rank"
	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/record"
)

const (
	bytesPerToken = 4
	// likeliest is how many candidates stand for a task, where it names no file.
	likeliest = 3
	// wide is the blast radius, and busy the commits of 90 days, that make a file a risk.
	wide, busy = 50, 10
)

// Request is a task, some files, or both.
type Request struct {
	Task   string   `json:"task,omitempty" jsonschema_description:"What is to be done, in words."`
	Files  []string `json:"files,omitempty" jsonschema_description:"Those that you know will change."`
	Ref    string   `json:"ref,omitempty" jsonschema_description:"A ticket or #PR."`
	TopN   int      `json:"topN,omitempty" jsonschema:"minimum=1,maximum=50" jsonschema_description:"How many files. Default 10."`
	Tokens int      `json:"tokens,omitempty" jsonschema:"minimum=200" jsonschema_description:"The answer's budget. Default 4000."`
}

// Context is what bears on a request. Each list has the most important first.
type Context struct {
	Path        string             `json:"path,omitempty"`
	Candidates  []rank.Candidate   `json:"candidates"`
	BlastRadius code.FileList      `json:"blast_radius" jsonschema_description:"Of the given files, or else of the first three candidates."`
	Tests       []string           `json:"tests"`
	Decisions   []record.Record    `json:"decisions"`
	Constraints []record.Record    `json:"constraints" jsonschema_description:"The other active constraints."`
	Owners      []history.Reviewer `json:"owners"`
	Risks       []string           `json:"risks"`
	Omitted     []string           `json:"omitted,omitempty" jsonschema_description:"The lists that the budget cut short."`
}

// Gather answers a request.
func Gather(ctx context.Context, l *ledger.Ledger, index *code.Index, req Request) (c Context, err error) {
	tokens := cmp.Or(req.Tokens, 4000)
	if tokens < 200 || req.TopN < 0 {
		return c, errors.New("the budget is at least 200 tokens, and the number of files at least 1")
	}
	var graph *code.Graph
	var commits []history.Commit
	var about []record.Record
	// No record takes fewer tokens than this, so the budget cuts whatever the limit does.
	limit := tokens/40 + 1
	var group errgroup.Group
	group.Go(func() (err error) { graph, err = index.Graph(ctx); return err })
	group.Go(func() (err error) { commits, err = l.Commits(ctx); return err })
	group.Go(func() (err error) {
		if c.Constraints, err = l.Constraints(ctx, limit); err == nil && req.Task != "" {
			about, err = l.ForText(ctx, req.Task, 5)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return c, err
	}
	var paths, files []string
	refs, query := strings.Fields(req.Ref), rank.Query{Task: req.Task, Root: l.Repo.Root, CacheDir: l.Dir(), Files: graph.Files(), Commits: commits}
	for _, typed := range req.Files {
		path, err := l.Path(typed)
		if err != nil {
			return c, err
		}
		known := expand(graph, path)
		if paths, files = append(paths, path), append(files, known...); len(known) == 0 {
			_, missing := graph.Find(path)
			refs, c.Risks = append(refs, typed), append(c.Risks, missing.Error())
		}
	}
	if c.Path = strings.Join(paths, ","); strings.TrimSpace(req.Task+c.Path+req.Ref) == "" {
		return c, errors.New("there is nothing to look for: pass a task, files or a ref")
	}
	for _, ref := range refs {
		more, err := l.ForRef(ctx, ref, limit)
		if about = append(about, more...); err != nil {
			return c, err
		}
	}
	for _, r := range about {
		query.Recorded = append(query.Recorded, r.Files...)
	}
	topN := cmp.Or(req.TopN, 10)
	for _, file := range files[:min(len(files), topN)] {
		c.Candidates = append(c.Candidates, rank.Candidate{Path: file, Why: "given"})
	}
	if strings.TrimSpace(req.Task) != "" {
		others := slices.DeleteFunc(rank.Files(query, topN), func(other rank.Candidate) bool { return slices.Contains(files, other.Path) })
		c.Candidates = append(c.Candidates, others[:min(len(others), topN-len(c.Candidates))]...)
	}
	for i, candidate := range c.Candidates {
		if candidate.Why != "given" {
			paths = append(paths, candidate.Path)
		}
		if len(req.Files) == 0 && i < likeliest {
			files = append(files, candidate.Path)
		}
	}
	if c.Decisions, err = l.Following(ctx, paths, limit); err != nil {
		return c, err
	}
	c.Decisions = ledger.Merge(about, c.Decisions)
	c.Constraints = slices.DeleteFunc(c.Constraints, func(r record.Record) bool {
		return slices.ContainsFunc(c.Decisions, func(d record.Record) bool { return d.ID == r.ID })
	})
	c.reach(graph, files)
	tree := workspace.Inside(l.Repo.Root)
	c.Owners = history.Reviewers(tree, commits, files, time.Now())
	c.Owners = c.Owners[:min(len(c.Owners), 5)]
	warnings, err := l.Warnings(ctx)
	c.Risks = slices.Concat(c.Risks, warnings, risks(l, graph, commits, files, c.Decisions))
	c.fit(tokens * bytesPerToken)
	return c, err
}

// expand lists the files that a file, folder or glob stands for.
func expand(graph *code.Graph, path string) []string {
	if graph.Has(path) {
		return []string{path}
	} else if !strings.Contains(path, "*") {
		return graph.Under(path)
	}
	return slices.DeleteFunc(slices.Clone(graph.Files()), func(file string) bool { return !source.Match(strings.ReplaceAll(path, "*", "**"), file) })
}

// reach lists what depends on the files, and their tests, the direct ones first.
func (c *Context) reach(graph *code.Graph, files []string) {
	dependents, near := graph.Dependents(files...), slices.Clone(files)
	for _, file := range files {
		near = append(near, graph.Importers(file)...)
	}
	c.BlastRadius.Count = len(dependents)
	seen := map[string]bool{}
	for i, file := range slices.Concat(near, dependents) {
		switch {
		case seen[file]:
		case graph.IsTest(file):
			c.Tests = append(c.Tests, file)
		case i >= len(files):
			c.BlastRadius.Files = append(c.BlastRadius.Files, file)
		}
		seen[file] = true
	}
}

func risks(l *ledger.Ledger, graph *code.Graph, commits []history.Commit, files []string, records []record.Record) (risks []string) {
	for _, r := range records {
		if r.Type == record.Constraint && len(risks) < 5 && ledger.Bears(r, files) {
			risks = append(risks, "The constraint "+r.ID+" covers these files.")
		}
	}
	rules, err := check.ReadPolicy(workspace.Inside(l.Repo.Root))
	if err != nil {
		risks = append(risks, err.Error())
	}
	since := time.Now().AddDate(0, 0, -90)
	dependents := graph.DependentCounter()
	for _, file := range files[:min(len(files), 10)] {
		for _, rule := range rules.ProtectedPaths {
			if source.Match(string(rule.Glob), file) {
				risks = append(risks, strings.TrimSpace(file+" is protected, so verdict blocks a change to it. "+rule.Reason))
			}
		}
		if graph.Role(file) == source.Code && !graph.Covered(file) {
			risks = append(risks, "No test reaches "+file+".")
		}
		if count := dependents(file); count >= wide {
			risks = append(risks, fmt.Sprintf("%d files depend on %s.", count, file))
		}
		changes := 0
		for _, c := range commits {
			if c.Date.After(since) && slices.Contains(c.Files, file) {
				changes++
			}
		}
		if changes >= busy {
			risks = append(risks, fmt.Sprintf("%s has changed %d times in 90 days.", file, changes))
		}
	}
	return risks
}

// fit cuts the lists to a size. Each in turn may take its share of the room that is left.
func (c *Context) fit(room int) {
	room -= 260 + len(c.Path) // The keys, and the names of the lists that are cut.
	for i := range c.Owners {
		c.Owners[i].Files = c.Owners[i].Files[:min(len(c.Owners[i].Files), likeliest)]
	}
	for _, records := range [][]record.Record{c.Decisions, c.Constraints} {
		for i, r := range records {
			records[i].Problem, records[i].Choice, records[i].Rationale = policy.Clip(r.Problem, 600), policy.Clip(r.Choice, 600), policy.Clip(r.Rationale, 600)
		}
	}
	cut(c, "candidates", &c.Candidates, &room, 0.5)
	cut(c, "risks", &c.Risks, &room, 0.2)
	cut(c, "decisions", &c.Decisions, &room, 0.7)
	cut(c, "tests", &c.Tests, &room, 0.15)
	cut(c, "owners", &c.Owners, &room, 0.3)
	cut(c, "blast_radius", &c.BlastRadius.Files, &room, 0.15)
	cut(c, "constraints", &c.Constraints, &room, 1)
}

func cut[T any](c *Context, name string, items *[]T, room *int, share float64) {
	kept, allowed := []T{}, int(float64(*room)*share)
	for _, item := range *items {
		data, _ := json.Marshal(item) // It is plain data.
		if allowed -= len(data) + 1; allowed < 0 && (len(kept) > 0 || len(data) >= *room) {
			c.Omitted = append(c.Omitted, name)
			break
		}
		kept, *room = append(kept, item), *room-len(data)-1
	}
	*items = kept
}
