package github

import (
	"context"
	"net/http"
	"slices"
	"time"

	api "github.com/google/go-github/v93/github"
)

const (
	perPage = 100
	// maxThreadPages bounds each list of one pull request.
	maxThreadPages = 5
)

// Thread is a pull request and what was said about it.
type Thread struct {
	Number          int
	Title, Body     string
	URL, Author     string
	Updated, Merged time.Time
	Comments        []Comment
	Reviewers       []string
	Files           []string
}

// Comment is one entry of a thread. Path is set for a comment on a line.
type Comment struct {
	Author, Body, Path string
	At                 time.Time
}

// Repository is the one that the client works on.
func (c *Client) Repository() Repository { return c.repo }

// Threads lists one page of all pull requests, from 1, the latest updated first. They lack what [Client.Complete] adds.
func (c *Client) Threads(ctx context.Context, page int) (threads []Thread, more bool, err error) {
	pulls, response, err := c.api.PullRequests.List(ctx, c.repo.Owner, c.repo.Name,
		&api.PullRequestListOptions{State: "all", Sort: "updated", Direction: "desc", ListOptions: api.ListOptions{Page: page, PerPage: perPage}})
	if err := c.sparing(response, err); err != nil {
		return nil, false, err
	}
	for _, p := range pulls {
		threads = append(threads, Thread{
			Number: p.GetNumber(), Title: p.GetTitle(), Body: p.GetBody(), URL: p.GetHTMLURL(), Author: p.GetUser().GetLogin(),
			Updated: p.GetUpdatedAt().Time, Merged: p.GetMergedAt().Time,
		})
	}
	return threads, response.NextPage != 0, nil
}

// Complete adds a thread's comments, reviews and files. Its requests go one after another, as GitHub asks.
func (c *Client) Complete(ctx context.Context, t *Thread) error {
	owner, name := c.repo.Owner, c.repo.Name
	err := each(c, func(page api.ListOptions) ([]*api.IssueComment, *api.Response, error) {
		return c.api.Issues.ListComments(ctx, owner, name, t.Number, &api.IssueListCommentsOptions{ListOptions: page})
	}, func(m *api.IssueComment) {
		t.Comments = append(t.Comments, Comment{m.GetUser().GetLogin(), m.GetBody(), "", m.GetCreatedAt().Time})
	})
	if err == nil {
		err = each(c, func(page api.ListOptions) ([]*api.PullRequestComment, *api.Response, error) {
			return c.api.PullRequests.ListComments(ctx, owner, name, t.Number, &api.PullRequestListCommentsOptions{ListOptions: page})
		}, func(m *api.PullRequestComment) {
			t.Comments = append(t.Comments, Comment{m.GetUser().GetLogin(), m.GetBody(), m.GetPath(), m.GetCreatedAt().Time})
		})
	}
	if err == nil {
		err = each(c, func(page api.ListOptions) ([]*api.PullRequestReview, *api.Response, error) {
			return c.api.PullRequests.ListReviews(ctx, owner, name, t.Number, &page)
		}, func(r *api.PullRequestReview) {
			t.Comments = append(t.Comments, Comment{r.GetUser().GetLogin(), r.GetBody(), "", r.GetSubmittedAt().Time})
			t.Reviewers = append(t.Reviewers, r.GetUser().GetLogin())
		})
	}
	if err == nil {
		err = each(c, func(page api.ListOptions) ([]*api.CommitFile, *api.Response, error) {
			return c.api.PullRequests.ListFiles(ctx, owner, name, t.Number, &page)
		}, func(f *api.CommitFile) { t.Files = append(t.Files, f.GetFilename()) })
	}
	slices.SortStableFunc(t.Comments, func(a, b Comment) int { return a.At.Compare(b.At) })
	t.Reviewers = slices.Compact(slices.Sorted(slices.Values(t.Reviewers)))
	return err
}

func each[T any](c *Client, list func(api.ListOptions) ([]T, *api.Response, error), take func(T)) error {
	for page := 1; page != 0 && page <= maxThreadPages; {
		items, response, err := list(api.ListOptions{Page: page, PerPage: perPage})
		// GitHub refuses some lists for good, such as the files of a huge change, which must not hold up the other threads.
		if response != nil && slices.Contains([]int{http.StatusNotFound, http.StatusGone, http.StatusUnprocessableEntity}, response.StatusCode) {
			return nil
		} else if err := c.sparing(response, err); err != nil {
			return err
		}
		for _, item := range items {
			take(item)
		}
		page = response.NextPage
	}
	return nil
}

// sparing leaves the last tenth of the token's hourly limit to its owner's other tools.
func (c *Client) sparing(response *api.Response, err error) error {
	if err != nil {
		return c.explain(err)
	}
	if rate := response.Rate; rate.Remaining < rate.Limit/10 {
		return &RateLimitError{RetryAt: rate.Reset.Time}
	}
	return nil
}
