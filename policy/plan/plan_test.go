package plan_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/policy/plan"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	os.Exit(m.Run())
}

// anyGraph draws nodes that are sound in themselves, with any edges, cycles included.
func anyGraph(t *rapid.T) plan.Plan {
	p := plan.Plan{Objective: "o"}
	size, cyclic := rapid.IntRange(1, 8).Draw(t, "size"), rapid.Bool().Draw(t, "cyclic")
	for i := range size {
		n := plan.Node{ID: fmt.Sprint(i), Title: "t", Verify: []string{"true"}, Contract: &plan.Contract{Shape: "s"}}
		for _, need := range rapid.SliceOfN(rapid.IntRange(0, size-1), 0, 3).Draw(t, "needs") {
			if cyclic || need < i {
				n.Needs = append(n.Needs, fmt.Sprint(need))
			}
		}
		p.Nodes = append(p.Nodes, n)
	}
	p.Nodes = rapid.Permutation(p.Nodes).Draw(t, "order")
	return p
}

// closure says which node needs which, at any distance.
func closure(p plan.Plan) map[[2]string]bool {
	needs := map[[2]string]bool{}
	for range p.Nodes {
		for _, n := range p.Nodes {
			for _, need := range n.Needs {
				for _, far := range p.Nodes {
					needs[[2]string{n.ID, far.ID}] = needs[[2]string{n.ID, far.ID}] || far.ID == need || needs[[2]string{need, far.ID}]
				}
			}
		}
	}
	return needs
}

func has(problems []plan.Problem, text string) bool {
	return slices.ContainsFunc(problems, func(p plan.Problem) bool { return strings.Contains(p.Text, text) })
}

func TestEachNodeIsInItsEarliestWave(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := anyGraph(t)
		needs, waveOf, cyclic := closure(p), map[string]int{}, false
		for i, wave := range p.Waves() {
			for _, id := range wave {
				waveOf[id] += i + 1
			}
		}
		for _, n := range p.Nodes {
			want := 1
			for _, need := range n.Needs {
				want = max(want, waveOf[need]+1)
			}
			if slices.ContainsFunc(p.Nodes, func(m plan.Node) bool { return needs[[2]string{n.ID, m.ID}] && needs[[2]string{m.ID, m.ID}] }) {
				want, cyclic = 0, true
			}
			if waveOf[n.ID] != want {
				t.Fatalf("node %s is in wave %d, want %d", n.ID, waveOf[n.ID], want)
			}
		}
		if problems := p.Check(); has(problems, "cycle") != cyclic || !cyclic && problems != nil {
			t.Fatalf("cyclic %v, problems %v", cyclic, problems)
		}
	})
}

func TestNodesThatShareAFileMustBeOrdered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := anyGraph(t)
		if len(p.Nodes) < 2 || p.Check() != nil {
			return
		}
		a, b, needs, hash := &p.Nodes[0], &p.Nodes[1], closure(p), p.Hash()
		a.Files = []string{rapid.SampledFrom([]string{"src/a.go", "./src/a.go", "src", "src/", "src/*.go", "src/**", ".", "src/b.go", "sr"}).Draw(t, "file")}
		b.Contract.Out = []string{"src/a.go"}
		clash := a.Files[0] != "src/b.go" && a.Files[0] != "sr" && !needs[[2]string{a.ID, b.ID}] && !needs[[2]string{b.ID, a.ID}]
		if problems := p.Check(); has(problems, "not independent") != clash {
			t.Fatalf("clash %v, problems %v", clash, problems)
		}
		if p.Hash() == hash {
			t.Fatal("a changed plan keeps its hash")
		}
	})
}

func TestANodeBesideOthersNeedsAContract(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := anyGraph(t)
		p.Nodes[0].Contract = nil
		beside := slices.ContainsFunc(p.Waves(), func(wave []string) bool { return len(wave) > 1 && slices.Contains(wave, p.Nodes[0].ID) })
		if problems := p.Check(); has(problems, "contract") != beside {
			t.Fatalf("beside others %v, problems %v", beside, problems)
		}
	})
}
