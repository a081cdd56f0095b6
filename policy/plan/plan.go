// Package plan holds a plan, which is a case graph before its approval, and the rules that make one sound.
package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
)

// MaxNodes is the size of the largest plan.
const MaxNodes = 2000

// Plan says what will be done, in which order, and how each step is judged.
type Plan struct {
	Objective    string        `json:"objective"`
	Requirements []Requirement `json:"requirements,omitempty"`
	Nodes        []Node        `json:"nodes" jsonschema:"maxItems=2000"`
	Risks        []Risk        `json:"risks,omitempty"`
}

// Requirement is something that the user asked for.
type Requirement struct {
	Text string `json:"text"`
	Date string `json:"date,omitempty" jsonschema_description:"YYYY-MM-DD. Default today."`
}

// Risk is a likely cause of failure.
type Risk struct {
	Cause          string `json:"cause"`
	Countermeasure string `json:"countermeasure"`
}

// Node is one step.
type Node struct {
	ID      string   `json:"id" jsonschema_description:"Short: letters, digits, _ and -."`
	Title   string   `json:"title"`
	Details string   `json:"details,omitempty"`
	Role    string   `json:"role,omitempty" jsonschema_description:"A member's role or handle. Default: the owner."`
	Needs   []string `json:"needs,omitempty" jsonschema_description:"Only the nodes whose result this one uses."`
	Files   []string `json:"files,omitempty" jsonschema_description:"The files or folders that it will change."`

	Verify   []string  `json:"verify,omitempty" jsonschema_description:"Shell commands that exit 0 once it is done, and still at the end."`
	Rubric   []string  `json:"rubric,omitempty" jsonschema_description:"For work that no command can judge: 3 to 5 criteria, scored by another agent."`
	Contract *Contract `json:"contract,omitempty" jsonschema_description:"What it hands over. Needed if it runs beside another node."`

	Critical bool      `json:"critical,omitempty" jsonschema_description:"Adds a pre-mortem, and an independent checker."`
	ReadOnly bool      `json:"read_only,omitempty" jsonschema_description:"Its result is an answer, not a change."`
	Approval bool      `json:"approval,omitempty" jsonschema_description:"Ask before it runs."`
	Attempts []Attempt `json:"attempts,omitempty" jsonschema:"maxItems=8" jsonschema_description:"Run it once for each, and keep the best evidence."`
	// Task is the roadmap task that the node carries out.
	Task string `json:"task,omitempty" jsonschema_description:"Set by keel. Keep it as it is."`
}

// Contract is a node's output.
type Contract struct {
	Out   []string `json:"out,omitempty" jsonschema_description:"Files that must exist and not be empty."`
	Shape string   `json:"shape,omitempty"`
	Check string   `json:"check,omitempty" jsonschema_description:"A shell command that checks the shape."`
}

// Attempt is one try at a node. What it leaves empty is the node's own.
type Attempt struct {
	Agent string `json:"agent,omitempty"`
	Model string `json:"model,omitempty"`
}

// Hash identifies exactly this plan.
func (p Plan) Hash() string { return hash(p) }

// Hash identifies exactly this node.
func (n Node) Hash() string { return hash(n) }

func hash(value any) string {
	data, _ := json.Marshal(value) // A plan is plain data.
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:8])
}

// Critical reports whether any node is.
func (p Plan) Critical() bool {
	return slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Critical })
}

// Waves groups the nodes' ids so that each needs only earlier waves. It leaves out
// the nodes that are in a cycle or behind one, and ignores needs that name no node.
func (p Plan) Waves() (waves [][]string) {
	unmet, dependents := map[string]int{}, map[string][]string{}
	for _, n := range p.Nodes {
		unmet[n.ID] = 0
	}
	var wave []string
	for _, n := range p.Nodes {
		for _, need := range n.Needs {
			if _, known := unmet[need]; known {
				unmet[n.ID]++
				dependents[need] = append(dependents[need], n.ID)
			}
		}
		if unmet[n.ID] == 0 {
			wave = append(wave, n.ID)
		}
	}
	for len(wave) > 0 {
		waves = append(waves, wave)
		var next []string
		for _, id := range wave {
			for _, dependent := range dependents[id] {
				if unmet[dependent]--; unmet[dependent] == 0 {
					next = append(next, dependent)
				}
			}
		}
		wave = next
	}
	return waves
}
