package tools

import (
	"context"

	"keel/engine/upgrade"
	"keel/policy"
	"keel/resources"
)

// Upgrading names the repository and the package of an upgrade, and caps its run.
type Upgrading struct {
	Package    string `json:"package" jsonschema_description:"As the manifest names it."`
	Version    string `json:"version,omitempty" jsonschema_description:"Default: latest."`
	MaxTests   int    `json:"maxTests,omitempty" jsonschema:"minimum=1"`
	MaxSeconds int    `json:"maxSeconds,omitempty" jsonschema:"minimum=1"`
	InProject
}

func (in Upgrading) open(ctx context.Context, c Call) (u *upgrade.Upgrader, target upgrade.Target, l upgrade.Limits, err error) {
	if target, err = upgrade.ParseTarget(in.Package, in.Version); err == nil {
		l = upgrade.Limits{MaxTests: in.MaxTests, MaxSeconds: in.MaxSeconds}
		u, err = in.upgrader(ctx, c, &l)
	}
	return u, target, l, err
}

func (p InProject) upgrader(ctx context.Context, c Call, l *upgrade.Limits) (*upgrade.Upgrader, error) {
	checkout, err := p.inspect(ctx, c)
	if err != nil {
		return nil, err
	}
	return checkout.Upgrader(ctx, l)
}

// UpgradeScopeIn is the input of upgrade_scope.
type UpgradeScopeIn struct {
	Upgrading
	Only bool `json:"scopeOnly,omitempty" jsonschema_description:"Install and run nothing."`
}

func upgradeScope() Tool {
	return define("upgrade_scope", runsCode,
		"Try an npm, Go or Python dependency upgrade on HEAD, in a throw-away worktree: recorded pins, importers, untested files, peer and engine conflicts, and the tests that it breaks. Only green is a pass.",
		func(ctx context.Context, c Call, in UpgradeScopeIn) (upgrade.Scope, error) {
			u, target, limits, err := in.open(ctx, c)
			if err != nil {
				return upgrade.Scope{}, err
			}
			s, err := u.Scope(ctx, target, in.Only, limits)
			s.Pins, s.Importers, s.Manifests = resources.Fit(s.Pins, 2500), resources.Fit(s.Importers, 2000), resources.Fit(s.Manifests, 500)
			s.BlastRadius.Files, s.Untested.Files = resources.Fit(s.BlastRadius.Files, 800), resources.Fit(s.Untested.Files, 800)
			for i := range s.Reasons {
				s.Reasons[i].Detail = policy.Clip(s.Reasons[i].Detail, 500)
			}
			s.Conflicts, s.Reasons = resources.Fit(s.Conflicts, 2000), resources.Fit(s.Reasons, 1000)
			if s.Tests != nil {
				*s.Tests = brief(*s.Tests)
			}
			return s, err
		})
}

// UpgradeRepairIn is the input of upgrade_repair.
type UpgradeRepairIn struct {
	Upgrading
	Patch       string `json:"patch,omitempty" jsonschema_description:"All your edits so far, as a unified diff against HEAD."`
	Attempt     int    `json:"attempt,omitempty" jsonschema:"minimum=1"`
	MaxAttempts int    `json:"maxAttempts,omitempty" jsonschema:"minimum=1"`
}

func upgradeRepair() Tool {
	return define("upgrade_repair", runsCode,
		"Repair an upgrade yourself. keel tests the bump with your patch and gives the next break, with its import site, changelog and past repairs. Repeat with attempt+1 until green.",
		func(ctx context.Context, c Call, in UpgradeRepairIn) (upgrade.Repair, error) {
			u, target, limits, err := in.open(ctx, c)
			if err != nil {
				return upgrade.Repair{}, err
			}
			r, err := u.Repair(ctx, target, upgrade.Attempt{Patch: in.Patch, Number: in.Attempt, Max: in.MaxAttempts}, limits)
			r.Pins, r.Manifests = resources.Fit(r.Pins, 2500), resources.Fit(r.Manifests, 500)
			r.Conflicts, r.BaseFailures = resources.Fit(r.Conflicts, 2000), resources.Fit(r.BaseFailures, 1000)
			if r.Break != nil && r.Break.Site != nil {
				r.Break.Site.Symbols = resources.Fit(r.Break.Site.Symbols, 800)
			}
			return r, err
		})
}

// UpgradeBatchIn is the input of upgrade_batch.
type UpgradeBatchIn struct {
	Targets     []string `json:"targets" jsonschema_description:"Each as package@version."`
	MaxSeconds  int      `json:"maxSeconds,omitempty" jsonschema:"minimum=1"`
	SecondsEach int      `json:"maxSecondsPerPackage,omitempty" jsonschema:"minimum=1"`
	TestsEach   int      `json:"maxTestsPerPackage,omitempty" jsonschema:"minimum=1"`
	InProject
}

func upgradeBatch() Tool {
	return define("upgrade_batch", runsCode,
		"Try many upgrades, safest first, in one time budget. Each is classed auto-merge, needs-review, blocked or not-run, with a PR proposal. Nothing is pushed.",
		func(ctx context.Context, c Call, in UpgradeBatchIn) (upgrade.Batch, error) {
			each := upgrade.Limits{MaxTests: in.TestsEach, MaxSeconds: in.SecondsEach}
			u, err := in.upgrader(ctx, c, &each)
			if err != nil {
				return upgrade.Batch{}, err
			}
			batch, err := u.Batch(ctx, in.Targets, in.MaxSeconds, each)
			return briefBatch(batch), err
		})
}

// briefBatch fits a batch to an answer. Every upgrade keeps its outcome, and the riskiest give up their words first.
func briefBatch(b upgrade.Batch) upgrade.Batch {
	for _, shorten := range []func(*upgrade.Entry){
		func(e *upgrade.Entry) {
			if e.Reason = policy.Headline(e.Reason, 120); e.Proposal != nil {
				e.Proposal.Body = ""
			}
		},
		func(e *upgrade.Entry) {
			if e.Reason = ""; e.Proposal != nil {
				e.Proposal.Branch, e.Proposal.Title = "", ""
			}
		},
		func(e *upgrade.Entry) { e.Proposal = nil },
	} {
		for i := len(b.Upgrades) - 1; i >= 0 && len(resources.Fit(b.Upgrades, 22_000)) < len(b.Upgrades); i-- {
			shorten(&b.Upgrades[i])
		}
	}
	return b
}
