package resources

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"keel/config/spelling"
	"keel/engine"
	"keel/policy"
	"keel/policy/plan"
	"keel/store"
)

// NodeLine is what the graph shows of a node.
type NodeLine struct {
	Node   string           `json:"node"`
	Kind   policy.NodeKind  `json:"kind"`
	Title  string           `json:"title,omitempty"`
	State  policy.NodeState `json:"state"`
	Agent  string           `json:"agent,omitempty"`
	Needs  []string         `json:"needs,omitempty"`
	Parent string           `json:"parent,omitempty"`
	Doing  string           `json:"doing,omitempty"`
	// Thinking is what its agent last said in the running turn.
	Thinking string `json:"thinking,omitempty"`
	// Branch is set while the node has work that is not on the session's branch.
	Branch    string        `json:"branch,omitempty"`
	Evidence  []string      `json:"evidence,omitempty"`
	Verdicts  []policy.Seal `json:"verdicts,omitempty"`
	Findings  []string      `json:"findings,omitempty"`
	Subagents int           `json:"subagents,omitempty"`
	// CostUSD is left out where it is unknown, or nothing has run.
	CostUSD float64 `json:"cost_usd,omitempty"`
}

func nodeLine(ctx context.Context, r request, n *policy.Node) (NodeLine, error) {
	s := r.session
	resumes, err := r.ResumesAt(ctx, s, n)
	line := NodeLine{
		Node: n.ID, Kind: n.Kind, State: n.State, Agent: n.Agent, Needs: s.Needs(n), Parent: n.Parent, Doing: doing(n, resumes),
		Verdicts: n.Seals, Findings: n.Findings, Subagents: n.Subagents,
	}
	if n.Run != nil {
		line.Thinking = n.Run.Thinking
	}
	if n.Spec != nil {
		line.Title = n.Title()
	}
	if n.Slot != "" && !n.Landed {
		line.Branch = engine.Branch(s, n.Slot)
	}
	if !n.Spent.Unpriced {
		line.CostUSD = n.Spent.CostUSD
	}
	if proof := proofOf(s, n); proof != nil {
		for _, e := range proof.Evidence[:min(len(proof.Evidence), 10)] {
			line.Evidence = append(line.Evidence, fmt.Sprintf("%s on %.12s: %s", e.Result, e.Tree, policy.Headline(e.Check.Name, 80)))
		}
	}
	return line, err
}

func proofOf(s policy.Session, n *policy.Node) *policy.Proof {
	if n.Kind == policy.Verification {
		return s.LiveProof()
	}
	return n.Proof
}

func readGraph(ctx context.Context, r request) (page Page, err error) {
	lines := make([]NodeLine, len(r.session.Nodes))
	for i, n := range r.session.Nodes {
		if lines[i], err = nodeLine(ctx, r, n); err != nil {
			return page, err
		}
		lines[i].Needs = lines[i].Needs[:min(len(lines[i].Needs), 100)]
	}
	return listed(r.Query, lines)
}

func readNode(ctx context.Context, r request) (Page, error) {
	n := r.session.Node(policy.Name(r.variables["node"]))
	if n == nil {
		return Page{}, noNode(r.session, r.variables["node"])
	}
	line, err := nodeLine(ctx, r, n)
	if err != nil {
		return Page{}, err
	}
	var question string
	if n.Question != nil {
		question = policy.Visible(n.Question.Text)
	}
	return r.document(struct {
		NodeLine
		Question string        `json:"question,omitempty"`
		Output   string        `json:"output,omitempty"`
		Scores   [][]int       `json:"rubric_scores,omitempty"`
		Files    []string      `json:"files,omitempty"`
		Spec     *plan.Node    `json:"spec,omitempty"`
		Proof    *policy.Proof `json:"proof,omitempty"`
	}{line, question, policy.Visible(n.Output), n.Scores, n.Files, n.Spec, linkLogs(r.session.ID, proofOf(r.session, n))})
}

func noNode(s policy.Session, id string) error {
	var known []string
	for _, n := range s.Nodes {
		known = append(known, n.ID)
	}
	return fmt.Errorf("node %q %w: %s", id, store.ErrNotFound, spelling.Hint(id, known))
}

// PlanPage is a plan, and where it stands.
type PlanPage struct {
	Status string     `json:"status"`
	Hash   string     `json:"hash"`
	Waves  [][]string `json:"waves"`
	Plan   plan.Plan  `json:"plan"`
}

func readPlan(_ context.Context, r request) (Page, error) {
	p := r.session.CurrentPlan()
	if p == nil {
		return Page{}, fmt.Errorf("the plan of session %s is %w: its workflow makes none, or none is proposed yet", r.session.ID, store.ErrNotFound)
	}
	page := PlanPage{"APPROVED", r.session.PlanHash, p.Waves(), *p}
	if r.session.Draft != nil {
		page.Status, page.Hash = "DRAFT", p.Hash()
	}
	return r.document(page)
}

// readMermaid gives nodes ids of its own, and writes every label as entities where it is not plain, so that no text is syntax.
func readMermaid(ctx context.Context, r request) (Page, error) {
	var chart strings.Builder
	chart.WriteString("flowchart TD\n")
	index := map[string]int{}
	for i, n := range r.session.Nodes {
		index[n.ID] = i
	}
	for i, n := range r.session.Nodes {
		line, err := nodeLine(ctx, r, n)
		if err != nil {
			return Page{}, err
		}
		label := []string{strings.TrimSuffix(n.ID+": "+line.Title, ": "), strings.TrimSuffix(string(n.State)+" · @"+n.Agent, " · @")}
		for _, more := range []struct {
			text string
			set  bool
		}{
			{line.Doing, line.Doing != ""},
			{fmt.Sprint(len(line.Evidence), " checks"), len(line.Evidence) > 0},
			{fmt.Sprint(len(n.Findings), " findings"), len(n.Findings) > 0},
			{fmt.Sprint(n.Subagents, " subagents"), n.Subagents > 0},
		} {
			if more.set {
				label = append(label, more.text)
			}
		}
		for j := range label {
			label[j] = entities(label[j])
		}
		fmt.Fprintf(&chart, "  n%d[\"%s\"]:::%s\n", i, strings.Join(label, "<br>"), n.State)
		needs := line.Needs
		if n.Planned() && len(needs) == 0 {
			needs = []string{r.session.Nodes[0].ID}
		}
		for _, need := range needs {
			fmt.Fprintf(&chart, "  n%d --> n%d\n", index[need], i)
		}
		if n.Parent != "" {
			fmt.Fprintf(&chart, "  n%d -.- n%d\n", index[n.Parent], i)
		}
	}
	chart.WriteString("  classDef done stroke:#2a7,stroke-width:2px\n  classDef running stroke:#27d,stroke-width:3px\n  classDef paused stroke:#d82,stroke-width:3px\n")
	return r.slice(strings.NewReader(chart.String()))
}

func entities(text string) string {
	var out strings.Builder
	for _, c := range text {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune(" .,-@·", c) {
			out.WriteRune(c)
		} else {
			fmt.Fprintf(&out, "#%d;", c)
		}
	}
	return out.String()
}
