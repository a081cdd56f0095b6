package server

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// addTool serves one tool. Its errors are results, so that a model can read them and try again.
func addTool(server *mcp.Server, tool tools.Tool, callOf func(*mcp.CallToolRequest) tools.Call) {
	has := func(effect tools.Effect) bool { return tool.Effect&effect != 0 }
	declared := &mcp.Tool{
		Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema(), OutputSchema: tool.OutputSchema(),
		Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint: !has(tools.Writes), IdempotentHint: has(tools.Repeatable) || !has(tools.Writes),
			DestructiveHint: new(has(tools.Destroys)), OpenWorldHint: new(has(tools.ReachesOut)),
		},
	}
	server.AddTool(declared, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		out, err := tool.Run(ctx, callOf(request), request.Params.Arguments)
		if need, ok := errors.AsType[*inputRequired](err); ok {
			return &mcp.CallToolResult{InputRequests: need.requests, RequestState: need.state}, nil
		}
		var data []byte
		if err == nil {
			data, err = resources.Encode(out)
		}
		if err != nil {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: policy.Clip(err.Error(), 8000)}}}, nil
		}
		return &mcp.CallToolResult{StructuredContent: json.RawMessage(data), Content: []mcp.Content{&mcp.TextContent{Text: string(data)}}}, nil
	})
}
