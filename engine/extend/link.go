package extend

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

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
	open := l.site.overStdio
	if l.x.URL != "" {
		open = l.site.overHTTP
	}
	transport, end, err := open(l.live, l.x)
	if err != nil {
		return nil, err
	}
	// The server is offered nothing: no roots, no model and no person to ask.
	client := mcp.NewClient(&mcp.Implementation{Name: "keel", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	giveUp := context.AfterFunc(ctx, func() { end() })
	session, err := client.Connect(ctx, transport, nil)
	if giveUp(); err != nil {
		return nil, explained(ctx, err, end())
	}
	made := &connection{session, end}
	l.current = made
	go func() {
		_ = session.Wait() // A call that it cuts short has the error.
		l.drop(made)
	}()
	return made, nil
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
		return Failure(policy.Clip(scrub.Text(fmt.Sprintf("The integration %s failed: %s", l.x.Name, explained(ctx, err, ""))), maxStderr))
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
