package extend

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/config/scrub"
	"keel/policy"
)

const (
	maxTools = 200
	// maxResult bounds the text of one result, and maxMessage any message of a server.
	maxResult  = 100_000
	maxMessage = 16 << 20
)

// A link is keel's connection to one integration. It is made at the first need, and again if it breaks.
type link struct {
	site Site
	x    policy.Extension
	live context.Context

	mu      sync.Mutex
	current *connection
	closed  bool
}

type connection struct {
	*mcp.ClientSession
	// end stops what the transport has started, and returns the server's last words.
	end func() string
}

// Probe connects to an integration as a turn would, and returns the names under which its tools are served.
func Probe(ctx context.Context, site Site, x policy.Extension) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, x.Timeout())
	defer cancel()
	l := &link{site: site, x: x, live: ctx}
	defer l.close()
	tools, err := l.list(ctx)
	for _, tool := range tools {
		names = append(names, proxyName(x, tool.Name))
	}
	return names, err
}

func (l *link) connect(ctx context.Context) (*connection, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, errors.New("the turn is over")
	} else if l.current != nil {
		return l.current, nil
	}
	var made *connection
	var err error
	if l.x.URL != "" {
		made, err = l.dial(ctx, l.site.overHTTP, "")
	} else if made, err = l.dial(ctx, l.site.overStdio, statefulVersion); refused(err) {
		made, err = l.dial(ctx, l.site.overStdio, "")
	}
	if err != nil {
		return nil, err
	}
	l.current = made
	go func() {
		_ = made.Wait() // A call that it cuts short has the error.
		l.drop(made)
	}()
	return made, nil
}

// statefulVersion is tried first on stdio, since many a server exits on any first request but initialize.
const statefulVersion = "2025-11-25"

// refused tells a server's own error from a broken connection.
func refused(err error) bool {
	answer, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && slices.Contains([]int64{jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams, mcp.CodeUnsupportedProtocolVersion}, answer.Code)
}

func (l *link) dial(ctx context.Context, open func(context.Context, policy.Extension) (mcp.Transport, func() string, error), version string) (*connection, error) {
	transport, end, err := open(l.live, l.x)
	if err != nil {
		return nil, err
	}
	// The server is offered nothing: no roots, no model and no person to ask.
	client := mcp.NewClient(&mcp.Implementation{Name: "keel", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	giveUp := context.AfterFunc(ctx, func() { end() })
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if giveUp(); err != nil {
		return nil, explained(ctx, err, end())
	}
	return &connection{session, end}, nil
}

func explained(ctx context.Context, err error, lastWords string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errors.New("it did not answer in time")
	}
	if lastWords != "" {
		err = fmt.Errorf("%w: %s", err, lastWords)
	}
	return err
}

func (l *link) drop(c *connection) (lastWords string) {
	l.mu.Lock()
	if l.current == c {
		l.current = nil
	}
	l.mu.Unlock()
	return c.end()
}

func (l *link) close() {
	l.mu.Lock()
	c := l.current
	l.closed = true
	l.mu.Unlock()
	if c != nil {
		l.drop(c)
		go c.Close() // A remote server's goodbye is not worth a wait.
	}
}

func (l *link) list(ctx context.Context) (tools []*mcp.Tool, err error) {
	c, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	for tool, err := range c.Tools(ctx, nil) {
		if err != nil {
			return nil, explained(ctx, err, l.drop(c))
		} else if tools = append(tools, tool); len(tools) > maxTools {
			return nil, fmt.Errorf("it has more than %d tools: narrow them with the server's own settings", maxTools)
		}
	}
	return tools, nil
}

// call is never tried twice, since the first try may have had its effect.
func (l *link) call(ctx context.Context, tool string, arguments json.RawMessage) *mcp.CallToolResult {
	ctx, cancel := context.WithTimeout(ctx, l.x.Timeout())
	defer cancel()
	if len(arguments) == 0 {
		arguments = json.RawMessage("{}")
	}
	c, err := l.connect(ctx)
	var result *mcp.CallToolResult
	if err == nil {
		result, err = c.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	}
	if err != nil {
		lastWords := ""
		if c != nil && (errors.Is(err, mcp.ErrConnectionClosed) || errors.Is(err, io.EOF)) {
			lastWords = l.drop(c)
		}
		return Failure(policy.Clip(scrub.Text(fmt.Sprintf("The integration %s failed: %s", l.x.Name, explained(ctx, err, lastWords))), maxStderr))
	}
	return bounded(result)
}

// bounded returns a server's result without secrets or invisible text, and of a size that a model can take.
func bounded(given *mcp.CallToolResult) *mcp.CallToolResult {
	result := &mcp.CallToolResult{Content: given.Content, StructuredContent: given.StructuredContent, IsError: given.IsError}
	scrub.Value(result)
	room := maxResult
	fit := func(text *string) {
		*text = policy.Clip(scrub.Text(policy.Visible(*text)), max(room, 0))
		room -= len(*text)
	}
	for _, content := range result.Content {
		switch content := content.(type) {
		case *mcp.TextContent:
			fit(&content.Text)
		case *mcp.EmbeddedResource:
			fit(&cmp.Or(content.Resource, &mcp.ResourceContents{}).Text)
		}
	}
	if result.StructuredContent != nil {
		// A secret may also stand there as a number.
		if data, err := json.Marshal(result.StructuredContent); err != nil || len(data) > maxResult || len(scrub.Found(data)) > 0 {
			result.StructuredContent = nil
		}
	}
	return result
}
