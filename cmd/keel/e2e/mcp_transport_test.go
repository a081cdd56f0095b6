package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
)

// The first request of each generation of the protocol.
func firstRequest(version string) (body string, headers []string) {
	if version == kt.Stateful {
		return `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": ` + kt.Initialize + `}`, nil
	}
	return `{"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": {
		"io.modelcontextprotocol/protocolVersion": "` + version + `", "io.modelcontextprotocol/clientCapabilities": {}}}}`,
		[]string{"Mcp-Protocol-Version: " + version, "Mcp-Method: tools/list"}
}

type httpAnswer struct {
	status int
	header http.Header
	body   string
}

func sendHTTP(t *testing.T, method, url, body string, headers ...string) httpAnswer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	for _, header := range append([]string{"Content-Type: application/json", "Accept: application/json, text/event-stream"}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return httpAnswer{response.StatusCode, response.Header, string(text)}
}

func TestHTTPGuards(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_HTTP_ORIGINS=https://listed.test")
	url, token := w.ServeHTTP()
	bearer := "Authorization: Bearer " + token
	for _, version := range []string{kt.Stateless, kt.Stateful} {
		body, headers := firstRequest(version)
		for _, c := range []struct {
			status  int
			headers []string
		}{
			{http.StatusOK, []string{bearer}},
			{http.StatusOK, []string{"Authorization: bearer " + token, "Host: localhost"}},
			{http.StatusOK, []string{bearer, "Origin: " + strings.TrimSuffix(url, "/mcp")}},
			{http.StatusOK, []string{bearer, "Origin: https://listed.test"}},
			{http.StatusUnauthorized, nil},
			{http.StatusUnauthorized, []string{"Authorization: Bearer "}},
			{http.StatusUnauthorized, []string{bearer[:len(bearer)-1]}},
			{http.StatusUnauthorized, []string{"Authorization: Basic " + token}},
			{http.StatusUnauthorized, []string{"Origin: https://listed.test"}},
			{http.StatusForbidden, []string{bearer, "Origin: https://other.test"}},
			{http.StatusForbidden, []string{bearer, "Origin: null"}},
			{http.StatusForbidden, []string{bearer, "Origin: http://127.0.0.1:1"}},
			{http.StatusForbidden, []string{bearer, "Host: other.test"}},
			{http.StatusForbidden, []string{bearer, "Host: other.test", "Origin: http://other.test"}},
		} {
			answer := sendHTTP(t, http.MethodPost, url, body, append(c.headers, headers...)...)
			kt.Equal(t, fmt.Sprint("the status for ", version, c.headers), answer.status, c.status)
			kt.Equal(t, "there is a result", strings.Contains(answer.body, `"result"`), c.status == http.StatusOK)
		}
		huge := body + strings.Repeat(" ", 32<<20)
		kt.Equal(t, "the status for a huge body", sendHTTP(t, http.MethodPost, url, huge, append(headers, bearer)...).status, http.StatusRequestEntityTooLarge)
	}
	for origin, allowed := range map[string]string{"https://listed.test": "https://listed.test authorization", "https://other.test": " "} {
		header := sendHTTP(t, http.MethodOptions, url, "", "Origin: "+origin, "Access-Control-Request-Headers: authorization").header
		kt.Equal(t, "what a browser may send", header.Get("Access-Control-Allow-Origin")+" "+header.Get("Access-Control-Allow-Headers"), allowed)
	}

	info, err := os.Stat(filepath.Join(w.Home, "http-token"))
	must(t, err)
	kt.Equal(t, "the token's mode", info.Mode(), 0o600)
	_, again := w.ServeHTTP()
	kt.Equal(t, "the next server's token", again, token)
}

func TestHTTPListensOnlyOnLoopback(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	for _, address := range []string{"0.0.0.0:0", "[::]:0"} {
		out := w.Keel("serve", "--http", address)
		kt.Equal(t, "the exit code", out.Code, 1)
		kt.Contains(t, out.Stderr, "not a loopback address")
	}
	url, _ := w.ServeHTTP()
	kt.Contains(t, url, "http://127.0.0.1:")
}

func TestATurnsEndpointTakesOnlyItsOwnLiveToken(t *testing.T) {
	w, c := start(t, wrongFile)
	type endpoint struct {
		URL     string
		Headers struct{ Authorization string }
	}
	open := func(name string) (string, endpoint, kt.Gate) {
		gate := w.Gate(name)
		id := c.Open(job(w.Agent(`cp "$KEEL_MCP_CONFIG" "$W/` + name + `.json"; hold ` + name + `; ` + putRight)))
		gate.Reached()
		config := kt.Decode[struct{ MCPServers struct{ Keel endpoint } }](t, w.Sh("cat "+w.Dir+"/"+name+".json"))
		return id, config.MCPServers.Keel, gate
	}
	id, mine, gate := open("mine")
	_, theirs, _ := open("theirs")
	body, headers := firstRequest(kt.Stateless)
	list := func(url, authorization string, more ...string) httpAnswer {
		return sendHTTP(t, http.MethodPost, url, body, append(append(more, headers...), "Authorization: "+authorization)...)
	}

	tools := list(mine.URL, mine.Headers.Authorization).body
	kt.Contains(t, tools, `"name":"finish"`, `"name":"ask"`)
	kt.Equal(t, "a turn has the supervisor's tools", strings.Contains(tools, `"name":"open_session"`), false)
	kt.Equal(t, "with another turn's token", list(mine.URL, theirs.Headers.Authorization).status, http.StatusUnauthorized)
	kt.Equal(t, "at no turn's path", list(mine.URL+"x", "Bearer ").status, http.StatusUnauthorized)
	kt.Equal(t, "from a web page", list(mine.URL, mine.Headers.Authorization, "Origin: https://other.test").status, http.StatusForbidden)
	gate.Open()
	c.Await(id, policy.Done)
	kt.Equal(t, "after the turn", list(mine.URL, mine.Headers.Authorization).status, http.StatusUnauthorized)
}

// Field fault 18. The pipe holds every line to JSON-RPC.
func TestStdoutCarriesOnlyTheProtocol(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--ephemeral=true", "--ephemeral=false"} {
		w := kt.New(t, wrongFile)
		server := w.Command("serve", "--log-level", "debug", mode)
		var log strings.Builder
		server.Stderr = &log
		p := kt.StartPipe(t, server)
		p.Call("tools/call", fmt.Sprintf(`{"name": "open_session", "arguments": {"goal": "Be loud", "command": %q, "checks": ["echo out; echo err >&2"]}}`,
			w.Agent(`echo out; echo err >&2; `+putRight)))
		answer := p.Call("tools/call", `{"name": "wait", "arguments": {"timeout_s": 240}, "_meta": {"progressToken": 1}}`)
		kt.Contains(t, string(answer.Result), `"state":"done"`)
		must(t, p.Close())
		if strings.HasSuffix(mode, "true") {
			kt.Contains(t, log.String(), "level=DEBUG")
		}
	}
}

func TestStdioOutlivesBadLines(t *testing.T) {
	t.Parallel()
	p := kt.StartPipe(t, kt.New(t, wrongFile).Command("serve"))
	for line, code := range map[string]int{"not json": -32700, `{"jsonrpc": "2.0", "id": 9`: -32700, `{"hello": 1}`: -32600, `7`: -32600} {
		p.Write(line)
		kt.Equal(t, fmt.Sprintf("the error for %.30q", line), p.Answer(0).Error.Code, code)
	}
	kt.Contains(t, p.Call("ping", strings.Repeat(" ", 32<<20)+"{}").Error.Message, "over 32 MB")
	p.Write("\r")
	p.Write("\ufeff" + `{"jsonrpc": "2.0", "id": 7, "method": "ping"} ` + "\r")
	kt.Equal(t, "the answer", string(p.Answer(7).Result), "{}")
	kt.Equal(t, "the error for an unknown method", p.Call("nothing", "{}").Error.Code, -32601)
	must(t, p.Close())
}

func TestStdioAnswersAllThatWasPipedIn(t *testing.T) {
	t.Parallel()
	server := kt.New(t, wrongFile).Command("serve")
	initialize, _ := firstRequest(kt.Stateful)
	server.Stdin = strings.NewReader(initialize + "\n" + `{"jsonrpc": "2.0", "id": "last", "method": "tools/list"}`)
	out, err := server.Output()
	must(t, err)
	kt.Contains(t, string(out), `"serverInfo"`, `"id":"last"`, `"open_session"`)
}

func TestStdioCancelsAndEndsDuringALongWait(t *testing.T) {
	w, c := start(t, wrongFile)
	gate := w.Gate("work")
	id := c.Open(job(w.Agent(`hold work; ` + putRight)))
	gate.Reached()
	const wait = `{"name": "wait", "arguments": {"timeout_s": 3600}}`
	for _, signal := range []os.Signal{nil, syscall.SIGTERM} {
		p := kt.StartPipe(t, w.Command("serve"))
		call := p.Send("tools/call", wait)
		p.Write(fmt.Sprintf(`{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": %d}}`, call))
		p.Send("tools/call", wait)
		p.Call("ping", "{}")
		if signal != nil {
			must(t, p.Server.Process.Signal(signal))
			p.Drain()
		}
		must(t, p.Close())
	}
	gate.Open()
	c.Await(id, policy.Done)
}
