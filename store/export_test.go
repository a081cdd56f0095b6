package store

import "context"

// OpenWith opens a store as a later keel would, which has these migrations too.
func OpenWith(ctx context.Context, dir, databaseURL string, later ...string) (*Store, error) {
	return open(ctx, dir, databaseURL, append(embedded(), later...))
}
