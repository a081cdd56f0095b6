package campaign

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/gittest"
	"keel/store"
)

const diskSize = 256 << 20

// site is one machine: a small disk with a keel home, and a line to PostgreSQL.
type site struct {
	name, disk, home string
	env              []string
	log              *os.File
	line             *proxy
	// init is an enrolled machine's first process.
	init *exec.Cmd
}

func (w *world) newSite(name string) *site {
	s := &site{name: name, disk: gittest.Dir(w.T)}
	s.home = filepath.Join(s.disk, "keel")
	w.must(unix.Mount("tmpfs", s.disk, "tmpfs", 0, fmt.Sprint("size=", diskSize)))
	var err error
	s.log, err = os.Create(filepath.Join(w.Dir, name+".log"))
	w.must(err)
	w.T.Cleanup(func() { _, _ = s.log.Close(), unix.Unmount(s.disk, unix.MNT_DETACH) })
	// TZ is one of the few variables that reach a turn.
	s.env = append(slices.Clone(w.Env), "KEEL_HOME="+s.home, "TZ="+name)
	if w.postgres != "" {
		address, err := url.Parse(w.Getenv("KEEL_DATABASE_URL"))
		w.must(err)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		w.must(err)
		w.T.Cleanup(func() { _ = listener.Close() })
		s.line = &proxy{}
		go s.line.serve(listener, address.Host)
		address.Host = listener.Addr().String()
		s.env = append(s.env, "KEEL_DATABASE_URL="+address.String())
	}
	return s
}

// boot enrols a new machine, which starts its worker again whenever that ends.
// It has processes of its own, so that no other keel can end its agents.
func (w *world) boot() *site {
	s := w.newSite(fmt.Sprint("machine-", len(w.fleet)+len(w.gone)))
	s.init = unshared(nil, `while :; do "$@"; sleep 0.3; done`, kt.Binary(w.T), "worker", "--name", s.name, "--concurrency", "3")
	s.init.Dir, s.init.Env, s.init.Stderr = "/", s.env, s.log
	w.must(s.init.Start())
	w.await("", s.name+" does not enrol", func() bool {
		leases, _ := w.store.Leases(w.ctx)
		return slices.ContainsFunc(leases, func(l store.Lease) bool { return l.Offer().Name == s.name })
	})
	return s
}

func (s *site) powerOff() {
	_, _ = s.init.Process.Kill(), s.init.Wait()
}

// resize gives the disk that much free room.
func (s *site) resize(room int64) error {
	for {
		var fs unix.Statfs_t
		if err := unix.Statfs(s.disk, &fs); err != nil {
			return err
		}
		size := int64(fs.Blocks-fs.Bfree)*fs.Bsize + room
		if err := unix.Mount("", s.disk, "", unix.MS_REMOUNT, fmt.Sprint("size=", size)); err != unix.EINVAL {
			return err // Otherwise more has been written meanwhile.
		}
	}
}

// proxy carries a machine's connections. While cut is locked nothing passes, and neither end is told.
type proxy struct {
	cut         sync.RWMutex
	connections sync.Map
}

func (p *proxy) serve(listener net.Listener, target string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			near.Close()
			continue
		}
		p.connections.Store(near, far)
		carry := func(to, from net.Conn) {
			_, _ = io.Copy(gated{p, to}, from)
			p.pass()
			p.connections.Delete(near)
			to.Close()
		}
		go carry(near, far)
		go carry(far, near)
	}
}

func (p *proxy) pass() {
	p.cut.RLock()
	defer p.cut.RUnlock()
}

// reset drops every connection, with whatever it was carrying.
func (p *proxy) reset() {
	for near, far := range p.connections.Range {
		near.(net.Conn).Close()
		far.(net.Conn).Close()
	}
}

type gated struct {
	*proxy
	to io.Writer
}

func (g gated) Write(data []byte) (int, error) {
	g.pass()
	return g.to.Write(data)
}

// proc is a live process. Each entry of args and env has a zero byte on both sides.
type proc struct {
	pid       int
	args, env string
}

// processes lists those whose arguments hold the text. The campaign can see none but its own.
func processes(text string) (all []proc) {
	entries, _ := os.ReadDir("/proc")
	buffer := make([]byte, 16<<10)
	read := func(pid, name string) string {
		file, _ := unix.Open("/proc/"+pid+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0) // One that has gone has no arguments.
		defer unix.Close(file)
		n, _ := unix.Read(file, buffer)
		return "\x00" + string(buffer[:max(n, 0)])
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if args := read(entry.Name(), "cmdline"); len(args) > 1 && strings.Contains(args, text) {
				all = append(all, proc{pid, args, read(entry.Name(), "environ")})
			}
		}
	}
	return all
}

func signal(to []proc, sig unix.Signal) (hit bool) {
	for _, p := range to {
		hit = unix.Kill(p.pid, sig) == nil || hit
	}
	return hit
}

// workers lists the machine's worker, and for a moment a child that it has forked.
func (w *world) workers(s *site) []proc {
	start := "\x00" + kt.Binary(w.T) + "\x00worker\x00"
	return slices.DeleteFunc(w.processes(start, "TZ="+s.name), func(p proc) bool { return !strings.HasPrefix(p.args, start) })
}

func (w *world) agents(s *site) []proc {
	return w.processes(w.Dir+"/bin/claude\x00-p\x00", "TZ="+s.name)
}
