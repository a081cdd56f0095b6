package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

func TestMoreProvidersTakeAJobToDelivery(t *testing.T) {
	t.Parallel()
	for _, provider := range []policy.Provider{policy.API, policy.Gemini, policy.OpenCode, policy.Copilot} {
		t.Run(string(provider), func(t *testing.T) {
			t.Parallel()
			w := kt.New(t, wrongFile)
			model := w.Model(provider, claimAfter("echo nearly >answer")...)
			w.Env = append(w.Env, "KEEL_PROVIDERS_API_WINDOW=4096")
			c := w.Connect()
			asks := provider == policy.API // A question costs a turn, and the CLIs take seconds to start one.
			if asks {
				model.Then(askThen("Which word?")...)
			}
			model.Then(claimAfter("echo right >answer")...)
			id := c.Open(cliJob())
			if asks {
				asked := c.Await(id, policy.Waiting)
				kt.Equal(t, "the question", asked.Question.Question, "Which word?")
				c.Answer(asked, "THE-WORD is right")
			}
			r := c.Await(id, policy.Done)
			c.Do("deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: id}, As: "fast_forward"})
			kt.Equal(t, "the checkout", w.Sh("cat answer; git status --short; git diff --name-only HEAD@{1}"+notLedger), "right\nanswer")

			requests := model.Requests()
			kt.Contains(t, requests[3].Last, "answer is nearly")
			kt.Contains(t, requests[len(requests)-1].Text, "You are @coder", "ANSWER right", "Done.")
			kt.Equal(t, "the answer reached the model", strings.Contains(requests[5].Last, "THE-WORD"), asks)
			kt.Equal(t, "the session's tokens", r.Tokens, int64(len(requests))*(modeltest.InputTokens+modeltest.OutputTokens))
			kt.Equal(t, "the cost is unknown", r.CostUSD, nil)
		})
	}
}

func apiAgent(handle, endpoint, model string, fallbacks ...string) tools.AgentIn {
	return tools.AgentIn{Handle: handle, Endpoint: &endpoint, Model: &model, Fallbacks: new(append([]string{}, fallbacks...))}
}

func TestFallbacksTakeOver(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	limited := modeltest.Start(t, append(claimAfter("echo nearly >answer"), modeltest.Fail(http.StatusTooManyRequests, map[string]string{"Retry-After": "86400"}))...)
	down := modeltest.Start(t, modeltest.Fail(http.StatusServiceUnavailable, map[string]string{"Retry-After": "3600"}))
	unpaid := modeltest.Start(t, modeltest.Fail(http.StatusPaymentRequired, nil))
	spare := modeltest.Start(t, slices.Concat(claimAfter("echo right >answer"), claimAfter("echo right >answer"))...)
	w.Env = append(w.Env, "KEEL_CONFIG="+w.Write("prices.yaml", "prices: [{model: spare-model, input: 10000, output: 20000}]"))
	c := w.Connect()
	c.Refused("put_agent", apiAgent("main", "groq", "m", "spare"), "spare")
	c.Do("put_agent", apiAgent("down", down.URL, "down-model"))
	c.Do("put_agent", apiAgent("unpaid", unpaid.URL, "unpaid-model"))
	c.Do("put_agent", apiAgent("spare", spare.URL, "spare-model"))
	c.Do("put_agent", apiAgent("main", "ollama="+limited.URL, "main-model", "down", "unpaid", "spare"))
	in := cliJob()
	in.Agent = "main"

	id := c.Open(in)
	r := c.Await(id, policy.Done)
	kt.Contains(t, c.Thread(id), "rate-limited", "overloaded", "not-logged-in", "@main goes on with its fallback: api "+spare.URL+" spare-model")
	kt.Contains(t, spare.Requests()[0].Text, "You are @main", "ANSWER right", "Change the answer", "answer is nearly")
	kt.Equal(t, "the local turn's cost", costsOf(c, id).Items[0].CostUSD, 0)
	kt.Equal(t, "the fallback's model", c.Turn(id, 5).Result.Model, "spare-model")
	kt.Equal(t, "the cost", microUSD(*r.CostUSD), 3*1_400_000)

	// The next session knows who rests, and goes straight to the one that works.
	kt.Equal(t, "the next session's turns", c.Await(c.Open(in), policy.Done).Turns, 1)
}

func TestAFallbackBillsNoKeyUnasked(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Model(policy.Claude)
	c := w.Connect()
	c.Do("put_agent", tools.AgentIn{Handle: "spare", Provider: new(policy.Claude)})
	c.Do("put_agent", tools.AgentIn{Handle: "main", Command: new(w.Agent("echo right >answer; finish")), Fallbacks: &[]string{"spare"}})
	in := cliJob()
	in.Agent = "main"
	c.Refused("open_session", in, "@spare", "auth to api_key")

	c.Do("put_agent", tools.AgentIn{Handle: "spare", Auth: new(policy.AuthAPIKey)})
	kt.Contains(t, strings.Join(c.Await(c.Open(in), policy.Done).Notices, " "), "may go on with claude, billed to an API key")
}

func TestTheAPIKeyFromTheVault(t *testing.T) {
	t.Parallel()
	const key = "the-stored-api-key"
	w := kt.New(t, wrongFile)
	model, elsewhere := modeltest.Start(t, claimAfter("env; echo right >answer")...), modeltest.Start(t)
	c := w.Connect()
	agent := apiAgent("main", model.URL, "m")
	agent.Key = new("gsk_TheKeyItself")
	c.Refused("put_agent", agent, "never the key itself")
	agent.Key = new("MY_KEY")
	c.Do("put_agent", agent)
	in := cliJob()
	in.Agent = "main"
	c.Refused("open_session", in, "keel secret set MY_KEY")

	w.SetSecret("MY_KEY", key)
	c.Await(c.Open(in), policy.Done)
	sent := model.Requests()[1]
	kt.Equal(t, "the header", sent.Header.Get("Authorization"), "Bearer "+key)
	kt.Equal(t, "the shell has the key", strings.Contains(sent.Result, "MY_KEY") || strings.Contains(sent.Text, key), false)

	agent.Endpoint = &elsewhere.URL
	c.Do("put_agent", agent)
	c.Refused("open_session", in, "keel secret grant MY_KEY")
}
