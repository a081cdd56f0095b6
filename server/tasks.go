package server

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/engine"
	"keel/tools"
)

// tasksExtension is MCP's way to follow a slow call. A client without it gets the same task for wait.
const tasksExtension = "io.modelcontextprotocol/tasks"

type taskParams struct {
	mcp.ParamsBase
	TaskID string `json:"taskId"`
}

// taskResult is a task, or with none an acknowledgement.
type taskResult struct {
	mcp.ResultBase
	ResultType string `json:"resultType"`
	*taskState
}

type taskState struct {
	TaskID         string              `json:"taskId"`
	Status         string              `json:"status"`
	CreatedAt      time.Time           `json:"createdAt"`
	LastUpdatedAt  time.Time           `json:"lastUpdatedAt"`
	TTLMs          int64               `json:"ttlMs"`
	PollIntervalMs int64               `json:"pollIntervalMs"`
	Result         *mcp.CallToolResult `json:"result,omitempty"`
}

// working describes a task as it is now. It is kept for its time after it ends, so its life grows until then.
func working(id string) *taskState {
	created := tools.TaskCreated(id)
	return &taskState{id, "working", created, created, (time.Since(created) + tools.TaskKept).Milliseconds(), 1000, nil}
}

func followsTasks(can *mcp.ClientCapabilities) bool {
	return can != nil && can.Extensions[tasksExtension] != nil
}

func (v view) addTasks(server *mcp.Server, tasks *tools.Tasks) error {
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if answer, ok := result.(*mcp.CallToolResult); ok && answer != nil {
				if pending, ok := answer.StructuredContent.(tools.Pending); ok && followsTasks(request.(*mcp.CallToolRequest).ClientCapabilities()) {
					return &taskResult{ResultType: "task", taskState: working(pending.Task)}, nil
				}
			}
			return result, err
		}
	})
	// No slow tool asks for input once it is a task, so an update has nothing to deliver.
	return errors.Join(
		v.addTaskMethod(server, tasks, "tasks/get", func(state *taskState) *taskState { return state }),
		v.addTaskMethod(server, tasks, "tasks/update", func(*taskState) *taskState { return nil }),
		v.addTaskMethod(server, tasks, "tasks/cancel", func(state *taskState) *taskState { tasks.Cancel(state.TaskID); return nil }))
}

func (v view) addTaskMethod(server *mcp.Server, tasks *tools.Tasks, method string, answer func(*taskState) *taskState) error {
	return mcp.AddReceivingCustomMethod(server, method, func(ctx context.Context, session *mcp.ServerSession, params *taskParams) (*taskResult, error) {
		if !followsTasks((&mcp.ServerRequest[*taskParams]{Session: session, Params: params}).ClientCapabilities()) {
			return nil, &jsonrpc.Error{
				Code: mcp.CodeMissingRequiredClientCapabilities, Message: "declare the extension " + tasksExtension + ", or pass the task to wait",
				Data: []byte(`{"requiredCapabilities":{"extensions":{"` + tasksExtension + `":{}}}}`),
			}
		} else if params == nil {
			params = &taskParams{}
		}
		e, err := v(ctx)
		if err != nil {
			return nil, err
		}
		state, err := stateOf(ctx, e, tasks, params.TaskID)
		if err != nil {
			return nil, err
		}
		return &taskResult{ResultType: "complete", taskState: answer(state)}, nil
	})
}

func stateOf(ctx context.Context, e *engine.Engine, tasks *tools.Tasks, id string) (*taskState, error) {
	state := working(id)
	switch out, err := tasks.Await(ctx, e, id, 0); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, tools.ErrNoTask):
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	case errors.Is(err, tools.ErrCancelled):
		state.Status = "cancelled"
	case out != nil || err != nil:
		state.Status, state.Result = "completed", resultOf(out, err)
	default:
		return state, nil
	}
	state.LastUpdatedAt = tasks.Ended(id)
	state.TTLMs = (state.LastUpdatedAt.Sub(state.CreatedAt) + tools.TaskKept).Milliseconds()
	return state, nil
}
