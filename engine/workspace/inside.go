package workspace

import (
	"io/fs"
	"os"
)

// Inside is a folder's files. Unlike [os.DirFS], it follows no link out of the folder, since an agent can commit one.
type Inside string

// Open implements [fs.FS].
func (dir Inside) Open(name string) (fs.File, error) {
	file, err := os.OpenInRoot(string(dir), name)
	if err != nil {
		return nil, err
	}
	return file, nil
}
