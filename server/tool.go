package server

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// callMaker says who makes a request.
type callMaker func(context.Context, *mcp.CallToolRequest) (tools.Call, error)

// addTools serves tools. The SDK would parse each schema again, which takes longer than
// the rest of start-up, so it is given a blank one and the list gets the real ones.
func addTools(server *mcp.Server, offered []tools.Tool, callOf callMaker) {
	addHandlers(server, offered, callOf)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
				list.Tools, err = declare(offered)
			}
			return result, err
		}
	})
}

// addHandlers replaces any that the tools had.
func addHandlers(server *mcp.Server, offered []tools.Tool, callOf callMaker) {
	for _, tool := range offered {
		server.AddTool(&mcp.Tool{Name: tool.Name, InputSchema: &jsonschema.Schema{Type: "object"}}, handler(tool, callOf))
	}
}

func declare(offered []tools.Tool) ([]*mcp.Tool, error) {
	declared := []*mcp.Tool{} // codex takes a null list for a broken server.
	for _, tool := range offered {
		input, output, err := tool.Schemas()
		if err != nil {
			return nil, err
		}
		has := func(effect tools.Effect) bool { return tool.Effect&effect != 0 }
		declared = append(declared, &mcp.Tool{
			Name: tool.Name, Description: tool.Description, InputSchema: input, OutputSchema: output, Meta: mapMeta(tool),
			Annotations: &mcp.ToolAnnotations{
				ReadOnlyHint: !has(tools.Writes), IdempotentHint: has(tools.Repeatable) || !has(tools.Writes),
				DestructiveHint: new(has(tools.Destroys)), OpenWorldHint: new(has(tools.ReachesOut)),
			},
		})
	}
	return declared, nil
}

// handler makes a tool's errors results, so that a model can read them and try again.
func handler(tool tools.Tool, callOf callMaker) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var out any
		call, err := callOf(ctx, request)
		// Once it is a task, a call can no longer be sent back to the client for its roots.
		if err == nil && tool.Effect&tools.Slow != 0 && request.ProtocolVersion() >= statelessVersion && tool.UsesRoots(request.Params.Arguments) {
			_, err = call.Client.Roots(ctx)
		}
		if err == nil {
			out, err = tool.Run(ctx, call, request.Params.Arguments)
		}
		if need, ok := errors.AsType[*inputRequired](err); ok {
			return &mcp.CallToolResult{InputRequests: need.requests, RequestState: need.state}, nil
		}
		return resultOf(out, err), nil
	}
}

func resultOf(out any, err error) *mcp.CallToolResult {
	var data []byte
	if err == nil {
		data, err = resources.Encode(out)
	}
	if err != nil {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: policy.Clip(err.Error(), 8000)}}}
	}
	result := &mcp.CallToolResult{StructuredContent: json.RawMessage(data), Content: append([]mcp.Content{&mcp.TextContent{Text: string(data)}}, picture(out)...)}
	if pending, ok := out.(tools.Pending); ok {
		result.StructuredContent = pending
	}
	return result
}

// pictureBytes is the largest image that models take, once it is encoded.
const pictureBytes = 3_700_000

// picture is a result's image, if it has one that is still there. The result names its file in any case.
func picture(out any) []mcp.Content {
	if pictured, ok := out.(tools.Pictured); ok {
		if data, err := os.ReadFile(pictured.Picture()); err == nil && len(data) <= pictureBytes {
			return []mcp.Content{&mcp.ImageContent{MIMEType: "image/png", Data: data}}
		}
	}
	return nil
}
