package keeltest

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// The two generations of the protocol.
const (
	Stateless = "2026-07-28"
	Stateful  = "2025-11-25"
)

// answerBytes is the most that a tool may answer by default.
const answerBytes = 25_000

// Client is an MCP client of one keel server. It holds every result to its tool's schema and to the size limit.
type Client struct {
	*mcp.ClientSession
	T testing.TB
	// Server is the process, on stdio.
	Server *exec.Cmd
	Tools  map[string]*mcp.Tool
}

// Options vary a client. The zero value is a stateless client on stdio.
type Options struct {
	mcp.ClientOptions
	Version string
	HTTP    bool
	Roots   []string
	// Args are keel serve's.
	Args []string
}

// Connect starts a server and connects to it with the default options.
func (w *World) Connect() *Client {
	w.T.Helper()
	return w.ConnectWith(Options{})
}

// ConnectWith starts a server and connects to it.
func (w *World) ConnectWith(o Options) *Client {
	w.T.Helper()
	if o.HTTP {
		url, token := w.ServeHTTP(o.Args...)
		return w.ConnectToURL(url, token, o)
	}
	server := w.Command(append([]string{"serve"}, o.Args...)...)
	server.Stderr = w.T.Output()
	c := w.ConnectTo(&mcp.CommandTransport{Command: server}, o)
	c.Server = server
	return c
}

// ConnectTo connects over a transport of the test's own.
func (w *World) ConnectTo(transport mcp.Transport, o Options) *Client {
	w.T.Helper()
	c := &Client{T: w.T, Tools: map[string]*mcp.Tool{}}
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &o.ClientOptions)
	for _, root := range o.Roots {
		client.AddRoots(&mcp.Root{URI: "file://" + root}) //nolint:staticcheck // Clients still send roots.
	}
	var err error
	if c.ClientSession, err = client.Connect(w.T.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: o.Version}); err != nil {
		w.T.Fatal(err)
	}
	w.T.Cleanup(func() { _ = c.Close() })
	for tool, err := range c.ClientSession.Tools(w.T.Context(), nil) {
		if err != nil {
			w.T.Fatal(err)
		}
		c.Tools[tool.Name] = tool
	}
	return c
}

// ServeHTTP starts a server on a free port, and returns its URL and token.
func (w *World) ServeHTTP(args ...string) (url, token string) {
	w.T.Helper()
	cmd := w.Command(append([]string{"serve", "--http", ":0"}, args...)...)
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		w.T.Fatal(err)
	}
	w.T.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	url, listens := strings.CutPrefix(strings.TrimSpace(line), "keel listens on ")
	secret, err := os.ReadFile(filepath.Join(w.Home, "http-token"))
	if !listens || err != nil {
		w.T.Fatal(line, err)
	}
	return url, strings.TrimSpace(string(secret))
}

// Bearer is an HTTP transport that sends a token.
type Bearer string

// RoundTrip implements [http.RoundTripper].
func (b Bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

// call takes its arguments as a struct, or as a string of JSON.
func (c *Client) call(tool string, in any) (text string, failed bool) {
	c.T.Helper()
	if raw, ok := in.(string); ok {
		in = json.RawMessage(raw)
	}
	result, err := c.CallTool(c.T.Context(), &mcp.CallToolParams{Name: tool, Arguments: in})
	if err != nil {
		c.T.Fatalf("%s: %v", tool, err)
	}
	text = result.Content[0].(*mcp.TextContent).Text
	if read, ok := in.(tools.ReadIn); len(text) > answerBytes && (!ok || read.MaxBytes == 0) {
		c.T.Errorf("%s answered %d bytes", tool, len(text))
	}
	if result.IsError {
		return text, true
	}
	declared, _ := json.Marshal(c.Tools[tool].OutputSchema)
	schema, err := Decode[*jsonschema.Schema](c.T, string(declared)).Resolve(nil)
	if err == nil {
		err = schema.Validate(result.StructuredContent)
	}
	if err != nil {
		c.T.Errorf("%s broke its output schema: %v\n%s", tool, err, text)
	}
	return text, false
}

// Call calls a tool, which must succeed.
func Call[Out any](c *Client, tool string, in any) Out {
	c.T.Helper()
	return Decode[Out](c.T, c.Do(tool, in))
}

// Do calls a tool, which must succeed, and returns its result's JSON.
func (c *Client) Do(tool string, in any) string {
	c.T.Helper()
	text, failed := c.call(tool, in)
	if failed {
		c.T.Fatalf("%s failed: %s", tool, text)
	}
	return text
}

// Refused calls a tool, which must fail with an error that holds the parts.
func (c *Client) Refused(tool string, in any, parts ...string) {
	c.T.Helper()
	text, failed := c.call(tool, in)
	if !failed {
		c.T.Fatalf("%s succeeded: %s", tool, text)
	}
	Contains(c.T, text, parts...)
}

// Open opens a session and returns its id.
func (c *Client) Open(in tools.OpenIn) string {
	c.T.Helper()
	if in.Goal == "" {
		in.Goal = "Do the job"
	}
	return Call[resources.Report](c, "open_session", in).Session
}

// Await waits until a session stops running, which must be in that state.
func (c *Client) Await(session string, want policy.State) resources.Report {
	c.T.Helper()
	report := Call[resources.Report](c, "wait", tools.WaitIn{Session: session, Timeout: new(240.0)})
	if report.State != want {
		c.T.Fatalf("the session is %s, want %s: %s\n%s", report.State, want, report.Reason, c.Thread(session))
	}
	return report
}

// Status reports on a session.
func (c *Client) Status(session string) resources.Report {
	c.T.Helper()
	return Call[resources.Report](c, "status", tools.StatusIn{Session: session})
}

// Answer answers the decision of a report.
func (c *Client) Answer(r resources.Report, answer string) {
	c.T.Helper()
	c.Do("answer_decision", tools.AnswerIn{Decision: r.Decision, Answer: answer})
}

// Send sends a message to a session.
func (c *Client) Send(session, text string) {
	c.T.Helper()
	c.Do("send_message", tools.MessageIn{OfSession: tools.OfSession{Session: session}, Text: text})
}

// Read returns every page of a resource, joined.
func (c *Client) Read(uri string) string {
	c.T.Helper()
	var all strings.Builder
	for in := (tools.ReadIn{URI: uri}); ; {
		page := Call[tools.ReadOut](c, "read", in)
		all.WriteString(string(page.Data) + page.Text)
		if in.Cursor = page.Cursor; in.Cursor == "" {
			return all.String()
		}
	}
}

// Thread returns a session's thread, one event to a line.
func (c *Client) Thread(session string) string {
	c.T.Helper()
	var all strings.Builder
	for pages := json.NewDecoder(strings.NewReader(c.Read("keel://sessions/" + session + "/thread"))); pages.More(); {
		var page resources.List[resources.ThreadLine]
		if err := pages.Decode(&page); err != nil {
			c.T.Fatal(err)
		}
		for _, line := range page.Items {
			all.WriteString(strings.TrimSpace(string(line.Kind)+" "+string(line.By)) + ": " + line.Text + "\n")
		}
	}
	return all.String()
}

// Sent is what a turn was sent, and how it ended.
type Sent struct {
	System, Prompt string
	Result         policy.TurnResult
}

// Turn reads a turn, counted from 1.
func (c *Client) Turn(session string, turn int) Sent {
	c.T.Helper()
	return Decode[Sent](c.T, c.Read("keel://sessions/"+session+"/turns/"+strconv.Itoa(turn)))
}

// ConnectToTurn connects to a running turn's own tools, by the copy of $KEEL_MCP_CONFIG that its agent has made in Dir.
func (w *World) ConnectToTurn(file string, o Options) *Client {
	w.T.Helper()
	text, _ := os.ReadFile(filepath.Join(w.Dir, file)) // Decode fails too if this does.
	server := Decode[struct {
		MCPServers map[string]struct {
			URL     string
			Headers struct{ Authorization string }
		}
	}](w.T, string(text)).MCPServers["keel"]
	return w.ConnectToURL(server.URL, strings.TrimPrefix(server.Headers.Authorization, "Bearer "), o)
}

// ConnectToURL connects over HTTP.
func (w *World) ConnectToURL(url, token string, o Options) *Client {
	w.T.Helper()
	return w.ConnectTo(&mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: Bearer(token)}}, o)
}
