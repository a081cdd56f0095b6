package e2e

import (
	"bytes"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

// eachCLI runs a test with the real claude and with the real codex, each against its own scripted model.
func eachCLI(t *testing.T, test func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider)) {
	t.Parallel()
	for _, provider := range []policy.Provider{policy.Claude, policy.Codex} {
		t.Run(string(provider), func(t *testing.T) {
			t.Parallel()
			w := kt.New(t, wrongFile)
			test(t, w, w.Model(provider), provider)
		})
	}
}

func cliJob() tools.OpenIn {
	return tools.OpenIn{Goal: "Put the ANSWER right", Checks: []string{isRight}}
}

// claimAfter is a turn of three requests that runs a command and claims to be done.
func claimAfter(command string) []modeltest.Step {
	return []modeltest.Step{
		modeltest.Shell(command),
		modeltest.Call("finish", tools.FinishIn{Status: policy.OutcomeDone, Summary: "Change the answer"}),
		modeltest.Say("Done."),
	}
}

func askThen(question string) []modeltest.Step {
	return []modeltest.Step{modeltest.Call("ask", tools.AskIn{Question: question}), modeltest.Say("Asked.")}
}

// pricedModel gives the session a model of which each scripted request costs 1.40 USD.
func pricedModel(w *kt.World, in *tools.OpenIn) {
	in.Model = "priced"
	w.Configure("prices: [{model: priced, input: 10000, output: 20000}]")
}

type costSheet struct {
	Agents, Items []struct {
		CostUSD      float64 `json:"cost_usd"`
		InputTokens  int64   `json:"input_tokens"`
		OutputTokens int64   `json:"output_tokens"`
		FirstOutput  float64 `json:"first_output_ms"`
		Ending       policy.Ending
	}
}

func costsOf(c *kt.Client, session string) costSheet {
	return kt.Decode[costSheet](c.T, c.Read("keel://sessions/"+session+"/cost"))
}

func microUSD(usd float64) int64 { return int64(math.Round(usd * 1e6)) }

func TestRealCLIsTakeAJobToDelivery(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, provider policy.Provider) {
		model.Then(slices.Concat(claimAfter("echo nearly >answer"), askThen("Which word?"), claimAfter("echo right >answer"))...)
		in := cliJob()
		if provider == policy.Codex { // claude names its own price.
			pricedModel(w, &in)
		}
		// Field fault 11. Turns and checks share one environment.
		w.Env, in.Checks = append(w.Env, "CLAUDECODE=1"), append(in.Checks, `test -z "$CLAUDECODE"`)
		c := w.Connect()
		id := c.Open(in)
		asked := c.Await(id, policy.Waiting)
		kt.Equal(t, "the question", asked.Question.Question, "Which word?")
		c.Answer(asked, "THE-WORD is right")
		r := c.Await(id, policy.Done)
		kt.Equal(t, "the proved tree", r.Tree, w.Sh("git rev-parse "+r.Branch+"^{tree}"))
		c.Do("deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: id}, As: "fast_forward"})
		kt.Equal(t, "the checkout", w.Sh("cat answer; git status --short"), "right")

		requests := model.Requests()
		if len(requests) != 8 {
			t.Fatalf("%d requests\n%s", len(requests), c.Thread(id))
		}
		kt.Contains(t, requests[3].Last, "answer is nearly")
		kt.Contains(t, requests[5].Last, "THE-WORD")
		kt.Contains(t, requests[5].Text, "ANSWER right", "Done.", "Asked.")

		sheet := costsOf(c, id)
		perRequest := map[policy.Provider]int64{policy.Claude: microUSD(sheet.Items[0].CostUSD / 3), policy.Codex: 1_400_000}[provider]
		if perRequest <= 0 || r.CostUSD == nil || len(sheet.Items) != 3 {
			t.Fatalf("the costs are %+v", sheet)
		}
		for i, count := range []int64{3, 2, 3, 8} {
			line := append(sheet.Items, sheet.Agents...)[i]
			kt.Equal(t, "tokens in, tokens out and cost", [3]int64{line.InputTokens, line.OutputTokens, microUSD(line.CostUSD)},
				[3]int64{count * modeltest.InputTokens, count * modeltest.OutputTokens, count * perRequest})
			kt.Equal(t, "has a time to first output", line.FirstOutput > 0, true)
		}
		kt.Equal(t, "the session's cost", microUSD(*r.CostUSD), 8*perRequest)
		kt.Equal(t, "the session's tokens", r.Tokens, 8*(modeltest.InputTokens+modeltest.OutputTokens))
	})
}

// Field fault 7.
func TestRealCLIsRecoverFromAStaleConversation(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, _ policy.Provider) {
		model.Then(slices.Concat(askThen("WHICH-WORD?"), claimAfter("echo right >answer"))...)
		c := w.Connect()
		id := c.Open(cliJob())
		asked := c.Await(id, policy.Waiting)
		// The next turn's CLI makes these folders before it starts, and will then have lost them too.
		kt.Eventually(t, "a spare waits", func() bool { return runtime.GOOS != "linux" || len(w.Agents()) > 0 })
		for _, conversations := range []string{"projects", "sessions"} {
			if err := os.RemoveAll(filepath.Join(settingsFolder(w), conversations)); err != nil {
				t.Fatal(err)
			}
		}
		c.Answer(asked, "THE-WORD")
		c.Await(id, policy.Done)

		kt.Contains(t, c.Thread(id), "stored conversation is gone")
		kt.Contains(t, model.Requests()[2].Last, "ANSWER right", "WHICH-WORD?", "THE-WORD")
		kt.Equal(t, "the second turn", c.Turn(id, 2).Result.Ending, policy.StaleConversation)
		kt.Equal(t, "the dead id is kept", c.Turn(id, 3).Result.Conversation.ID == c.Turn(id, 1).Result.Conversation.ID, false)
	})
}

func settingsFolder(w *kt.World) string {
	return w.Getenv("CLAUDE_CONFIG_DIR") + w.Getenv("CODEX_HOME") // One of them is set.
}

func TestRealCLIsTakeAnInterruptingMessageWithAnImage(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, _ policy.Provider) {
		held, reached, _ := modeltest.Hold(modeltest.Say("Too late."))
		model.Then(append([]modeltest.Step{modeltest.Shell("echo kept >notes"), held}, claimAfter("echo right >answer")...)...)
		var picture bytes.Buffer
		if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 40))); err != nil {
			t.Fatal(err)
		}
		c := w.Connect()
		id := c.Open(cliJob())
		<-reached
		c.Do("send_message", tools.MessageIn{
			OfSession: tools.OfSession{Session: id}, Text: "LOOK at this", Interrupt: true,
			Files: tools.Files{Inline: []tools.Inline{{Name: "screen.png", Data: picture.Bytes()}}},
		})
		r := c.Await(id, policy.Done)

		next := model.Requests()[2]
		kt.Contains(t, next.Last, "LOOK at this")
		kt.Equal(t, "images", next.Images, 1)
		kt.Equal(t, "the first turn", c.Turn(id, 1).Result.Ending, policy.Interrupted)
		kt.Equal(t, "the branch's files", w.Sh("git ls-tree --name-only "+r.Branch), "answer\nnotes")
		kt.Equal(t, "tokens", r.Tokens, 4*(modeltest.InputTokens+modeltest.OutputTokens))
	})
}

// Field fault 10.
func TestClaudesDenialBecomesADecision(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	outside := filepath.Join(w.Dir, "outside.txt")
	write := modeltest.CallTool("Write", struct {
		Path    string `json:"file_path"`
		Content string `json:"content"`
	}{outside, "right\n"})
	w.Model(policy.Claude, append([]modeltest.Step{write, modeltest.Say("I was not allowed to."), write}, claimAfter("cat "+outside+" >answer")...)...)
	c := w.Connect()
	id := c.Open(cliJob())
	r := c.Await(id, policy.Waiting)
	kt.Equal(t, "the decision", r.Kind, policy.DecidePermission)
	kt.Contains(t, r.Question.Question, outside)
	if _, err := os.Stat(outside); err == nil {
		t.Error("the file was written before it was allowed")
	}
	c.Answer(r, policy.Allow)
	c.Await(id, policy.Done)
}

func TestRealCLIsStopAtTheBudgetWithinATurn(t *testing.T) {
	eachCLI(t, func(t *testing.T, w *kt.World, model *modeltest.Model, _ policy.Provider) {
		in := cliJob()
		pricedModel(w, &in)
		in.BudgetUSD = new(5.0)
		// Output is counted last, so the request is whole when it passes the budget.
		model.Then(modeltest.Shell("sleep 600").Using(policy.Usage{OutputTokens: 300}))
		c := w.Connect()
		id := c.Open(in)
		r := c.Await(id, policy.Waiting)
		kt.Equal(t, "the decision", r.Kind, policy.DecideBudget)
		kt.Equal(t, "the cost", microUSD(*r.CostUSD), 6_000_000)

		model.Then(claimAfter("echo right >answer")...)
		c.Answer(r, policy.Continue)
		kt.Equal(t, "the cost at the end", microUSD(*c.Await(id, policy.Done).CostUSD), 6_000_000+3*1_400_000)
	})
}

// fieldOf reads a string from a tool's result, as a CLI passes it to its model.
func fieldOf(result, name string) string {
	return regexp.MustCompile(`"` + name + `": ?"([^"]*)"|$`).FindStringSubmatch(result)[1]
}
