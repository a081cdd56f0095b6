package engine

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"keel/engine/check"
	"keel/engine/workspace/github"
	"keel/policy"
	"keel/policy/gate"
	"keel/turn/process"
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
	id := cmp.Or(target.Commit, process.Getenv(i.engine.environ(), "GITHUB_SHA"), "HEAD")
	if _, err := hex.DecodeString(id); err != nil || len(id) < 40 {
		commit, err := i.Repo.Resolve(ctx, id)
		if err != nil {
			return "", err
		}
		id = commit.ID
	}
	client, err := i.engine.connectGitHub(ctx, address)
	if err != nil {
		return "", err
	}
	conclusions := map[gate.Outcome]github.Conclusion{gate.Pass: github.Success, gate.Warn: github.Neutral, gate.Block: github.Failure}
	run := github.CheckRun{
		Name: "keel/verdict", Commit: id, Conclusion: conclusions[v.Verdict], Title: "keel: " + string(v.Verdict),
		Summary: policy.Fenced(policy.Clip(v.Tell(), 30_000)), Text: policy.Fenced(policy.Clip(v.Preflight.Tell(), 30_000)),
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
	host := cmp.Or(address.Host, strings.TrimPrefix(process.Getenv(i.engine.environ(), "GITHUB_SERVER_URL"), "https://"), "github.com")
	if address, err = github.ParseRemote("https://" + host + "/" + named); err != nil {
		err = fmt.Errorf("%q is no repository's name: write it as OWNER/NAME", named)
	}
	return address, err
}

// connectGitHub reaches the API that the settings name, or else that of the workflow which runs keel.
func (e *Engine) connectGitHub(ctx context.Context, address github.Repository) (*github.Client, error) {
	api := cmp.Or(e.Config.GitHub.APIURL, process.Getenv(e.environ(), "GITHUB_API_URL"))
	return github.Connect(ctx, address, github.Options{APIURL: api, Env: e.envWithCredentials()})
}
