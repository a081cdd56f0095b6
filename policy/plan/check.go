package plan

import (
	"fmt"
	"math/big"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Problem is something that makes a plan unsound. Node is empty if it is the whole plan's.
type Problem struct {
	Node string `json:"node,omitempty"`
	Text string `json:"text"`
}

func (p Problem) String() string {
	if p.Node == "" {
		return p.Text
	}
	return "node " + p.Node + ": " + p.Text
}

// mostProblems keeps the answer about a badly broken plan readable.
const mostProblems = 100

type problems []Problem

func (ps *problems) need(ok bool, node, format string, args ...any) {
	if !ok && len(*ps) < mostProblems {
		*ps = append(*ps, Problem{node, fmt.Sprintf(format, args...)})
	}
}

// Check lists what is wrong with the plan. A node whose verification is given elsewhere has a Task.
func (p Plan) Check() []Problem {
	var found problems
	found.need(len(p.Nodes) > 0, "", "the plan has no node")
	found.need(len(p.Nodes) <= MaxNodes, "", "the plan has %d nodes, and the limit is %d: split it", len(p.Nodes), MaxNodes)
	if found != nil {
		return found
	}
	found.need(strings.TrimSpace(p.Objective) != "", "", "the plan has no objective")
	for _, r := range p.Requirements {
		_, err := time.Parse(time.DateOnly, r.Date)
		found.need(r.Date == "" || err == nil, "", "a requirement's date is %q: write YYYY-MM-DD", r.Date)
	}
	nodes := map[string]Node{}
	for _, n := range p.Nodes {
		_, taken := nodes[n.ID]
		found.need(!taken, n.ID, "its id is used twice")
		nodes[n.ID] = n
		found.checkNode(n)
	}
	for _, n := range p.Nodes {
		for _, need := range n.Needs {
			_, known := nodes[need]
			found.need(known, n.ID, "it needs %q, which is not in the plan", need)
		}
	}
	if len(nodes) == len(p.Nodes) {
		found.checkOrder(p, nodes)
	}
	return found
}

func (ps *problems) checkNode(n Node) {
	odd := func(r rune) bool { return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789_-", r) }
	blank := func(text string) bool { return strings.TrimSpace(text) == "" }
	ps.need(n.ID != "" && len(n.ID) <= 64 && !strings.ContainsFunc(n.ID, odd), n.ID, "its id must be up to 64 small letters, digits, _ and -")
	ps.need(!slices.Contains([]string{"triage", "impact", "verify"}, n.ID), n.ID, "keel keeps that id for a node of its own")
	ps.need(!blank(n.Title), n.ID, "it has no title")
	ps.need(len(n.Verify)+len(n.Rubric) > 0 || n.Task != "", n.ID, "it has no verification: give a command in verify, or a rubric")
	ps.need(!slices.ContainsFunc(n.Verify, blank) && !slices.ContainsFunc(n.Rubric, blank), n.ID, "a command or a criterion is blank")
	ps.need(len(n.Rubric) == 0 || len(n.Rubric) >= 3 && len(n.Rubric) <= 5, n.ID, "its rubric has %d criteria: give 3 to 5", len(n.Rubric))
	ps.need(!n.ReadOnly || len(n.Rubric) > 0, n.ID, "no command can judge a read-only node's answer: give a rubric")
	ps.need(!n.ReadOnly || len(n.Attempts) == 0 && len(n.outputs()) == 0, n.ID, "a read-only node has no attempts and no output files")
	ps.need(len(n.Attempts) <= 8, n.ID, "it has more than 8 attempts")
	ps.need(len(n.Attempts) == 0 || len(n.Verify) > 0, n.ID, "attempts are ranked by evidence: give a command in verify")
	for _, file := range slices.Concat(n.Files, n.outputs()) {
		ps.need(filepath.IsLocal(file), n.ID, "%q is not a path inside the repository", file)
	}
}

func (n Node) outputs() []string {
	if n.Contract == nil {
		return nil
	}
	return n.Contract.Out
}

// checkOrder finds cycles, and the nodes that only claim to be independent.
func (ps *problems) checkOrder(p Plan, nodes map[string]Node) {
	var ordered []Node
	position, before := map[string]int{}, map[string]*big.Int{}
	for _, wave := range p.Waves() {
		for _, id := range wave {
			n, ancestors := nodes[id], new(big.Int)
			for _, need := range n.Needs {
				if before[need] != nil {
					ancestors.Or(ancestors, before[need]).SetBit(ancestors, position[need], 1)
				}
			}
			position[id], before[id], ordered = len(ordered), ancestors, append(ordered, n)
			hasContract := n.Contract != nil && len(n.Contract.Out)+len(n.Contract.Shape)+len(n.Contract.Check) > 0
			ps.need(len(wave) == 1 || hasContract || n.Task != "", id, "it runs beside other nodes, so it needs an output contract")
		}
	}
	var stuck []string
	for _, n := range p.Nodes {
		if before[n.ID] == nil && len(stuck) < 20 {
			stuck = append(stuck, n.ID)
		}
	}
	ps.need(stuck == nil, "", "there is a cycle among these nodes or before them: %s", strings.Join(stuck, ", "))

	writes, writers := make([][]string, len(ordered)), pathIndex{at: map[string][]int{}, within: map[string][]int{}}
	for i, n := range ordered {
		for _, file := range slices.Concat(n.Files, n.outputs()) {
			if !n.ReadOnly {
				writes[i] = append(writes[i], path.Clean(file))
			}
		}
		for _, j := range writers.add(i, writes[i]) {
			if before[n.ID].Bit(j) == 1 {
				continue
			}
			if file := shared(writes[i], writes[j]); file != "" {
				ps.need(false, n.ID, "it is not independent of node %s, since both change %s: make one need the other", ordered[j].ID, file)
			}
		}
	}
}
