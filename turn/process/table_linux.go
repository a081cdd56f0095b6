package process

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const defaultShell = "/bin/sh"

// executable works even after an upgrade has replaced keel's file.
func executable() (string, error) { return "/proc/self/exe", nil }

// processes lists the live processes, but for those of foreign sessions.
func processes(foreign func(session int) bool) ([]proc, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	var list []proc
	for _, name := range names {
		if name[0] > '9' {
			continue
		}
		pid, _ := strconv.Atoi(name)
		if session, _ := unix.Getsid(pid); foreign(session) {
			continue
		}
		if p, live := stat(pid); live {
			list = append(list, p)
		}
	}
	return list, nil
}

// awaitExit returns when a child has ended, and holds no thread meanwhile, as waiting for it would.
// On a kernel before 5.10 it returns at once.
func awaitExit(pid int) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Read(func(fd uintptr) bool {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready > 0 || err != nil
		})
	}
}

func startOf(pid int) uint64 {
	p, _ := stat(pid)
	return p.start
}

// environOf waits out an exec, during which a process seems to have no environment.
// A daemon is often there at the very moment at which its parent ends.
func environOf(pid int) []byte {
	path := "/proc/" + strconv.Itoa(pid) + "/environ"
	for range 200 {
		environ, err := os.ReadFile(path)
		if err != nil || len(environ) > 0 {
			return environ
		}
		if p, live := stat(pid); !live || !p.loading {
			break
		}
		<-time.After(time.Millisecond)
	}
	environ, _ := os.ReadFile(path)
	return environ
}

// stat reads /proc/PID/stat. It runs for every process after every turn, and
// os.ReadFile would take twice the system calls.
func stat(pid int) (p proc, live bool) {
	fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/stat", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return p, false
	}
	defer syscall.Close(fd)
	var buffer [1024]byte
	n, err := syscall.Read(fd, buffer[:])
	if err != nil {
		return p, false
	}
	// The fields are numbered as in proc(5). The second, the name, may hold anything.
	const state, parent, session, threads, start, memory, code, ignored = 3, 4, 6, 20, 22, 23, 26, 33
	fields := bytes.Fields(buffer[bytes.LastIndexByte(buffer[:n], ')')+1 : n])
	if len(fields) <= ignored-state {
		return p, false
	}
	number := func(field int) uint64 {
		value, _ := strconv.ParseUint(string(fields[field-state]), 10, 64)
		return value
	}
	p = proc{
		pid: pid, parent: int(number(parent)), session: int(number(session)), start: number(start),
		ignored: number(ignored), loading: number(memory) > 0 && number(code) == 0,
	}
	// A process whose first thread has ended shows as a zombie while the others run.
	return p, fields[0][0] != 'Z' && fields[0][0] != 'X' || number(threads) > 1
}
