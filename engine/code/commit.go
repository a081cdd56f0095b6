package code

import (
	"context"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"keel/engine/code/graph"
	"keel/engine/workspace"
)

// blob is a file of a commit.
type blob struct {
	id   string
	kind graph.Type
	size int
}

// excerpt is some paths of a commit. contents, by id, has those that a language may read.
type excerpt struct {
	commit   string
	paths    []string
	blobs    map[string]blob
	contents map[string][]byte
}

func (ix *Index) excerpt(ctx context.Context, g *Graph, commit string, paths []string) (x *excerpt, err error) {
	if last := ix.lastRead.Load(); last != nil && last.commit == commit && slices.Equal(last.paths, paths) {
		return last, nil
	}
	x = &excerpt{commit: commit, paths: paths}
	if x.blobs, err = ix.listBlobs(ctx, commit, paths); err != nil {
		return nil, err
	}
	var wanted []string
	size := 0
	for path, b := range x.blobs {
		// A language may read a small file that it does not claim.
		const small = 64 << 10
		if b.kind != graph.Submodule && (b.size <= small || b.size <= graph.MaxFileSize && g.Language(path) != nil) {
			wanted, size = append(wanted, b.id), size+b.size
		}
	}
	const keptBytes = 4 << 20
	if x.contents, err = ix.repo.Blobs(ctx, sortedSet(wanted)); err == nil && size <= keptBytes {
		ix.lastRead.Store(x)
	}
	return x, err
}

// rewound returns g with the given paths as a commit has them. The empty commit has no files.
func (ix *Index) rewound(ctx context.Context, g *Graph, commit string, paths []string) (*Graph, error) {
	x, err := ix.excerpt(ctx, g, commit, paths)
	if err != nil {
		return nil, err
	}
	edits := make([]graph.Edit, len(paths))
	for i, path := range paths {
		edits[i] = graph.Edit{Path: path, Type: x.blobs[path].kind}
	}
	read := func(path string, kind graph.Type, buf []byte) ([]byte, error) {
		if _, replaced := slices.BinarySearch(paths, path); !replaced {
			return g.read(path, kind, buf)
		}
		if content, ok := x.contents[x.blobs[path].id]; ok {
			return append(buf, content...), nil
		}
		return nil, fs.ErrNotExist
	}
	return &Graph{Graph: g.Update(edits, read), root: g.root, read: read}, nil
}

func (ix *Index) listBlobs(ctx context.Context, commit string, paths []string) (map[string]blob, error) {
	if commit == "" || len(paths) == 0 {
		return nil, nil
	}
	args := []string{"ls-tree", "-r", "-z", "--long", commit}
	if len(paths) <= maxPathspecs {
		args = append(args, pathspecs(paths)...)
	}
	out, err := ix.repo.Git(ctx, args...)
	blobs := map[string]blob{}
	for _, line := range workspace.Records(out) {
		// A line is "MODE TYPE ID SIZE\tPATH".
		about, path, _ := strings.Cut(line, "\t")
		if _, wanted := slices.BinarySearch(paths, path); !wanted {
			continue
		}
		fields := strings.Fields(about)
		b := blob{id: fields[2], kind: graph.Regular}
		switch b.size, _ = strconv.Atoi(fields[3]); fields[0] {
		case "120000":
			b.kind = graph.Symlink
		case "160000":
			b.kind = graph.Submodule
		}
		blobs[path] = b
	}
	return blobs, err
}
