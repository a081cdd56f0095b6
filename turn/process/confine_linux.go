package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"keel/config/safefs"
)

// The versions of Landlock that brought what keel uses.
const (
	abiRefer    = 2
	abiTruncate = 3
	abiSignals  = 6
)

const (
	mayRead      = unix.LANDLOCK_ACCESS_FS_READ_FILE
	mayWriteFile = mayRead | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	mayLock      = unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR
	mayWrite     = mayWriteFile | mayLock | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	mayMakeDevices = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

var landlockABI = sync.OnceValues(func() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, errno
	}
	return int(abi), nil
})

// Available says what can confine a child here.
func Available() Sandbox { return landlockOf(landlockABI()) }

func landlockOf(abi int, err error) Sandbox {
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return Sandbox{Missing: "Landlock is switched off in this kernel: add it to the lsm= boot parameter"}
	case err != nil:
		return Sandbox{Missing: fmt.Sprintf("this kernel or container offers no Landlock (%v), which needs Linux 5.19", err)}
	case abi < abiRefer:
		return Sandbox{Missing: "this kernel's Landlock forbids moving a file between folders, which builds do: it needs Linux 5.19"}
	}
	sandbox := Sandbox{Name: fmt.Sprint("Landlock ABI ", abi)}
	if abi < abiTruncate {
		sandbox.Gaps = append(sandbox.Gaps, "before Linux 6.2, a child can empty a file that it cannot write to")
	}
	if abi < abiSignals {
		sandbox.Gaps = append(sandbox.Gaps, "before Linux 6.12, a child can signal your other processes")
	}
	return sandbox
}

// startConfined restricts a thread, starts the child from it, and lets the thread die.
// That spares the start of a second program that would restrict itself.
func startConfined(cmd *exec.Cmd, c Confinement) error {
	abi, err := landlockABI()
	if missing := landlockOf(abi, err).Missing; missing != "" {
		return errors.New(missing)
	}
	rules, err := newRuleset(abi, c)
	if err != nil {
		return fmt.Errorf("confine it: %s", err.Error()) // Not wrapped, or it would read as the program being missing.
	}
	defer unix.Close(rules.fd)
	return onSpareThread(func() error {
		err := rules.restrictThread()
		if err == nil && c.NoUDP6 {
			err = refuseUDP6()
		}
		if err != nil {
			return fmt.Errorf("confine it: %s", err.Error())
		}
		return cmd.Start()
	})
}

// onSpareThread runs do on a thread that ends with it. The main thread will not do, since it never ends.
func onSpareThread(do func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- do()
			return
		}
		defer runtime.UnlockOSThread()
		result <- onSpareThread(do)
	}()
	return <-result
}

type ruleset struct {
	fd      int
	handled uint64
	hidden  []string
}

func newRuleset(abi int, c Confinement) (*ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: mayWrite | mayMakeDevices}
	if abi < abiTruncate {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi >= abiSignals {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, errno
	}
	r := &ruleset{fd: int(fd), handled: attr.Handled_access_fs, hidden: c.Hide}
	err := errors.Join(
		r.allow(mayRead, "/"), r.allow(mayRead, c.Read...), r.allow(mayWrite, c.Write...), r.allow(mayWrite, "/dev/shm"),
		r.allow(mayWriteFile, "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"))
	for _, dir := range c.Locks {
		err = errors.Join(err, r.add(mayLock, unix.AT_FDCWD, dir))
	}
	if err != nil {
		unix.Close(r.fd)
	}
	return r, err
}

// allow grants access to all of paths but what is hidden. Landlock cannot deny, so a
// folder that holds a hidden path is granted entry by entry, as it stands now.
func (r *ruleset) allow(access uint64, paths ...string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, r.allowAt(access, unix.AT_FDCWD, path, path))
	}
	return err
}

func (r *ruleset) allowAt(access uint64, parent int, name, path string) error {
	switch {
	case slices.Contains(r.hidden, path):
		return nil
	case !slices.ContainsFunc(r.hidden, func(hidden string) bool { return safefs.Within(path, hidden) }):
		return r.add(access, parent, name)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil //nolint:nilerr // What cannot be listed stays closed.
	}
	defer dir.Close()
	entries, err := dir.ReadDir(0)
	fd := int(dir.Fd())
	for _, entry := range entries {
		if err == nil && entry.Type() != fs.ModeSymlink {
			err = r.allowAt(access, fd, entry.Name(), filepath.Join(path, entry.Name()))
		}
	}
	return err
}

func (r *ruleset) add(access uint64, parent int, name string) error {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		return err
	} else if err != nil {
		return nil //nolint:nilerr // It is gone, or closed to keel too.
	}
	defer unix.Close(fd)
	// A file takes only the rights that concern a file.
	for _, rights := range []uint64{access, access & mayWriteFile} {
		attr := unix.LandlockPathBeneathAttr{Allowed_access: rights & r.handled, Parent_fd: int32(fd)}
		switch _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0); errno {
		case 0, unix.EBADFD, unix.ENOMSG: // The last two: nothing that Landlock governs.
			return nil
		case unix.EINVAL:
		default:
			return fmt.Errorf("allow %s: %w", name, errno)
		}
	}
	return fmt.Errorf("allow %s: %w", name, unix.EINVAL)
}

// keptCapabilities are what root needs to build and test. With others it could read any process's memory.
const keptCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_KILL |
	1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_AUDIT_WRITE

func (r *ruleset) restrictThread() error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	kept := sets[0].Permitted & keptCapabilities
	sets = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	err := errors.Join(unix.Capset(&header, &sets[0]), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		// Until this thread is gone it shares the child's domain, and would lead it to keel's memory.
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(r.fd), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// refuseUDP6 has the thread's socket calls answer as on a machine without IPv6.
func refuseUDP6() error {
	const (
		load, mask   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_ALU | unix.BPF_AND | unix.BPF_K
		equals, give = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		// These are offsets into seccomp_data.
		call, family, kind = 0, 16, 24
	)
	filter := []unix.SockFilter{
		{Code: load, K: call},
		{Code: equals, K: unix.SYS_SOCKET, Jf: 6},
		{Code: load, K: family},
		{Code: equals, K: unix.AF_INET6, Jf: 4},
		{Code: load, K: kind},
		{Code: mask, K: ^uint32(unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK)},
		{Code: equals, K: unix.SOCK_DGRAM, Jf: 1},
		{Code: give, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)},
		{Code: give, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
