package process

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

const defaultShell = "/bin/sh"

// executable works even after an upgrade has replaced keel's file.
func executable() (string, error) { return "/proc/self/exe", nil }

// processes lists the live processes that started at or after since.
func processes(since uint64) ([]proc, error) {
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
		if p, live := stat(pid); live && p.start >= since {
			list = append(list, p)
		}
	}
	return list, nil
}

func startOf(pid int) uint64 {
	p, _ := stat(pid)
	return p.start
}

func environOf(pid int) []byte {
	environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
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
	const state, parent, session, threads, start, ignored = 3, 4, 6, 20, 22, 33
	fields := bytes.Fields(buffer[bytes.LastIndexByte(buffer[:n], ')')+1 : n])
	if len(fields) <= ignored-state {
		return p, false
	}
	number := func(field int) uint64 {
		value, _ := strconv.ParseUint(string(fields[field-state]), 10, 64)
		return value
	}
	p = proc{pid: pid, parent: int(number(parent)), session: int(number(session)), start: number(start), ignored: number(ignored)}
	// A process whose first thread has ended shows as a zombie while the others run.
	return p, fields[0][0] != 'Z' && fields[0][0] != 'X' || number(threads) > 1
}
