package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"keel/policy"
)

const (
	maxAttachments    = 20
	maxAttachmentSize = 20 << 20
)

// Attachment is a file that goes with a message: one on this machine, or its name and content.
type Attachment struct {
	Path string
	Name string
	Data []byte
}

// attach copies files into the session's folder, so that the turn sees them as they were when sent.
func (e *Engine) attach(session string, attachments []Attachment) (paths []string, discard func(), err error) {
	dir := e.path("sessions", session, "files", newID())
	discard = func() { _ = os.RemoveAll(dir) } // What stays behind is only a copy.
	if len(attachments) > maxAttachments {
		return nil, discard, fmt.Errorf("%d files are too many: attach at most %d", len(attachments), maxAttachments)
	}
	for i, a := range attachments {
		if a.Path != "" && e.Caller.Scoped() {
			discard()
			return nil, discard, fmt.Errorf("%w: send the file in inline_files", errNoPaths)
		}
		data, err := e.contentOf(a)
		path := filepath.Join(dir, fmt.Sprintf("%d-%s", i+1, fileName(cmp.Or(a.Name, a.Path), data)))
		if err == nil {
			err = os.MkdirAll(dir, 0o700)
		}
		if err == nil {
			err = os.WriteFile(path, data, 0o600)
		}
		if err != nil {
			discard()
			return nil, discard, fmt.Errorf("attach %q: %w", cmp.Or(a.Path, a.Name), err)
		}
		paths = append(paths, path)
	}
	return paths, discard, nil
}

func (e *Engine) contentOf(a Attachment) ([]byte, error) {
	size := int64(len(a.Data))
	if a.Path != "" {
		info, err := os.Stat(a.Path)
		switch err = cmp.Or(err, e.offLimits(a.Path)); {
		case !filepath.IsAbs(a.Path):
			return nil, errors.New("the path is relative: give the whole path, from /")
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular():
			return nil, errors.New("it is not a regular file: attach each file by itself")
		}
		size = info.Size()
	}
	if size > maxAttachmentSize {
		return nil, fmt.Errorf("it is larger than %d MB: commit it to the repository instead", maxAttachmentSize>>20)
	}
	if a.Path != "" {
		return os.ReadFile(a.Path)
	}
	return a.Data, nil
}

// fileName keeps what is safe of a name. The CLIs know an image by its extension, so an image gets the right one.
func fileName(given string, data []byte) string {
	base := filepath.Base(given)
	extension := policy.Slug(filepath.Ext(base), 10)
	if format, ok := strings.CutPrefix(http.DetectContentType(data), "image/"); ok {
		extension = policy.Slug(format, 10)
	}
	stem := cmp.Or(policy.Slug(strings.TrimSuffix(base, filepath.Ext(base)), 60), "file")
	return strings.TrimSuffix(stem+"."+extension, ".")
}
