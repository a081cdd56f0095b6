package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
	"keel/turn/modeltest"
)

// BenchmarkDueTurn runs from the moment that a check's failure makes a repair due, to that turn's first request to the model.
// The check takes two seconds. Beside it are keel with no spares, and the CLI as the peers run it: started
// when the turn is due, here with no conversation to resume, no MCP server and no sandbox.
func BenchmarkDueTurn(b *testing.B) {
	for _, provider := range []policy.Provider{policy.Claude, policy.Codex} {
		b.Run(string(provider), func(b *testing.B) {
			warm, cold := newRepairs(b, provider), newRepairs(b, provider, "KEEL_WORKER_SPARES=0")
			var ours, handOver, without, peers, rss, own samples
			for b.Loop() {
				prompted, asked := warm.repair(true, func() {
					rss, own = append(rss, warm.megabytes("Rss")), append(own, warm.megabytes("Private_Dirty"))
				})
				handOver.add(prompted)
				ours.add(asked)
				_, asked = cold.repair(false, func() {})
				without.add(asked)
				peers.add(cold.asPeers(provider))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours.at(0.5), "keel-ms")
			b.ReportMetric(handOver.at(0.5), "to-prompt-ms")
			b.ReportMetric(without.at(0.5), "no-spares-ms")
			b.ReportMetric(peers.at(0.5), "cold-ms")
			b.ReportMetric(peers.at(0.5)/ours.at(0.5), "x-cold")
			b.ReportMetric(rss.at(0.5), "spare-rss-MB")
			b.ReportMetric(own.at(0.5), "spare-private-MB")
		})
	}
}

type repairs struct {
	*kt.World
	client *kt.Client
	model  *modeltest.Model
	gate   kt.Gate
}

func newRepairs(b *testing.B, provider policy.Provider, env ...string) repairs {
	w := kt.New(b, `for d in $(seq 20); do mkdir d$d; for f in $(seq 50); do echo $d $f >d$d/f$f.txt; done; done`)
	model := w.Model(provider)
	w.Env = append(w.Env, env...)
	return repairs{w, w.Connect(), model, w.Gate("check")}
}

// next returns when the next request came, and answers it so.
func (r repairs) next(answer modeltest.Step) <-chan time.Time {
	asked := make(chan time.Time, 1)
	r.model.Then(modeltest.Decide(func(modeltest.Request) modeltest.Step {
		asked <- time.Now()
		return answer
	}))
	return asked
}

// repair returns how long after it was due the CLI had its prompt, and the model its request.
func (r repairs) repair(ahead bool, whileChecking func()) (prompted, requested time.Duration) {
	done := modeltest.Say("~~~keel-outcome\nstatus: done\n~~~")
	r.model.Then(modeltest.Shell("echo nearly >answer"), done)
	asked := r.next(modeltest.Shell("echo right >answer"))
	r.model.Then(done)
	once := filepath.Join(r.Dir, "checked")
	check := fmt.Sprintf(`if mkdir %s; then echo $$ >%[2]s/check.reached; read -r _ <%[2]s/check.open; fi; grep -x right answer`, once, r.Dir)
	id := r.client.Open(tools.OpenIn{Goal: "Put the answer right", Checks: []string{check}})
	r.gate.Reached()
	<-time.After(2 * time.Second)
	whileChecking()
	r.gate.Open()
	r.client.Await(id, policy.Done)
	must(r.T, os.Remove(once))
	result := r.client.Turn(id, 2).Result
	kt.Equal(r.T, "started ahead", result.Ahead, ahead)

	var thread resources.List[resources.ThreadLine]
	must(r.T, json.Unmarshal([]byte(r.client.Read("keel://sessions/"+id+"/thread")), &thread))
	found := slices.IndexFunc(thread.Items, func(line resources.ThreadLine) bool { return line.Kind == policy.Found })
	due := thread.Items[found].At
	return result.Spawned.Sub(due), (<-asked).Sub(due)
}

func (r repairs) asPeers(provider policy.Provider) time.Duration {
	args := []string{"-p", "--output-format", "stream-json", "--verbose"}
	if provider == policy.Codex {
		// These point it at the scripted model, and keep it off the network.
		args = []string{"exec", "--json", "-c", `model_provider="m"`, "-c", fmt.Sprintf(`model_providers.m={name="m",base_url="%s/v1",env_key="OPENAI_API_KEY"}`, r.model.URL),
			"-c", "analytics.enabled=false", "-c", "check_for_update_on_startup=false", "-c", "features={plugins=false,apps=false}", "-"}
	}
	cmd := exec.CommandContext(r.T.Context(), modeltest.CLI(r.T, provider), args...)
	cmd.Dir, cmd.Env, cmd.Stdin = r.Repo, r.Env, strings.NewReader("Put the answer right")
	asked, due := r.next(modeltest.Say("Done.")), time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		r.T.Fatalf("%v\n%s", err, out)
	}
	return (<-asked).Sub(due)
}

// megabytes adds up one kind of the agents' memory.
func (r repairs) megabytes(kind string) (total float64) {
	for _, process := range r.Agents() {
		text, _ := os.ReadFile(process + "/smaps_rollup")
		var kb float64
		_, rest, _ := strings.Cut(string(text), "\n"+kind+":")
		_, _ = fmt.Sscan(rest, &kb)
		total += kb / 1024
	}
	return total
}
