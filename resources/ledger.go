package resources

import (
	"fmt"
	"strings"

	"keel/policy"
	"keel/policy/record"
)

// LedgerChart draws records in Mermaid, with what supersedes what, their refs, and their files if asked.
func LedgerChart(records []record.Record, withFiles bool) string {
	var chart strings.Builder
	chart.WriteString("flowchart LR\n")
	nodes := map[string]string{}
	node := func(key, shape, label string) string {
		if nodes[key] == "" {
			nodes[key] = fmt.Sprint("n", len(nodes))
			fmt.Fprintf(&chart, "  %s"+shape+"\n", nodes[key], label)
		}
		return nodes[key]
	}
	for _, r := range records {
		class := map[bool]string{true: string(r.Type), false: "ended"}[r.Status == record.Active]
		node(r.ID, `["%s"]:::`+class, entities(r.ID)+"<br>"+entities(policy.Headline(r.Choice, 60)))
	}
	for _, r := range records {
		if next := nodes[r.SupersededBy]; next != "" {
			fmt.Fprintf(&chart, "  %s -->|supersedes| %s\n", next, nodes[r.ID])
		}
		for _, ref := range r.Refs {
			to := node("ref "+ref, `(["%s"])`, entities(ref))
			fmt.Fprintf(&chart, "  %s -.- %s\n", nodes[r.ID], to)
		}
		for i := 0; withFiles && i < len(r.Files); i++ {
			to := node("file "+r.Files[i], `[/"%s"/]`, entities(r.Files[i]))
			fmt.Fprintf(&chart, "  %s --- %s\n", nodes[r.ID], to)
		}
	}
	return chart.String() + "  classDef constraint stroke:#d82,stroke-width:3px\n  classDef ended stroke-dasharray:4,color:#888\n"
}
