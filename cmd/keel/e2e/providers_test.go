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
	for _, provider := range []policy.Provider{policy.API} {
		t.Run(string(provider), func(t *testing.T) {
			t.Parallel()
			w := kt.New(t, wrongFile)
			model := w.Model(provider, slices.Concat(claimAfter("echo nearly >answer"), askThen("Which word?"), claimAfter("echo right >answer"))...)
			in := cliJob()
			if provider == policy.API {
				w.Env = append(w.Env, "KEEL_PROVIDERS_API_WINDOW=4096")
			}
			c := w.Connect()
			id := c.Open(in)
			asked := c.Await(id, policy.Waiting)
			kt.Equal(t, "the question", asked.Question.Question, "Which word?")
			c.Answer(asked, "THE-WORD is right")
			r := c.Await(id, policy.Done)
			c.Do("deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: id}, As: "fast_forward"})
			kt.Equal(t, "the checkout", w.Sh("cat answer; git status --short"), "right")

			requests := model.Requests()
			if len(requests) != 8 {
				t.Fatalf("%d requests\n%s", len(requests), c.Thread(id))
			}
			kt.Contains(t, requests[3].Last, "answer is nearly")
			kt.Contains(t, requests[5].Text, "ANSWER right", "Done.", "Asked.", "THE-WORD")
			kt.Equal(t, "the session's tokens", r.Tokens, 8*(modeltest.InputTokens+modeltest.OutputTokens))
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
