package policy

import (
	"fmt"
	"time"
)

// Check is a command that keel runs to judge a tree.
type Check struct {
	Name    string `json:"name"`
	Command string `json:"command"`
	// Detected marks a suite that keel found in the repository. Any other check
	// was named by the caller or the project, and must pass whatever it did at the base.
	Detected bool `json:"detected,omitempty"`
}

// Result is what a check came to. Only Passed is a pass.
type Result string

// The results of a check.
const (
	Passed Result = "passed"
	Failed Result = "failed"
	// NoTests means that a test runner ran, and no test did.
	NoTests           Result = "no-tests"
	TimedOut          Result = "timed-out"
	RunnerUnavailable Result = "runner-unavailable"
	// EnvironmentError means that the tree could not be set up, so the check did not run.
	EnvironmentError Result = "environment-error"
)

// Failure is one failing test, or a compile or collection error.
type Failure struct {
	// Test identifies the failure across runs and across trees.
	Test  string `json:"test"`
	File  string `json:"file,omitempty"`
	Trace string `json:"trace,omitempty"`
	// AtBase says that the base commit fails this test too.
	AtBase bool `json:"at_base,omitempty"`
}

// Tally counts the tests of a run.
type Tally struct {
	Passed  int `json:"passed"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
}

// Plus adds two counts.
func (t Tally) Plus(other Tally) Tally {
	return Tally{Passed: t.Passed + other.Passed, Failed: t.Failed + other.Failed, Skipped: t.Skipped + other.Skipped}
}

// Tell gives the counts in words.
func (t Tally) Tell() string {
	return fmt.Sprintf("%d passed, %d failed, %d skipped", t.Passed, t.Failed, t.Skipped)
}

// Evidence is a check's result, sealed with the git tree that it ran on.
type Evidence struct {
	Check    Check  `json:"check"`
	Tree     string `json:"tree"`
	Result   Result `json:"result"`
	ExitCode int    `json:"exit_code"`
	// Tests is nil where the output is not that of a known test runner.
	Tests    *Tally    `json:"tests,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	// OnlyAtBase says that the check failed, and only in ways in which the base fails too.
	OnlyAtBase bool `json:"only_at_base,omitempty"`
	// FailsAtBase says that the check fails on the base too, in whatever way.
	FailsAtBase bool `json:"fails_at_base,omitempty"`
	// Flaky lists tests that both failed and passed on this tree, and were discounted.
	Flaky []string `json:"flaky,omitempty"`
	// Warnings fail nothing, and Screenshot is the path of a PNG. Both come from the browser check.
	Warnings   []string `json:"warnings,omitempty"`
	Screenshot string   `json:"screenshot,omitempty"`
	// Detail gives the cause of a result in one sentence.
	Detail string `json:"detail,omitempty"`
	// Output is the part of the output that matters, with any cut marked.
	Output string `json:"output,omitempty"`
	// Log is the path of the whole output.
	Log      string        `json:"log,omitempty"`
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration"`
}

// Proof is all that keel found out about one commit.
type Proof struct {
	Tree     string     `json:"tree"`
	Evidence []Evidence `json:"evidence,omitempty"`
	// Weakened lists the ways in which the change makes its own checks easier to pass.
	Weakened []string `json:"weakened,omitempty"`
	// Constraints names the ledger's constraints that cover the change.
	Constraints []string `json:"constraints,omitempty"`
	// Reproduced lists the change's tests that fail on the base, where that was asked for.
	Reproduced []string `json:"reproduced,omitempty"`
}

// Setup says how a worktree gets its dependencies.
type Setup struct {
	// Command replaces the defaults for the repository's languages.
	Command string `json:"command,omitempty"`
	// Copy lists ignored files of the user's checkout, such as .env, as globs.
	Copy []string `json:"copy,omitempty"`
	// Writable lists paths outside the worktree that turns and checks may write to.
	Writable []string `json:"writable,omitempty"`
}

// Commit is a git commit and its tree.
type Commit struct {
	ID   string `json:"id"`
	Tree string `json:"tree"`
}

// Tell says in one line what a check came to.
func (e Evidence) Tell() string {
	line := fmt.Sprintf("%s in %s", e.Result, e.Duration.Round(time.Millisecond))
	if e.Tests != nil {
		line += " (" + e.Tests.Tell() + ")"
	}
	return line
}
