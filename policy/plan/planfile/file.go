// Package planfile reads and writes a plan's files: PLAN.md, PROGRESS.md and the checker's seals.
//
// It reads them as people type them, and what it cannot read is an error with file, line and cause.
// What makes a graph sound is for package plan; touching the disk is for engine/planning.
package planfile

import (
	"fmt"
	"slices"
	"strings"

	"keel/policy/plan"
)

// The files' paths in a repository.
const (
	PlanName     = "PLAN.md"
	ArchiveName  = "PLAN_ARCHIVE.md"
	ProgressName = "PROGRESS.md"
)

// MaxBytes is the size of the largest PLAN.md.
const MaxBytes = 16 << 20

// Mark is how far a task is. The zero value is Todo.
type Mark string

// The marks of the Status column.
const (
	Todo    Mark = ""
	Doing   Mark = "in progress"
	Done    Mark = "done"
	Blocked Mark = "blocked"
)

// File is a PLAN.md.
type File struct {
	Name string
	// Title is the first heading.
	Title string
	// Plan has a node for each row that is not removed.
	Plan plan.Plan
	// Approved needs a status line that says so, and none that says otherwise.
	Approved bool
	Rows     []Row

	// faults and doubts are what reading found for Check to report.
	faults, doubts Problems
}

// Row is one task of the table.
type Row struct {
	Number string
	Line   int
	Mark   Mark
	// Group is the parallel group, such as P1.
	Group   string
	Notes   string
	Removed bool
	// Needs are the numbers of the tasks that it depends on.
	Needs []string
	// Verification is the cell as written.
	Verification string
	// Node is the row in Plan. Its id is the row's number, unless the task's details give another.
	Node plan.Node
}

// Row finds a task by its number.
func (f File) Row(number string) (Row, bool) {
	i := slices.IndexFunc(f.Rows, func(r Row) bool { return r.Number == number })
	if i < 0 {
		return Row{}, false
	}
	return f.Rows[i], true
}

// AsWritten is the plan for a reader: each node's details also tell its mark, notes and any verification in prose.
func (f File) AsWritten() plan.Plan {
	p := f.Plan
	p.Nodes = nil
	for _, r := range f.Rows {
		if !r.Removed {
			r.Node.Details = strings.TrimSpace(fmt.Sprintf("%s\nStatus: %s. Verification: %s. Notes: %s", r.Node.Details, r.Mark.Cell(), r.Verification, r.Notes))
			p.Nodes = append(p.Nodes, r.Node)
		}
	}
	return p
}

// Problem is something wrong in a file. Line is 0 if it is the whole file's.
type Problem struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text"`
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Text
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Text)
}

// Problems is the error that this package returns.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// mostProblems keeps the answer about a badly broken file readable.
const mostProblems = 100

func (ps *Problems) add(file string, line int, format string, args ...any) {
	if len(*ps) < mostProblems {
		*ps = append(*ps, Problem{file, line, fmt.Sprintf(format, args...)})
	}
}

func (ps Problems) sort() {
	slices.SortStableFunc(ps, func(a, b Problem) int { return a.Line - b.Line })
}

func (ps Problems) err() error {
	if len(ps) == 0 {
		return nil
	}
	ps.sort()
	return ps
}
