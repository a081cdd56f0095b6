package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	kt "keel/cmd/keel/keeltest"
)

func TestASlowCallIsAnMCPTaskForAClientThatDeclaresThem(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_CALL_TIME=1ms")
	w.Sh(fmt.Sprintf(`printf 'test:\n\techo 1 >%s/slow.reached; read _ <%[1]s/slow.open\n' >Makefile; git add -A; git commit -qm Tests; echo one >answer`, w.Dir))
	gate, p := w.Gate("slow"), kt.StartPipe(t, w.Command("serve"))
	defer p.Close()
	call := func(method, capabilities, params string) string {
		return told(p.Call(method, `{"_meta": {"io.modelcontextprotocol/protocolVersion": "`+kt.Stateless+`", "io.modelcontextprotocol/clientCapabilities": `+capabilities+
			`, "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"}}, `+params+`}`), nil)
	}
	const tasks = `{"extensions": {"io.modelcontextprotocol/tasks": {}}}`
	begin := func() (task string) {
		created := call("tools/call", tasks, `"name": "preflight", "arguments": {"fresh": true}`)
		kt.Contains(t, created, `"resultType":"task"`, `"status":"working"`, `"ttlMs":36`)
		gate.Reached()
		return `"taskId": "` + fieldOf(created, "taskId") + `"`
	}
	end := func(task string) (state string) {
		for state = call("tasks/get", tasks, task); fieldOf(state, "status") == "working"; {
			call("tools/call", "{}", `"name": "wait", "arguments": {"task": "`+fieldOf(state, "taskId")+`"}`)
			state = call("tasks/get", tasks, task)
		}
		return state
	}

	task := begin()
	kt.Contains(t, call("tasks/get", "{}", task), "-32021")
	kt.Contains(t, call("tasks/get", tasks, `"taskId": "none"`), "-32602")
	gate.Open()
	kt.Contains(t, end(task), `"resultType":"complete"`, `"status":"completed"`, `"structuredContent":{"status":`)

	task = begin()
	kt.Contains(t, call("tasks/cancel", tasks, task), `"resultType":"complete"}`)
	kt.Contains(t, end(task), `"status":"cancelled"`)
	ended := fieldOf(end(task), "lastUpdatedAt")
	kt.Equal(t, "the time of its end, asked again", fieldOf(end(task), "lastUpdatedAt"), ended)

	// The longest call is wait, which the client then follows to the session's end with no help from its model.
	gate = w.Gate("turn")
	in, _ := json.Marshal(job(w.Agent("hold turn; " + putRight)))
	session := fieldOf(call("tools/call", tasks, `"name": "open_session", "arguments": `+string(in)), "session")
	gate.Reached()
	kt.Contains(t, call("tools/call", tasks, `"name": "wait", "arguments": {"session": "`+session+`", "timeout_s": 0}`), `"timed_out":true`)
	waits := func() string {
		created := call("tools/call", tasks, `"name": "wait", "arguments": {"session": "`+session+`"}`)
		kt.Contains(t, created, `"resultType":"task"`)
		return `"taskId": "` + fieldOf(created, "taskId") + `"`
	}
	dropped, task := waits(), waits()
	call("tasks/cancel", tasks, dropped)
	kt.Contains(t, end(dropped), `"status":"cancelled"`)
	gate.Open()
	kt.Contains(t, end(task), `"status":"completed"`, `"structuredContent":{"session":"`+session+`","state":"done"`)
}
