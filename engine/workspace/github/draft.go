package github

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	api "github.com/google/go-github/v93/github"

	"keel/config/scrub"
	"keel/policy"
)

// GitHub's limits, in characters.
const (
	maxTitle = 256
	maxBody  = 65536
)

// PullRequest is a request to merge one pushed branch into another of the same repository.
type PullRequest struct {
	Head string
	// Base defaults to the repository's default branch.
	Base string
	// Title is cut to its first line, and defaults to Head.
	Title string
	// Body is Markdown. What exceeds GitHub's limit is cut from its end.
	Body string
}

// Opened is a pull request on GitHub.
type Opened struct {
	Number int    `json:"number"`
	URL    string `json:"url"`
	// Created is false where one was open already, and was updated.
	Created bool `json:"created"`
}

// OpenDraft opens a draft, or updates the title and body of the pull request that is open for the head.
// It leaves the base and the draft state of that one as people have set them. It is safe to repeat.
func (c *Client) OpenDraft(ctx context.Context, request PullRequest) (Opened, error) {
	if request.Head == "" {
		return Opened{}, errors.New("a pull request needs a head: name the pushed branch")
	}
	scrub.Value(&request)
	request.Title = policy.Headline(cmp.Or(strings.TrimSpace(request.Title), request.Head), maxTitle)
	request.Body = fitBody(request.Body)
	opened, err := c.openDraft(ctx, request)
	if err != nil {
		return Opened{}, c.explain(err)
	}
	return opened, nil
}

func (c *Client) openDraft(ctx context.Context, request PullRequest) (Opened, error) {
	// After a transfer the remote's URL still works, but a search by head needs the new owner.
	repo, _, err := c.api.Repositories.Get(ctx, c.repo.Owner, c.repo.Name)
	if err != nil {
		return Opened{}, err
	}
	if updated, err := c.update(ctx, repo, request); err != nil || updated.Number != 0 {
		return updated, err
	}
	pull, _, err := c.api.PullRequests.Create(ctx, repo.GetOwner().GetLogin(), repo.GetName(), api.CreatePullRequest{
		Head: request.Head, Base: cmp.Or(request.Base, repo.GetDefaultBranch()), Title: &request.Title, Body: &request.Body, Draft: new(true),
	})
	if mayHaveLanded(err) {
		if updated, _ := c.update(ctx, repo, request); updated.Number != 0 {
			return updated, nil
		}
	}
	return Opened{Number: pull.GetNumber(), URL: pull.GetHTMLURL(), Created: true}, err
}

// update rewrites the open pull request of the head, and returns the zero value where there is none.
func (c *Client) update(ctx context.Context, repo *api.Repository, request PullRequest) (Opened, error) {
	owner, name := repo.GetOwner().GetLogin(), repo.GetName()
	pulls, _, err := c.api.PullRequests.List(ctx, owner, name, &api.PullRequestListOptions{State: "open", Head: owner + ":" + request.Head})
	// GitHub ignores a filter that it cannot read, and someone else's pull request must never be rewritten.
	i := slices.IndexFunc(pulls, func(pull *api.PullRequest) bool {
		return pull.GetHead().GetRef() == request.Head && pull.GetHead().GetRepo().GetID() == repo.GetID()
	})
	if i < 0 {
		return Opened{}, err
	}
	pull, _, err := c.api.PullRequests.Edit(ctx, owner, name, pulls[i].GetNumber(), &api.PullRequest{Title: &request.Title, Body: &request.Body})
	return Opened{Number: pull.GetNumber(), URL: pull.GetHTMLURL()}, err
}

// fitBody cuts at the end only: a cut in the middle could drop a code fence, and turn quoted text into live Markdown.
func fitBody(body string) string {
	const mark = "\n\n[cut to fit GitHub's limit]"
	if runes := []rune(body); len(runes) > maxBody {
		return string(runes[:maxBody-len(mark)]) + mark
	}
	return body
}
