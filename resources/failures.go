package resources

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keel/policy"
	"keel/store"
)

const failuresURI = "keel://failures"

func failureResources() []Resource {
	return []Resource{
		{failuresURI, "failures", JSON, "What went wrong inside keel, the latest first. Deleting it marks them as read.", readFailures},
		{failuresURI + "/{failure}", "failure", JSON, "One failure, with its stack.", readFailure},
	}
}

// Failure is an entry of the failure log.
type Failure struct {
	Failure string    `json:"failure"`
	Origin  string    `json:"origin"`
	Message string    `json:"message"`
	Times   int64     `json:"times"`
	First   time.Time `json:"first"`
	Latest  time.Time `json:"latest"`
	Unread  bool      `json:"unread"`
	Stack   string    `json:"stack,omitempty"`
}

// Failures is a page of the failure log.
type Failures struct {
	Unread int `json:"unread"`
	List[Failure]
}

func failureOf(f store.Failure) Failure {
	at := func(micros int64) time.Time { return time.UnixMicro(micros).UTC().Truncate(time.Second) }
	return Failure{f.ID, f.Origin, policy.Visible(string(f.Message)), f.Times, at(f.Began), at(f.Latest), f.Unread, string(f.Stack)}
}

func readFailures(ctx context.Context, r request) (Page, error) {
	stored, err := r.Store.Failures(ctx)
	if err != nil {
		return Page{}, err
	}
	var page Failures
	lines := make([]Failure, len(stored))
	for i, f := range stored {
		if lines[i] = failureOf(f); f.Unread {
			page.Unread++
		}
	}
	page.List, err = Paginate(r.Query, lines)
	return whole(page, page.Cursor, err)
}

func readFailure(ctx context.Context, r request) (Page, error) {
	f, err := r.Store.Failure(ctx, r.variables["failure"])
	if errors.Is(err, store.ErrNotFound) {
		return Page{}, fmt.Errorf("failure %.40q %w: read %s", r.variables["failure"], err, failuresURI)
	} else if err != nil {
		return Page{}, err
	}
	return r.document(failureOf(f))
}

// ParseFailures returns the failure that a URI names, or none if it names the whole log.
func ParseFailures(uri string) (ids []string, ok bool) {
	if variables := match(failuresURI+"/{failure}", uri); variables != nil {
		return []string{variables["failure"]}, true
	}
	return nil, uri == failuresURI
}
