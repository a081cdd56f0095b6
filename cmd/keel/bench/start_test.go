package bench

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
)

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
