package server

import (
	"context"
	"os"
	"slices"

	"keel/config/progress"
	"keel/engine"
	"keel/server/clients"
)

// Diagnosis is the doctor's report.
type Diagnosis struct {
	// Healthy says that no finding is red.
	Healthy  bool             `json:"healthy"`
	Findings []engine.Finding `json:"findings"`
}

// Doctor examines all that the engine needs, and keel's registration with the clients on this machine.
func (s *Server) Doctor(ctx context.Context) Diagnosis {
	defer progress.Begin(ctx, "Examining this machine").End()
	findings := append(s.Engine.Examine(ctx), registrations()...)
	return Diagnosis{!slices.ContainsFunc(findings, func(f engine.Finding) bool { return f.Health == engine.Red }), findings}
}

// registrations asks what `keel init` would change.
func registrations() (findings []engine.Finding) {
	home, _ := os.UserHomeDir() // Register says what is wrong with either.
	self, _ := os.Executable()
	results, err := clients.Register(clients.Options{Home: home, Command: self, Env: os.Environ(), DryRun: true})
	for _, r := range results {
		f := engine.Finding{Name: "registration", Health: engine.Yellow, Fix: "keel init --client " + r.Client}
		switch {
		case r.File == "":
			continue
		case r.Status == clients.Unchanged:
			f.Health, f.Detail, f.Fix = engine.Green, r.Client+" starts this keel", ""
		case r.Status == clients.Added:
			f.Detail = r.Client + " does not know keel, unless a project's own file names it"
		case r.Status == clients.Updated:
			f.Detail = r.Client + " starts another keel, or starts it otherwise: " + r.File
		default:
			f.Detail, f.Fix = r.Client+": "+r.File+": "+r.Detail, ""
		}
		findings = append(findings, f)
	}
	if len(findings) == 0 && err != nil {
		return []engine.Finding{{Name: "registration", Health: engine.Absent, Detail: err.Error()}}
	}
	return findings
}
