package server

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/engine/extend"
	"keel/policy"
	"keel/tools"
)

// addKit serves a turn's scripts and integrations beside keel's own tools, and puts the turn's hooks around them all.
func addKit(server *mcp.Server, kit *extend.Kit, own []tools.Tool, callOf callMaker) {
	add := func(name string, handle mcp.ToolHandler) {
		if kit.Watches() {
			handle = hooked(kit, name, handle)
		}
		server.AddTool(&mcp.Tool{Name: name, InputSchema: &jsonschema.Schema{Type: "object"}}, handle)
	}
	if kit.Watches() {
		for _, tool := range own {
			add(tool.Name, handler(tool, callOf))
		}
	}
	if !kit.Serves() {
		return
	}
	isOwn := func(name string) bool {
		return slices.ContainsFunc(own, func(t tools.Tool) bool { return t.Name == name })
	}
	added := sync.OnceValue(func() (declared []*mcp.Tool) {
		for _, tool := range kit.Tools() {
			if isOwn(tool.Name) {
				tool.Name = "script__" + tool.Name
			}
			declared = append(declared, &tool.Tool)
			add(tool.Name, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return tool.Call(ctx, request.Params.Arguments), nil
			})
		}
		return declared
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if call, ok := request.(*mcp.CallToolRequest); ok && !isOwn(call.Params.Name) {
				added()
			}
			result, err := next(ctx, method, request)
			if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
				list.Tools, list.NextCursor = append(list.Tools, added()...), ""
			}
			return result, err
		}
	})
}

// hooked lets a guard refuse a call, or keep its result from the agent.
func hooked(kit *extend.Kit, name string, next mcp.ToolHandler) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		event := policy.ToolEvent{Event: policy.BeforeTool, Tool: name, Input: request.Params.Arguments}
		if objection := kit.OnTool(ctx, event); objection != "" {
			return extend.Failure(objection), nil
		}
		result, err := next(ctx, request)
		if err == nil {
			event.Event = policy.AfterTool
			event.Output, err = json.Marshal(result)
		}
		if err != nil {
			return nil, err
		} else if objection := kit.OnTool(ctx, event); objection != "" {
			return extend.Failure("The call has run. " + objection), nil
		}
		return result, nil
	}
}
