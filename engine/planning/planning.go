// Package planning works on a checkout's plan files, with no server and no store: it
// verifies the checkout, and holds the gates on edits and commits.
//
// The files' formats are for package planfile, and running agents is for package engine.
package planning

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"keel/policy/plan/planfile"
)

// Read parses a PLAN.md. An error is a [planfile.Problems].
func Read(path string) (planfile.File, error) {
	name := path
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, path); err == nil {
			name = relative
		}
	}
	text, err := readPlan(path)
	if errors.Is(err, fs.ErrNotExist) {
		return planfile.File{}, planfile.Problems{{File: name, Text: "there is no such file: write one, as `keel init --plan` describes in AGENTS.md"}}
	} else if err != nil {
		return planfile.File{}, planfile.Problems{{File: name, Text: err.Error()}}
	}
	return planfile.Parse(name, text)
}

// readPlan stops just past the size that Parse refuses.
func readPlan(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, planfile.MaxBytes+1))
}

// Graph is the check of a plan's graph.
type Graph struct {
	OK       bool `json:"ok"`
	Approved bool `json:"approved"`
	planfile.Report
}

// Check judges what [Read] returned. A file that cannot be read fails.
func Check(f planfile.File, unread error) Graph {
	g := Graph{Approved: f.Approved}
	if problems, ok := errors.AsType[planfile.Problems](unread); ok {
		g.Errors = problems
	} else {
		g.Report = f.Check()
	}
	g.OK = len(g.Errors) == 0
	return g
}
