// Package vercel deploys files through Vercel's REST API, with the calls that Vercel's own CLI makes.
package vercel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"keel/policy"
)

// DefaultURL is Vercel's API.
const DefaultURL = "https://api.vercel.com"

const (
	requestLimit = 5 * time.Minute
	maxAnswer    = 16 << 20
	tries        = 5
	longestWait  = time.Minute
)

// Client acts for one account, or for a team of it.
type Client struct{ URL, Token, Team string }

// Error is Vercel's refusal.
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
	// Missing lists the digests of the files to upload.
	Missing []string `json:"missing"`

	wait time.Duration
}

func (e *Error) Error() string {
	text := fmt.Sprintf("Vercel answered %d: %s", e.Status, policy.Headline(cmp.Or(e.Message, e.Code, http.StatusText(e.Status)), 500))
	switch e.Status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return text + ". Check the token VERCEL_TOKEN, and the setting apps.vercel_team"
	case http.StatusTooManyRequests:
		return text + ". Call deliver again later"
	}
	return text
}

func status(err error) int {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Status
	}
	return 0
}

type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         []byte
	// once marks a request that must not be repeated, unless it is known to have done nothing.
	once bool
}

func get(path string, query url.Values) request {
	return request{method: http.MethodGet, path: path, query: query}
}

func post(path string, query url.Values, body any) request {
	encoded, _ := json.Marshal(body) // Plain structs.
	return request{method: http.MethodPost, path: path, query: query, header: http.Header{"Content-Type": {"application/json"}}, body: encoded}
}

// call decodes the answer into out, unless that is nil.
func (c Client) call(ctx context.Context, r request, out any) error {
	answer, err := c.send(ctx, r)
	if err != nil || out == nil {
		return err
	} else if err := json.Unmarshal(answer, out); err != nil {
		return fmt.Errorf("the answer to %s is not Vercel's: %w: check apps.vercel_url", r.path, err)
	}
	return nil
}

// send waits out rate limits and short outages.
func (c Client) send(ctx context.Context, r request) ([]byte, error) {
	for try := 1; ; try++ {
		answer, err := c.sendOnce(ctx, r)
		wait, code := 100*time.Millisecond<<try, status(err)
		if refused, ok := errors.AsType[*Error](err); ok {
			wait = cmp.Or(refused.wait, wait)
		}
		if again := code == http.StatusTooManyRequests || !r.once && (code == 0 || code >= 500); err == nil || !again || try == tries || wait > longestWait {
			return answer, err
		}
		if err := pause(ctx, wait); err != nil {
			return nil, err
		}
	}
}

func (c Client) sendOnce(ctx context.Context, r request) ([]byte, error) {
	query := url.Values{}
	if maps.Copy(query, r.query); c.Team != "" {
		query.Set("teamId", c.Team)
	}
	message, err := http.NewRequestWithContext(ctx, r.method, c.URL+r.path+"?"+query.Encode(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	maps.Copy(message.Header, r.header)
	message.Header.Set("Authorization", "Bearer "+c.Token)
	message.Header.Set("User-Agent", "keel")
	// A redirect would take the app's files to an address that the user never gave.
	web := http.Client{Timeout: requestLimit, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := web.Do(message)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode < 300 {
		return answer, err
	}
	var refusal struct{ Error Error }
	_ = json.Unmarshal(answer, &refusal) // A proxy's page has only its status.
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	refusal.Error.Status, refusal.Error.wait = response.StatusCode, time.Duration(seconds)*time.Second
	return nil, &refusal.Error
}

func pause(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
