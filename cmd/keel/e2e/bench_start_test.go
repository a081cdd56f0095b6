package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
)

// samples are the measurements of one figure. A median stands up to a busy machine better than a mean.
type samples []float64

func (s *samples) add(d time.Duration) { *s = append(*s, d.Seconds()*1000) }

func (s samples) at(share float64) float64 {
	return slices.Sorted(slices.Values(s))[int(share*float64(len(s)-1))]
}

func (s samples) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(s.at(0.1), "p10-ms")
	b.ReportMetric(s.at(0.5), "p50-ms")
	b.ReportMetric(s.at(0.9), "p90-ms")
}

type footprint struct{ start, memory, private samples }

func (f *footprint) measure(b *testing.B, server *exec.Cmd) {
	started := time.Now()
	p := kt.StartPipe(b, server)
	list := p.Call("tools/list", "{}")
	f.start.add(time.Since(started))
	if !bytes.Contains(list.Result, []byte(`"inputSchema"`)) {
		b.Fatalf("no tools in %+v", list)
	}
	f.memory = append(f.memory, residentMB(b, server.Process.Pid))
	f.private = append(f.private, privateMB(server.Process.Pid))
	_ = server.Process.Kill()
	_ = p.Close()
}

func residentMB(b *testing.B, pid int) float64 {
	out, _ := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	kb, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	if err != nil {
		b.Fatal(err)
	}
	return kb / 1024
}

// privateMB leaves out the program's own file, which all its processes share. It is 0 where there is no /proc.
func privateMB(pid int) (kb float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, _ = fmt.Sscan(rest, &kb)
	return kb / 1024
}

// BenchmarkStart runs from exec to the answer to tools/list. KEEL_TEST_PEER may hold
// the command line of another stdio server, which is then measured in turn with keel.
func BenchmarkStart(b *testing.B) {
	w, peerArgs := kt.New(b, "touch file"), strings.Fields(os.Getenv("KEEL_TEST_PEER"))
	var keel, peer footprint
	for b.Loop() {
		keel.measure(b, w.Command("serve"))
		if len(peerArgs) > 0 {
			cmd := exec.Command(peerArgs[0], peerArgs[1:]...)
			cmd.Dir, cmd.Env = w.Dir, w.Env
			peer.measure(b, cmd)
		}
	}
	keel.start.report(b)
	b.ReportMetric(keel.memory.at(0.5), "MB")
	b.ReportMetric(keel.private.at(0.5), "private-MB")
	if len(peerArgs) > 0 {
		b.ReportMetric(peer.start.at(0.5), "peer-p50-ms")
		b.ReportMetric(peer.memory.at(0.5), "peer-MB")
		b.ReportMetric(peer.private.at(0.5), "peer-private-MB")
		b.ReportMetric(peer.start.at(0.5)/keel.start.at(0.5), "x-faster")
	}
}
