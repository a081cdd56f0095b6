package process

import (
	"os"

	"golang.org/x/sys/unix"
)

const defaultShell = "/bin/zsh"

func executable() (string, error) { return os.Executable() }

// processes lists the live processes, but for those of foreign sessions.
func processes(foreign func(session int) bool) ([]proc, error) {
	const zombie = 5 // SZOMB
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, err
	}
	var list []proc
	for i := range all {
		info := &all[i]
		pid := int(info.Proc.P_pid)
		session, _ := unix.Getsid(pid)
		if info.Proc.P_stat == zombie || pid == 0 || foreign(session) {
			continue
		}
		start := uint64(info.Proc.P_starttime.Nano())
		list = append(list, proc{pid: pid, parent: int(info.Eproc.Ppid), session: session, start: start, ignored: uint64(info.Proc.P_sigignore)})
	}
	return list, nil
}

// awaitExit leaves the waiting to a thread.
func awaitExit(int) {}

func startOf(pid int) uint64 {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0
	}
	return uint64(info.Proc.P_starttime.Nano())
}

// environOf returns the arguments too, which are separated in the same way.
func environOf(pid int) []byte {
	environ, _ := unix.SysctlRaw("kern.procargs2", pid)
	return environ
}
