package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	api "github.com/google/go-github/v93/github"

	"keel/config/scrub"
)

// Conclusion is how a check run ended.
type Conclusion string

// The conclusions that keel gives. Only Failure stops a merge.
const (
	Success Conclusion = "success"
	Neutral Conclusion = "neutral"
	Failure Conclusion = "failure"
)

// CheckRun is a finished check of one commit.
type CheckRun struct {
	Name, Commit string
	Conclusion   Conclusion
	Title        string
	// Summary and Text are Markdown, of at most 65535 bytes each.
	Summary, Text string
}

// Publish adds a check run to its commit, and returns its URL. GitHub shows the last one of each name.
func (c *Client) Publish(ctx context.Context, run CheckRun) (string, error) {
	scrub.Value(&run)
	created, _, err := c.api.Checks.CreateCheckRun(ctx, c.repo.Owner, c.repo.Name, api.CreateCheckRunOptions{
		Name: run.Name, HeadSHA: run.Commit, Status: new("completed"), Conclusion: new(string(run.Conclusion)),
		Output: &api.CheckRunOutput{Title: &run.Title, Summary: &run.Summary, Text: &run.Text},
	})
	if refusal, ok := errors.AsType[*api.ErrorResponse](err); ok {
		switch refusal.Response.StatusCode {
		case http.StatusForbidden:
			return "", fmt.Errorf("GitHub denied the token from %s a check run in %s (%s): use a workflow's or an app's token with the permission checks: write",
				c.tokenSource, c.repo, reasonOf(refusal))
		case http.StatusUnprocessableEntity:
			return "", fmt.Errorf("GitHub refused the check run (%s): check that %s is pushed to %s", reasonOf(refusal), run.Commit, c.repo)
		}
	}
	if err != nil {
		return "", c.explain(err)
	}
	return created.GetHTMLURL(), nil
}
