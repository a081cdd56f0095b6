package gate

import (
	"fmt"
	"math"
)

// Jump is how far a version moves.
type Jump string

// The jumps. Below 1.0, a minor version counts as a major one.
const (
	Major   Jump = "major"
	Minor   Jump = "minor"
	Patch   Jump = "patch"
	Unknown Jump = "unknown"
)

// Exposure is how much of a repository an upgrade can hurt.
type Exposure struct {
	// Files counts the source files, Reached those that depend on the package, and Untested those of them that no test reaches.
	Files, Reached, Untested int
	Jump                     Jump
	// Decisions counts the records that bear on the package.
	Decisions int
}

// Risk runs from 0 to 1.
func (e Exposure) Risk() float64 {
	share := func(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }
	jump := map[Jump]float64{Major: 1, Unknown: 0.8, Minor: 0.4, Patch: 0.1}[e.Jump]
	risk := 0.4*share(e.Reached, e.Files) + 0.3*share(e.Untested, e.Reached) + 0.2*jump + 0.1*float64(min(e.Decisions, 1))
	return math.Round(risk*1000) / 1000
}

// Class is what is to be done with an upgrade.
type Class string

// The classes.
const (
	AutoMerge   Class = "auto-merge"
	NeedsReview Class = "needs-review"
	Blocked     Class = "blocked"
	NotRun      Class = "not-run"
	Held        Class = "pinned"
	UpToDate    Class = "up-to-date"
)

// Tried is what is known of an upgrade once it has been tried.
type Tried struct {
	Exposure
	// Verdict is Pass only if the tests ran and passed with nothing to warn of. Why explains any other.
	Verdict Outcome
	Why     string
	// Reserved is the entry of upgrades.alwaysReview that names the package.
	Reserved Glob
}

// Classify lets an upgrade merge unseen only if the policy allows it, and tests vouch for all that it reaches.
func (u Upgrades) Classify(t Tried) (Class, string) {
	switch {
	case t.Verdict == Block:
		return Blocked, t.Why
	case t.Verdict != Pass:
		return NeedsReview, t.Why
	case t.Reserved != "":
		return NeedsReview, fmt.Sprintf("The tests pass, and upgrades.alwaysReview lists %s.", t.Reserved)
	case t.Decisions > 0:
		return NeedsReview, "The tests pass, and a recorded decision bears on the package."
	case t.Reached == 0:
		return NeedsReview, "The tests pass, but no file imports the package, so they may not have used it."
	case t.Untested > 0:
		return NeedsReview, fmt.Sprintf("The tests pass, but none reaches %d of the files that depend on the package.", t.Untested)
	case !u.AutoMergeOnGreen:
		return NeedsReview, "The tests pass. " + File + " does not set upgrades.autoMergeOnGreen."
	}
	return AutoMerge, "The tests pass, and reach every file that depends on the package."
}
