package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"keel/config"
	"keel/engine/workspace/github"
	"keel/policy"
	"keel/store"
	"keel/turn"
	"keel/turn/process"
)

// terms are the settings of the process that opens a keelai session. keelai's calls run
// in the worker, whose own settings are those of whoever happened to start it.
type terms struct {
	Toolsets             []string
	Provider, Auth       string
	Providers            config.Providers
	Prices               []config.Price
	Limits               config.Limits
	GitHub               config.GitHub
	MaxTests, MaxSeconds int
}

// deputize gives a keelai session what it needs to act in its opener's place.
func (e *Engine) deputize(s *policy.Session) (err error) {
	if s.Workflow.Kind != policy.Talk {
		return errors.New("keelai supervises and does no coding job itself: leave out workflow, and ask it to open the session")
	}
	if e.Caller.Scoped() {
		return errors.New("keelai supervises every project, and this token is for some only: choose another agent")
	}
	s.SetFundAside()
	s.Secrets = slices.Concat(s.Secrets, turn.Secrets(e.environ(), e.env()))
	for _, name := range github.TokenVariables() {
		if process.Getenv(e.environ(), name) != "" {
			s.Secrets = append(s.Secrets, name)
		}
	}
	c := e.Config
	s.Settings, err = json.Marshal(terms{c.Toolsets, c.Provider, c.Auth, c.Providers, c.Prices, c.Limits, c.GitHub, c.MaxTests, c.MaxSeconds})
	return err
}

// Deputy returns the engine as the opener of a keelai session had it: with that environment, settings and project.
func (e *Engine) Deputy(s policy.Session) (*Engine, error) {
	var t terms
	if err := json.Unmarshal(s.Settings, &t); err != nil {
		return nil, fmt.Errorf("read the settings of session %s: %w", s.ID, err)
	}
	deputy := *e
	c := &deputy.Config
	c.Toolsets, c.Provider, c.Auth, c.Providers, c.Prices = t.Toolsets, t.Provider, t.Auth, t.Providers, t.Prices
	c.Limits, c.GitHub, c.MaxTests, c.MaxSeconds = t.Limits, t.GitHub, t.MaxTests, t.MaxSeconds
	c.Confinement = config.Confinement{Enabled: !s.Confinement.Off, Writable: s.Confinement.Writable, Hidden: s.Confinement.Hidden}
	secrets, _ := secretValues(s.Secrets)
	deputy.env = func() []string { return slices.Clip(s.Env) }
	deputy.environ = func() []string { return slices.Concat(s.Env, secrets) }
	deputy.Caller = policy.Caller{Name: s.Token}
	deputy.named, deputy.funder, deputy.serving = s.Project.Path, &s, true
	return &deputy, nil
}

// actor is who acts through this engine, as far as the engine knows.
func (e *Engine) actor() policy.Actor {
	if e.funder != nil {
		return policy.Keelai
	}
	return policy.Supervisor
}

func (e *Engine) systemMap(s policy.Session) (string, error) {
	deputy, err := e.Deputy(s)
	if err != nil {
		return "", err
	}
	return e.endpoint.SystemMap(deputy)
}

// fundedBudget is the budget of a session that keelai opens.
func (e *Engine) fundedBudget(asked *float64, workflow policy.Workflow) *float64 {
	return cmp.Or(asked, workflow.BudgetUSD, new(min(e.funder.Fund.Portion(), e.Config.Limits.BudgetUSD)))
}

// fund charges a session that keelai opens to keelai's own, in the transaction that creates it.
func (e *Engine) fund(ctx context.Context, tx store.Tx, opened policy.Session) error {
	if e.funder == nil {
		return nil
	}
	c := &change{Tx: tx}
	if err := c.load(ctx, e.funder.ID); err != nil {
		return err
	}
	if err := c.session.Fund.Give(opened.Limits.BudgetUSD); err != nil {
		return err
	}
	return c.step(ctx, policy.Event{Kind: policy.Noted, Text: fmt.Sprintf("keelai opened session %s, with %.4g USD of its fund.", opened.ID, opened.Limits.BudgetUSD)})
}
