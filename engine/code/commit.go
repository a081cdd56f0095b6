package code

import (
	"context"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"keel/engine/code/graph"
)

// blob is a file of a commit.
type blob struct {
	id   string
	kind graph.Type
	size int
}

// rewound returns g with the given paths as a commit has them. The empty commit has no files.
func (ix *Index) rewound(ctx context.Context, g *Graph, commit string, paths []string) (*Graph, error) {
	blobs, err := ix.listBlobs(ctx, commit, paths)
	if err != nil {
		return nil, err
	}
	edits := make([]graph.Edit, len(paths))
	var wanted []string
	for i, path := range paths {
		b := blobs[path]
		edits[i] = graph.Edit{Path: path, Type: b.kind}
		// A language may read a small file that it does not claim.
		const small = 64 << 10
		if b.id != "" && b.kind != graph.Submodule && (b.size <= small || b.size <= graph.MaxFileSize && g.Language(path) != nil) {
			wanted = append(wanted, b.id)
		}
	}
	contents, err := ix.repo.Blobs(ctx, sortedSet(wanted))
	if err != nil {
		return nil, err
	}
	read := func(path string, kind graph.Type, buf []byte) ([]byte, error) {
		if _, replaced := slices.BinarySearch(paths, path); !replaced {
			return g.read(path, kind, buf)
		}
		if content, ok := contents[blobs[path].id]; ok {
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
	for _, line := range records(out) {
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
