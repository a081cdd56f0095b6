package bundle

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Zip packs the tree. The same tree always gives the same bytes.
func (f Files) Zip() ([]byte, error) {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for _, name := range f.Paths() {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(f[name].mode())
		entry, err := archive.CreateHeader(header)
		if err == nil {
			_, err = entry.Write(f[name].Data)
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}

// Unzip reads a zip from anywhere.
func Unzip(data []byte) (Files, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("it is no zip, or was cut short (%w): get the file again", err)
	}
	// archive/zip fails an entry that outgrows its stated size, so a bomb is refused before it is unpacked.
	var stated uint64
	for _, entry := range archive.File {
		if stated += min(entry.UncompressedSize64, MaxBytes+1); stated > MaxBytes {
			return nil, ErrTooLarge
		}
	}
	c := newCollector()
	for _, entry := range archive.File {
		if dir, isDir := strings.CutSuffix(entry.Name, "/"); isDir || litter(entry.Name) {
			err = checkPath(dir)
		} else {
			err = c.add(entry.Name, entry.Mode(), entry.Open)
		}
		if err != nil {
			return nil, err
		}
	}
	return c.files, nil
}
