package github

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	api "github.com/google/go-github/v93/github"
)

// ErrDraftsUnsupported is GitHub's refusal of drafts, on plans that lack them.
var ErrDraftsUnsupported = errors.New("GitHub allows no draft pull request here")

// RateLimitError is GitHub's request to come back later.
type RateLimitError struct {
	RetryAt time.Time
}

func (e *RateLimitError) Error() string {
	return "GitHub's rate limit is reached: try again after " + e.RetryAt.UTC().Format(time.RFC3339)
}

// explain turns a failed request into its cause and the next step.
func (c *Client) explain(err error) error {
	if limit, ok := errors.AsType[*api.RateLimitError](err); ok {
		return &RateLimitError{RetryAt: limit.Rate.Reset.Time}
	}
	if limit, ok := errors.AsType[*api.AbuseRateLimitError](err); ok {
		return retryAfter(limit.GetRetryAfter())
	}
	refusal, ok := errors.AsType[*api.ErrorResponse](err)
	if !ok {
		return fmt.Errorf("no usable answer from GitHub: %w: check the network and the API URL, then try again", err)
	}
	reason := reasonOf(refusal)
	switch status := refusal.Response.StatusCode; {
	case status == http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(refusal.Response.Header.Get("Retry-After"))
		return retryAfter(time.Duration(seconds) * time.Second)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("GitHub rejected the token from %s (%s): renew it, then try again", c.tokenSource, reason)
	case status == http.StatusForbidden:
		return fmt.Errorf("GitHub denied the token from %s access to %s (%s): give it write access to pull requests, and SSO authorization if the organization asks for that",
			c.tokenSource, c.repo, reason)
	case status == http.StatusNotFound:
		return fmt.Errorf("%s does not exist, or the token from %s cannot see it: check the remote's URL and the token's access", c.repo, c.tokenSource)
	case strings.Contains(reason, "Draft pull requests are not supported"):
		return fmt.Errorf("%w: the plan of %s lacks them: open an ordinary pull request from the pushed branch", ErrDraftsUnsupported, c.repo)
	case status == http.StatusUnprocessableEntity:
		return fmt.Errorf("GitHub refused the pull request (%s): check that both branches are pushed to %s, and that they differ", reason, c.repo)
	default:
		return fmt.Errorf("GitHub answered %d (%s): try again later", status, reason)
	}
}

// retryAfter waits a minute where GitHub names no time, as its documentation asks.
func retryAfter(wait time.Duration) error {
	return &RateLimitError{RetryAt: time.Now().Add(cmp.Or(wait, time.Minute))}
}

func reasonOf(refusal *api.ErrorResponse) string {
	reasons := []string{cmp.Or(refusal.Message, http.StatusText(refusal.Response.StatusCode))}
	for _, detail := range refusal.Errors {
		reasons = append(reasons, cmp.Or(detail.Message, detail.Field+" is "+detail.Code))
	}
	return strings.Join(reasons, "; ")
}

// mayHaveLanded reports whether a pull request may exist although creating it failed:
// the answer was lost, the server broke down, or another process was quicker.
func mayHaveLanded(err error) bool {
	if refusal, ok := errors.AsType[*api.ErrorResponse](err); ok {
		return refusal.Response.StatusCode >= http.StatusInternalServerError || strings.Contains(reasonOf(refusal), "already exists")
	}
	_, lost := errors.AsType[*url.Error](err)
	return lost || errors.Is(err, io.ErrUnexpectedEOF)
}
