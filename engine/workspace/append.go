package workspace

import (
	"context"
	"fmt"
	"strings"

	"keel/policy"
)

// Append commits lines at the end of some of a commit's text files, which need not exist. No ref points to the result.
func (r *Repo) Append(ctx context.Context, parent policy.Commit, lines map[string]string, message string) (policy.Commit, error) {
	return r.derive(ctx, parent, "", message, func(g git) error {
		if err := g.run(ctx, "read-tree", parent.ID); err != nil {
			return err
		}
		for name, text := range lines {
			entry, err := g.line(ctx, "ls-files", "--stage", "--", name)
			mode, held := "100644", []byte(nil)
			if fields := strings.Fields(entry); err == nil && len(fields) > 1 {
				mode = fields[0]
				held, err = g.output(ctx, "cat-file", "blob", fields[1])
			}
			switch {
			case err != nil:
				return err
			case !strings.HasPrefix(mode, "100") || strings.Contains(string(held), "\x00"):
				return fmt.Errorf("%s is not a plain UTF-8 file", name)
			case len(held) > 0 && held[len(held)-1] != '\n':
				text = "\n" + text
			}
			blob, err := g.reading(string(held)+text).line(ctx, "hash-object", "-w", "--stdin")
			if err == nil {
				err = g.run(ctx, "update-index", "--add", "--cacheinfo", mode+","+blob+","+name)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
