package engine

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"strings"

	"keel/engine/check"
	"keel/engine/workspace/github"
	"keel/policy"
	"keel/policy/gate"
)

// CheckTarget says where on GitHub a verdict goes.
type CheckTarget struct {
	// Repository is OWNER/NAME. Empty means that of the remote origin.
	Repository string
	// Commit defaults to GITHUB_SHA, and then to HEAD.
	Commit string
}

// Publish shows a verdict as a GitHub check run, with the caller's own credentials, and returns its URL.
func (i Inspection) Publish(ctx context.Context, v check.Verdict, target CheckTarget) (string, error) {
	address, err := i.onGitHub(ctx, target.Repository)
	if err != nil {
		return "", err
	}
	// A pull request's head need not have been fetched.
	id := cmp.Or(target.Commit, os.Getenv("GITHUB_SHA"), "HEAD")
	if _, err := hex.DecodeString(id); err != nil || len(id) < 40 {
		commit, err := i.Repo.Resolve(ctx, id)
		if err != nil {
			return "", err
		}
		id = commit.ID
	}
	client, err := github.Connect(ctx, address, github.Options{
		APIURL: cmp.Or(i.engine.Config.GitHub.APIURL, os.Getenv("GITHUB_API_URL")), Env: append(os.Environ(), i.engine.env()...),
	})
	if err != nil {
		return "", err
	}
	conclusions := map[gate.Outcome]github.Conclusion{gate.Pass: github.Success, gate.Warn: github.Neutral, gate.Block: github.Failure}
	run := github.CheckRun{
		Name: "keel/verdict", Commit: id, Conclusion: conclusions[v.Verdict], Title: "keel: " + string(v.Verdict),
		Summary: policy.Fenced(policy.Clip(TellVerdict(v), 30_000)), Text: policy.Fenced(policy.Clip(TellPreflight(v.Preflight), 30_000)),
	}
	return client.Publish(ctx, run)
}

// onGitHub takes the host from the remote origin even where the repository is named.
func (i Inspection) onGitHub(ctx context.Context, named string) (address github.Repository, err error) {
	url, err := i.Repo.RemoteURL(ctx, "origin")
	if err == nil {
		address, err = github.ParseRemote(url)
	}
	if named == "" {
		if err != nil {
			err = fmt.Errorf("%s has no remote origin on GitHub: pass --repo OWNER/NAME", i.Repo.Root)
		}
		return address, err
	}
	host := cmp.Or(address.Host, strings.TrimPrefix(os.Getenv("GITHUB_SERVER_URL"), "https://"), "github.com")
	if address, err = github.ParseRemote("https://" + host + "/" + named); err != nil {
		err = fmt.Errorf("%q is no repository's name: write it as OWNER/NAME", named)
	}
	return address, err
}

// TellVerdict gives a verdict and its reasons in words.
func TellVerdict(v check.Verdict) string {
	lines := []string{fmt.Sprintf("verdict: %s (%d changed, blast radius %d)", v.Verdict, v.Preflight.Changed, v.BlastRadius)}
	for _, reason := range v.Reasons {
		lines = append(lines, fmt.Sprintf("  %-5s  %s: %s", reason.Outcome, reason.Rule, reason.Detail))
	}
	return strings.Join(lines, "\n")
}

// TellPreflight gives a preflight in words, with its failures in full.
func TellPreflight(p check.Preflight) string {
	var lines []string
	say := func(indent int, text string) {
		for line := range strings.Lines(strings.TrimSpace(text)) {
			lines = append(lines, strings.TrimRight(strings.Repeat(" ", indent)+line, " \n"))
		}
	}
	say(0, fmt.Sprintf("tests: %s. %s", p.Status, p.Detail))
	if len(p.Runs) > 0 {
		say(2, fmt.Sprintf("%d of %d test files on tree %.12s: %d passed, %d failed, %d skipped",
			p.Selected-p.Dropped, p.Total, p.Tree, p.Tests.Passed, p.Tests.Failed, p.Tests.Skipped))
	}
	if p.Dropped > 0 {
		say(2, fmt.Sprintf("the cap left out %d more", p.Dropped))
	}
	for _, run := range p.Runs {
		say(2, fmt.Sprintf("%s: %s in %.2fs%s", run.Name, run.Result, run.Seconds, map[bool]string{true: " (cached)"}[run.Cached]))
		if say(4, run.Output); run.Result != policy.Passed && run.Log != "" {
			say(4, "log: "+run.Log)
		}
	}
	for _, f := range p.Failures {
		if say(0, "FAIL "+f.Test); len(f.Via) > 1 {
			say(2, "via "+strings.Join(f.Via, " -> "))
		}
		say(4, f.Trace)
	}
	for _, f := range p.BaseFailures {
		say(0, "fails at the base too: "+f.Test)
	}
	for _, test := range p.Flaky {
		say(0, "flaky, discounted: "+test)
	}
	return strings.Join(lines, "\n")
}
