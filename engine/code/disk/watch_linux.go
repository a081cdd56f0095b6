package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// watcher reads inotify directly. The kernel queues an event before the call that caused it returns, so
// an empty queue proves that nothing has changed. A library that reads in the background cannot prove that.
type watcher struct {
	root  string
	queue int
	// device and inode identify the root that is watched.
	device, inode uint64
	// failed says that some folder has no watch, as when the user's quota is used up.
	failed atomic.Bool
	buffer [16 << 10]byte

	mu      sync.Mutex
	folders map[int32]string
	// distrusted holds the folders in which a file can change unheard.
	distrusted map[string]bool
}

// newWatcher returns nil where another machine or a user-space driver may change the files.
func newWatcher(root string) *watcher {
	const zfsMagic = 0x2fc12fc1
	var fs unix.Statfs_t
	local := []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfsMagic}
	if unix.Statfs(root, &fs) != nil || !slices.Contains(local, uint32(fs.Type)) {
		return nil
	}
	queue, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	return &watcher{root: root, queue: queue, folders: map[int32]string{}, distrusted: map[string]bool{}}
}

func (w *watcher) close() { _ = unix.Close(w.queue) }

func (w *watcher) add(folder string) {
	const events = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_CREATE | unix.IN_DELETE |
		unix.IN_MOVE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW
	watch, err := unix.InotifyAddWatch(w.queue, w.root+"/"+folder, events)
	switch {
	case errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR):
		// The folder has gone, which its parent's watch reports.
	case errors.Is(err, unix.EACCES):
		w.distrust(folder)
	case err != nil:
		w.failed.Store(true)
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.folders[int32(watch)] = folder
	}
}

// distrust has a folder looked at again by the next refresh, events or not.
func (w *watcher) distrust(folder string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.distrusted[folder] = true
}

func (w *watcher) drain() heard {
	var root unix.Stat_t
	moved := unix.Stat(w.root, &root) != nil || root.Dev != w.device || root.Ino != w.inode
	h := heard{everything: moved}
	w.device, w.inode = root.Dev, root.Ino
	folders := w.distrusted
	w.distrusted = map[string]bool{}
	for {
		n, err := unix.Read(w.queue, w.buffer[:])
		if err != nil {
			h.everything = h.everything || !errors.Is(err, unix.EAGAIN)
			h.folders = slices.Collect(maps.Keys(folders))
			return h
		}
		// An event is a watch, a mask, a cookie and a length, then a padded name.
		for events := w.buffer[:n]; len(events) >= unix.SizeofInotifyEvent; {
			watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			events = events[end:]

			folder := w.folders[watch]
			folders[folder] = true
			switch {
			case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
				h.everything = true
			case mask&unix.IN_IGNORED != 0:
				delete(w.folders, watch)
				h.trees = append(h.trees, folder)
			case mask&unix.IN_ISDIR != 0:
				h.trees = append(h.trees, path.Join(folder, string(name)))
			}
		}
	}
}
