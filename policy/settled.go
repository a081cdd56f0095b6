package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"keel/policy/record"
)

const (
	// blocked starts the question of an agent that only needs something done.
	blocked    = "The agent is blocked: "
	onlyLedger = "The agent declared the work done, but nothing has changed beside the ledger."
	// maxRecords is how many records one node's agent may add, and maxRecordFiles how many paths keel gives one.
	maxRecords, maxRecordFiles = 20, 30
)

// settles reports whether a decision's answer says why the code is as it is, and is not just a go-ahead.
func (c Case) settles(d Decision) bool {
	switch {
	case d.Answer == nil || c.Rules.Unrecorded || c.Node(d.Node).State == NodeDropped:
		return false
	case d.Kind == DecideQuestion:
		return !strings.HasPrefix(d.Question, blocked)
	case d.Kind == DecidePlan:
		return d.chose(Approve) && d.Subjects[0] == c.PlanHash
	}
	return d.chose(Accept) && !blank(d.Answer.Note)
}

// Records lists what the session has settled, for the ledger. changed is the files of its whole change.
// The same case gives the same records, so that to add them again changes no tree.
func (c Case) Records(changed []string) (records []record.Record) {
	for _, d := range c.Decisions {
		if !c.settles(d) {
			continue
		}
		r := record.Record{
			ID: fmt.Sprintf("DEC-%.6x", sha256.Sum256([]byte(d.ID))), CreatedAt: d.Answered.UTC().Format(time.RFC3339),
			Problem: Clip(d.Question, 2000), Choice: d.Answer.Text, Rationale: d.Answer.Note, Files: c.Node(d.Node).Files,
			DecidedBy: record.Decider{Role: record.Agent, Identifier: string(d.Answer.By)},
		}
		if d.Answer.By == Person {
			r.DecidedBy = record.Decider{Role: record.Human}
		}
		switch d.Kind {
		case DecideQuestion:
			r.Alternatives = slices.DeleteFunc(slices.Clone(d.Options), func(option string) bool { return strings.EqualFold(option, r.Choice) })
			// After free text, it is not known which of the options was meant.
			if len(r.Alternatives) == len(d.Options) {
				r.Alternatives = nil
			}
		case DecidePlan:
			r.Problem, r.Choice, r.Rationale, r.Files = c.planTerms(), Clip(c.Plan.Objective, 1000), strings.TrimSpace(r.Rationale+"\n"+c.planSteps()), nil
		default:
			r.Type, r.Choice = record.Process, "Accepted: "+Clip(List(d.Subjects, 10), 1000)
		}
		records = append(records, r)
	}
	for _, n := range c.Nodes {
		if n.State != NodeDropped {
			records = append(records, n.Records...)
		}
	}
	for i := range records {
		r := &records[i]
		if r.Origin, r.Receipt.Session = record.Session, c.ID; len(r.Files) == 0 {
			r.Files = changed
		}
		r.Files = abridge(r.Files)
		_ = r.Tidy() // An answer, an objective and an agent's choice are never empty.
	}
	return records
}

func (c Case) planTerms() string {
	var terms []string
	for _, r := range c.Plan.Requirements {
		terms = append(terms, r.Text)
	}
	return Clip(strings.Join(terms, "\n"), 2000)
}

func (c Case) planSteps() string {
	var titles []string
	for _, n := range c.Nodes {
		if n.Planned() && n.State != NodeDropped {
			titles = append(titles, n.Title())
		}
	}
	return "The approved plan: " + List(titles, 20) + "."
}

// abridge names folders in place of too many files.
func abridge(files []string) []string {
	files = slices.DeleteFunc(slices.Clone(files), record.IsLedger)
	for level := 0; level < 2 && len(files) > maxRecordFiles; level++ {
		for i, file := range files {
			if strings.Contains(file, "/") {
				files[i] = path.Dir(file)
			}
		}
		files = slices.Compact(slices.Sorted(slices.Values(files)))
	}
	return files[:min(len(files), maxRecordFiles)]
}

// keepRecord keeps a record that a node's agent has made.
func (n *Node) keepRecord(r record.Record) error {
	if len(n.Records) == maxRecords {
		return errors.New("this node has made as many records as it may: put the rest in your summary")
	}
	if !slices.ContainsFunc(n.Records, func(held record.Record) bool { return held.Text() == r.Text() }) {
		n.Records = append(slices.Clip(n.Records), r)
	}
	return nil
}

// verify takes the proof of the whole. Where the session has settled something, that is the
// proof of a commit that adds the records, so that the evidence names the tree that is delivered.
func (s *step) verify(n *Node) {
	e := s.event
	if e.Merge != nil && e.Merge.Onto == s.Head {
		s.Head, s.Recorded = e.Head, e.Head.ID
	}
	switch writer := s.answersFor(nil); {
	case e.Proof.Tree != s.Head.Tree:
	case writer != nil && record.OnlyLedger(e.Files):
		s.repair(writer, finding{text: onlyLedger, end: GaveUp})
	case len(e.Proof.Evidence)+len(s.ChecksOf(n)) == 0:
		s.closeUnchecked(n)
	default:
		s.Proof, n.Retries = e.Proof, 0
		s.judge(n)
	}
}
