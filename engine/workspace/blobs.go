package workspace

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
)

// Blobs reads any number of blobs in one process, and returns them by id.
func (r *Repo) Blobs(ctx context.Context, ids []string) (map[string][]byte, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	rest, err := r.GitInput(ctx, strings.Join(ids, "\n")+"\n", "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return nil, err
	}
	contents := make(map[string][]byte, len(ids))
	for _, id := range ids {
		header, body, _ := bytes.Cut(rest, []byte("\n"))
		size, err := strconv.Atoi(string(header))
		if err != nil || size >= len(body) {
			return nil, fmt.Errorf("git cannot read the blob %s (%s): run `git fsck`, or `git fetch` in a partial clone", id, header)
		}
		contents[id], rest = body[:size:size], body[size+1:]
	}
	return contents, nil
}
