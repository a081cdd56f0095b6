package keeltest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"testing"
)

// Pipe speaks JSON-RPC to a server's standard input and output with no SDK between.
// It fails the test on any line that is not a JSON-RPC message.
type Pipe struct {
	t      testing.TB
	Server *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	calls  int
}

// Message is a JSON-RPC message.
type Message struct {
	JSONRPC, Method string
	ID              int
	Result          json.RawMessage
	Error           *struct {
		Code    int
		Message string
	}
}

// Initialize is the first request of a stateful client.
const Initialize = `{"protocolVersion": "` + Stateful + `", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}`

// StartPipe starts a server and goes through the stateful handshake. The caller closes it.
func StartPipe(t testing.TB, server *exec.Cmd) *Pipe {
	t.Helper()
	in, _ := server.StdinPipe() // Start fails too if these do.
	out, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	p := &Pipe{t: t, Server: server, in: in, out: bufio.NewReader(out)}
	p.Call("initialize", Initialize)
	p.Write(`{"jsonrpc": "2.0", "method": "notifications/initialized"}`)
	return p
}

// Write sends one line.
func (p *Pipe) Write(line string) {
	p.t.Helper()
	if _, err := io.WriteString(p.in, line+"\n"); err != nil {
		p.t.Fatal(err)
	}
}

// Send sends a request and returns its id.
func (p *Pipe) Send(method, params string) int {
	p.t.Helper()
	p.calls++
	p.Write(fmt.Sprintf(`{"jsonrpc": "2.0", "id": %d, "method": %q, "params": %s}`, p.calls, method, params))
	return p.calls
}

// Call sends a request and returns its answer.
func (p *Pipe) Call(method, params string) Message {
	p.t.Helper()
	return p.Answer(p.Send(method, params))
}

// Answer reads up to the answer to a request.
func (p *Pipe) Answer(id int) Message {
	p.t.Helper()
	for {
		if message, ok := p.next(); !ok {
			p.t.Fatalf("the server left without answering request %d", id)
		} else if message.ID == id && message.Method == "" {
			return message
		}
	}
}

func (p *Pipe) next() (message Message, ok bool) {
	p.t.Helper()
	line, _ := p.out.ReadBytes('\n')
	if len(line) > 0 && (json.Unmarshal(line, &message) != nil || message.JSONRPC != "2.0") {
		p.t.Errorf("stdout has a line that is not JSON-RPC: %s", line)
	}
	return message, len(line) > 0
}

// Drain reads until the server closes its output.
func (p *Pipe) Drain() {
	p.t.Helper()
	for more := true; more; {
		_, more = p.next()
	}
}

// Close ends the server's input, and returns how it exited.
func (p *Pipe) Close() error {
	p.t.Helper()
	_ = p.in.Close()
	p.Drain()
	return p.Server.Wait()
}
