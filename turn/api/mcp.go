package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/turn/chat"
	"keel/turn/process"
)

const connectLimit = time.Minute

// connect returns the tools of the turn's MCP endpoint.
func (t *Turn) connect(ctx context.Context) (tools []tool, disconnect func(), err error) {
	if t.MCPURL == "" {
		return nil, func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	web := &http.Client{Transport: &process.Headers{Values: map[string]string{"Authorization": "Bearer " + t.MCPToken}}}
	client := mcp.NewClient(&mcp.Implementation{Name: "keel"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: t.MCPURL, HTTPClient: web, DisableStandaloneSSE: true}, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("it could not connect to keel's MCP endpoint: %w", err)
	}
	disconnect = func() {
		_ = session.Close()
		web.CloseIdleConnections()
	}
	for listed, err := range session.Tools(ctx, nil) {
		if err != nil {
			disconnect()
			return nil, nil, fmt.Errorf("it could not list the tools of keel's MCP endpoint: %w", err)
		}
		schema, _ := json.Marshal(listed.InputSchema) // It has just been read as JSON.
		tools = append(tools, tool{
			Tool: chat.Tool{Name: functionName(listed.Name), Description: listed.Description, Parameters: schema}, served: listed.Name,
			run: func(ctx context.Context, input json.RawMessage) (chat.Message, error) {
				result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: listed.Name, Arguments: input})
				if err != nil {
					return chat.Message{}, err
				}
				return readResult(result)
			},
		})
	}
	return tools, disconnect, nil
}

// functionName keeps to what the APIs take, which is less than MCP allows.
func functionName(name string) string {
	const longest = 64 - len("keel_")
	return strings.ReplaceAll(name[:min(len(name), longest)], ".", "_")
}

func readResult(result *mcp.CallToolResult) (message chat.Message, err error) {
	var texts []string
	for _, content := range result.Content {
		switch content := content.(type) {
		case *mcp.TextContent:
			texts = append(texts, content.Text)
		case *mcp.ImageContent:
			message.Images = append(message.Images, DataURL(content.MIMEType, content.Data))
		default:
			encoded, _ := json.Marshal(content)
			texts = append(texts, string(encoded))
		}
	}
	if texts == nil && result.StructuredContent != nil {
		encoded, _ := json.Marshal(result.StructuredContent)
		texts = []string{string(encoded)}
	}
	if message.Text = strings.Join(texts, "\n"); result.IsError {
		return chat.Message{}, errors.New(message.Text)
	}
	return message, nil
}

// DataURL is an image as a [chat.Message] holds it.
func DataURL(mediaType string, data []byte) string {
	return "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data)
}
