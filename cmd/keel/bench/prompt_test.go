package bench

import (
	"fmt"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/config"
	"keel/engine"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/turn/prompt"
)

// BenchmarkPrompt builds a prompt from the store and the disk. keel caches no part of it.
func BenchmarkPrompt(b *testing.B) {
	ctx, e := b.Context(), engine.New(config.Config{Home: gittest.Dir(b)}, nil, nil)
	must(b, e.Ready(ctx))
	defer e.Close()
	handbook := gittest.Dir(b)
	gittest.Sh(b, handbook, `for t in $(seq 60); do mkdir -p area-$((t % 12))/topic-$t; for n in $(seq 100); do echo "# Note $n" >area-$((t % 12))/topic-$t/note-$n.md; done; done`)
	all := []policy.Guidance{{Name: "handbook", Kind: policy.Knowledge, Source: handbook}}
	for i := range 200 {
		all = append(all, policy.Guidance{Name: fmt.Sprint("skill-", i), Kind: policy.Skill, Text: strings.Repeat("Do the \"next\" step with care.\n", 170), Description: strings.Repeat("When to use it. ", 15), Global: true})
	}
	for _, g := range all {
		_, _, err := e.PutGuidance(ctx, g.Name, func(stored *policy.Guidance) { *stored = g })
		must(b, err)
	}
	turn := prompt.Turn{Agent: policy.Agent{Handle: "coder", Guidance: []string{"handbook"}}, Fresh: true, Node: &policy.Node{Kind: policy.Implementation, Run: &policy.Run{Duty: policy.Work}}}
	var sent prompt.Prompt
	for b.Loop() {
		library, err := e.Library(ctx, turn.Session, turn.Agent)
		must(b, err)
		turn.Guide, _, err = library.Guide(ctx)
		must(b, err)
		sent, err = prompt.Build(turn)
		must(b, err)
	}
	kt.Contains(b, sent.System, "Its 6000 documents", "- skill-199:")
	b.ReportMetric(float64(len(sent.System)), "prompt-bytes")
}
