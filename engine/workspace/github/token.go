package github

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"keel/config"
	"keel/turn/process"
)

// ErrNoToken means that neither the environment nor gh has a token for the host.
var ErrNoToken = errors.New("no GitHub token")

// TokenVariables names the variables that may hold a token, for callers that keep secrets out of an environment.
func TokenVariables() []string {
	return []string{"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}
}

// token is a secret, and where it came from.
type token struct{ value, source string }

// findToken follows gh's conventions, except that an Enterprise token needs its host to be named:
// a remote alone must not draw it to a server of someone else's.
func findToken(ctx context.Context, api *url.URL, chosen bool, env []string) (token, error) {
	host := hostOf(api)
	// In a workflow, GH_TOKEN and GITHUB_TOKEN belong to the server that runs it.
	workflowHost := strings.TrimPrefix(process.Getenv(env, "GITHUB_SERVER_URL"), "https://")
	general, enterprise := TokenVariables()[:2], TokenVariables()[2:]
	var variables []string
	if !runByGitHub(host) && (chosen || strings.EqualFold(process.Getenv(env, "GH_HOST"), host)) {
		variables = enterprise
	}
	if strings.EqualFold(workflowHost, host) || workflowHost == "" && runByGitHub(host) || chosen && config.IsLoopback(api.Hostname()) {
		variables = slices.Concat(variables, general)
	}
	for _, name := range variables {
		if value := strings.TrimSpace(process.Getenv(env, name)); value != "" {
			return token{value, name}, nil
		}
	}
	if value := storedByGh(ctx, host, env); value != "" {
		return token{value, "gh's login"}, nil
	}
	hint := "set GH_HOST=" + host + " and GH_ENTERPRISE_TOKEN if it is a GitHub Enterprise server; if it is an SSH alias, set the GitHub API URL"
	if len(variables) > 0 {
		hint = "set " + variables[0]
	}
	return token{}, fmt.Errorf("%w for %s: run `gh auth login --hostname %s`, or %s", ErrNoToken, host, host, hint)
}

// storedByGh returns gh's login for host, or "" where there is none, or no gh.
func storedByGh(ctx context.Context, host string, env []string) string {
	// Given these, gh would hand them back for any host.
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(TokenVariables(), name)
	})
	out, err := process.Output(ctx, process.Spec{Path: "gh", Args: []string{"auth", "token", "--hostname=" + host}, Env: env, Timeout: 10 * time.Second})
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}
