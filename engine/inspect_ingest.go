package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keel/config/progress"
	"keel/config/scrub"
	"keel/engine/ledger"
	"keel/engine/ledger/adr"
	"keel/engine/ledger/flaky"
	"keel/engine/ledger/threads"
	"keel/engine/workspace/github"
	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// Sources says what to ingest.
type Sources struct {
	Repository string `json:"repo,omitempty" jsonschema_description:"OWNER/NAME. Default: origin."`
	MaxPages   int    `json:"max_pages,omitempty" jsonschema:"minimum=1"`
	flaky.Reports
}

// Ingested is what each source gave.
type Ingested struct {
	ADRs    *adr.Ingested     `json:"adrs,omitempty"`
	GitHub  *threads.Ingested `json:"github,omitempty"`
	Reports *flaky.Ingested   `json:"reports,omitempty"`
	Note    string            `json:"note,omitempty"`
}

// Ingest reads JUnit reports if any are named, and otherwise the ADRs and GitHub's threads.
func (i Inspection) Ingest(ctx context.Context, l *ledger.Ledger, from Sources) (done Ingested, err error) {
	defer progress.Begin(ctx, "Reading the sources").End()
	e := i.engine
	if len(from.Paths) > 0 {
		reports, err := i.Runs().Ingest(ctx, from.Reports)
		return Ingested{Reports: &reports}, err
	}
	adrs, err := adr.Ingest(ctx, l)
	if done.ADRs = &adrs; err != nil {
		return done, err
	}
	var client *github.Client
	address, err := i.onGitHub(ctx, from.Repository)
	if err == nil {
		client, err = e.connectGitHub(ctx, address)
	}
	if err != nil && from.Repository == "" {
		done.Note = "No pull request was read: " + err.Error()
		return done, nil
	} else if err != nil {
		return done, err
	}
	pulls, err := threads.Ingest(ctx, l, client, cmp.Or(from.MaxPages, e.Config.IngestMaxPages, 10))
	if done.GitHub = &pulls; !pulls.Complete {
		done.Note = "There are more pull requests: ingest again, after retry_at if that is set."
	}
	return done, err
}

// Mine has a model extract records from the ingested threads. service is ollama, anthropic, openai or any endpoint of the api provider.
func (i Inspection) Mine(ctx context.Context, l *ledger.Ledger, service string, m threads.Mining) (_ threads.Mined, err error) {
	e := i.engine
	defaults := map[string]string{"ollama": "llama3.2", "anthropic": "claude-haiku-4-5"}
	model := cmp.Or(e.Config.MinerModel, defaults[service])
	if model == "" {
		return threads.Mined{}, fmt.Errorf("%.100q has no default model: set KEEL_MINER_MODEL, or use --model ollama or anthropic", service)
	}
	if m.Client, err = e.modelClient(service, model); err != nil {
		return threads.Mined{}, err
	}
	defer m.Client.Close()
	m.Ceiling = policy.Allowance{BudgetUSD: e.Config.Limits.BudgetUSD, Tokens: e.Config.Limits.Tokens}
	return threads.Mine(ctx, l, m)
}

func (e *Engine) embed(ctx context.Context, texts []string) ([][]float32, error) {
	client, err := e.modelClient(cmp.Or(e.Config.EmbedEndpoint, "ollama"), e.Config.EmbedModel)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	texts = slices.Clone(texts)
	scrub.Value(&texts)
	return client.Embed(ctx, texts)
}

// modelClient reaches a service by the names and variables that TensorGreed/keel has, with a key from the environment.
func (e *Engine) modelClient(service, model string) (*chat.Client, error) {
	env, agent := e.environ(), policy.Agent{Endpoint: service, Model: model}
	versioned := func(root string) string { return strings.TrimSuffix(strings.TrimRight(root, "/"), "/v1") + "/v1" }
	switch service {
	case "ollama":
		if e.Config.OllamaURL != "" {
			agent.Endpoint += "=" + versioned(e.Config.OllamaURL)
		}
	case "anthropic":
		agent.Endpoint, agent.Key = versioned(cmp.Or(process.Getenv(env, "ANTHROPIC_BASE_URL"), "https://api.anthropic.com")), "ANTHROPIC_API_KEY"
	case "openai":
		agent.Endpoint, agent.Key = cmp.Or(e.Config.OpenAIBaseURL, "https://api.openai.com/v1"), "OPENAI_API_KEY"
	}
	endpoint, err := chat.Resolve(agent)
	key := process.Getenv(env, endpoint.Key)
	if err == nil && endpoint.Key != "" && key == "" {
		err = errors.New(service + " needs a key: set " + endpoint.Key)
	}
	if err != nil {
		return nil, err
	}
	client, err := chat.New(agent, key, env)
	if err == nil {
		client.Prices = e.prices()
	}
	return client, err
}
