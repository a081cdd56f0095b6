package workspace

import "context"

// Init makes dir a repository, if it is none yet, whose first commit holds the named files.
func Init(ctx context.Context, dir string, env, names []string, message string) error {
	g := newGit(dir, env)
	if chosen, _ := g.line(ctx, "config", "init.defaultBranch"); chosen == "" {
		g = g.configured("init.defaultBranch=main")
	}
	if err := g.run(ctx, "init", "--quiet"); err != nil {
		return err
	}
	if err := g.run(ctx, append([]string{"add", "--force", "--"}, names...)...); err != nil {
		return err
	}
	tree, err := g.line(ctx, "write-tree")
	if err != nil {
		return err
	}
	commit, err := g.commitTree(ctx, tree, message)
	if err != nil {
		return err
	}
	return g.run(ctx, "update-ref", "-m", "keel: create", "HEAD", commit.ID, "")
}
