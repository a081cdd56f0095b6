package e2e

import (
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
)

// withoutLandlock makes the kernel deny Landlock to what this test starts, as some containers do.
func withoutLandlock(t *testing.T) {
	runtime.LockOSThread() // The thread ends with the test.
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	kt.Equal(t, "no_new_privs", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), nil)
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	kt.Equal(t, "seccomp", errno, 0)
}

func TestWithoutASandboxKeelAsksOnce(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	withoutLandlock(t)
	c := w.Connect()
	in := job(w.Agent(putRight))
	for _, step := range []struct {
		answer string
		state  policy.State
	}{{policy.Stop, policy.GaveUp}, {policy.Continue, policy.Done}} {
		r := c.Await(c.Open(in), policy.Waiting)
		kt.Contains(t, r.Question.Question, "cannot confine", "Landlock")
		kt.Equal(t, "turns before the answer", r.Turns, 0)
		c.Answer(r, step.answer)
		c.Await(r.Session, step.state)
	}
	id := c.Open(in)
	c.Await(id, policy.Done)
	kt.Contains(t, c.Thread(id), "not confined")
}
