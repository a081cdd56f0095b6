package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"keel/policy"
	"keel/turn"
)

// examineAgents is red only where the default provider cannot run, or none can.
func (e *Engine) examineAgents(ctx context.Context) []Finding {
	findings := make([]Finding, len(turn.CLIs()))
	var usable atomic.Bool
	var group sync.WaitGroup
	for i, provider := range turn.CLIs() {
		group.Go(func() {
			cli := turn.Examine(ctx, provider, e.providerPaths()[provider], e.environ(), e.env())
			f := Finding{string(provider), Yellow, fmt.Sprintf("%s at %s, logged in: %s", cmp.Or(cli.Version, "does not start"), cli.Path, cli.Login), cli.Fix}
			broken := cli.Version == "" || cli.Login == "no"
			if cli.Path == "" {
				f.Health, f.Detail = Absent, "not installed"
			} else if cli.Login == "yes" {
				f.Health = Green
			}
			if !broken {
				usable.Store(true)
			} else if e.Config.Provider == f.Name || cli.Version == "" && e.providerPaths()[provider] != "" {
				f.Health = Red
			}
			findings[i] = f
		})
	}
	group.Wait()
	if e.Config.Provider == string(policy.API) {
		f := Finding{"api", Green, "the endpoint, model and key are set; they were not tried", ""}
		err := e.Ready(ctx) // The key may be a stored secret.
		if err == nil {
			_, err = e.reachOne(ctx, policy.Agent{Handle: "default", Provider: policy.API}, nil)
		}
		if err != nil {
			f.Health, f.Detail = Red, err.Error()
		}
		findings = append(findings, f)
	}
	if !usable.Load() && !slices.ContainsFunc(findings, func(f Finding) bool { return f.Health == Green }) {
		findings = append(findings, Finding{"agents", Red, "no agent CLI is installed and logged in, so only a custom command can run a session",
			"install one of the above and log in, or set default_provider to api"})
	}
	return findings
}

func (e *Engine) examineConfinement(context.Context) []Finding {
	confined, text := e.ConfinementState()
	if confined {
		return []Finding{{"confinement", Green, text, ""}}
	}
	return []Finding{{"confinement", Yellow, text, ""}}
}
