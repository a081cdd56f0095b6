package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"keel/engine/code/graph"
)

// Reader reads the files of the checkout at root.
func Reader(root string) graph.Reader {
	return func(path string, kind graph.Type, buf []byte) ([]byte, error) {
		path = root + "/" + path
		if kind == graph.Regular {
			return readFile(path, buf)
		}
		target, err := os.Readlink(path)
		if err == nil && filepath.IsAbs(target) {
			target, err = filepath.Rel(filepath.Dir(path), target)
		}
		return append(buf, target...), err
	}
}

// readFile reuses its buffer, and makes half the system calls that os.ReadFile does.
func readFile(path string, buf []byte) ([]byte, error) {
	// Without O_NONBLOCK, a pipe that has just replaced the file would never open.
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for {
		if len(buf) == cap(buf) {
			var st unix.Stat_t
			if err := unix.Fstat(fd, &st); err != nil {
				return nil, err
			}
			if max(int(st.Size), len(buf)) > graph.MaxFileSize || st.Mode&unix.S_IFMT != unix.S_IFREG {
				return nil, fs.ErrInvalid
			}
			buf = slices.Grow(buf, max(int(st.Size)-len(buf), len(buf))+4096)
		}
		n, err := unix.Read(fd, buf[len(buf):cap(buf)])
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || n == 0:
			return buf, err
		default:
			buf = buf[:len(buf)+n]
		}
	}
}
