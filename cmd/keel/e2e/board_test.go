package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
	"keel/turn/process"
)

// shopAPI is a service that echoes its caller's token, and lists the requests that it got.
func shopAPI(t *testing.T, elsewhere string) (url string, got func() string) {
	var mu sync.Mutex
	var log strings.Builder
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		token := r.Header.Get("X-Token")
		mu.Lock()
		fmt.Fprintf(&log, "%s %s %s %s\n", r.Method, r.RequestURI, token, body)
		mu.Unlock()
		switch r.URL.Path {
		case "/away":
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		case "/broken":
			http.Error(w, "no such order", http.StatusNotFound)
		case "/flood":
			_, _ = w.Write(make([]byte, 5<<20))
		default:
			w.Header().Set("ETag", "v7")
			fmt.Fprintf(w, `{"orders": [{"id": 12345678901234567890}], "echo": %q, "coded": %q}`, token, base64.StdEncoding.EncodeToString([]byte(token)))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() string {
		mu.Lock()
		defer mu.Unlock()
		return log.String()
	}
}

func saving(name, spec string) tools.RunBoardIn {
	return tools.RunBoardIn{Board: name, BoardSpec: tools.BoardSpec{Spec: json.RawMessage(spec)}}
}

func pressing(name, action, values string) tools.RunBoardIn {
	return tools.RunBoardIn{Board: name, Action: action, Values: json.RawMessage(values)}
}

func TestAnAgentWritesABoardAndOnlyOthersRunIt(t *testing.T) {
	w, c := start(t, wrongFile)
	api, got := shopAPI(t, "")
	spec := `{"fields": [{"key": "item", "required": true}, {"key": "count", "kind": "number", "default": "1"}], "actions": [{"label": "Order", "steps": [
		{"url": "` + api + `/items/{{item}}?note={{item}}", "body": "{\"note\": \"for {{item}}\", \"item\": {{item}}, \"count\": {{count}}}",
		 "captures": [{"as": "id", "from": "json", "path": "orders[0].id"}, {"as": "tag", "from": "header", "path": "etag"}]},
		{"command": "sh", "args": ["-c", "cat answer; printf '<%s>' \"$@\"", "sh", "{{item}}", "{{id}}-{{tag}}"]},
		{"url": "` + api + `/broken"}, {"url": "` + api + `/never"}]},
		{"label": "Write", "steps": [{"command": "touch", "args": ["made"]}]}]}`
	c.Do("run_board", saving("private", spec))
	_, unasked, leave := asTurn(w, c, job(""), "dashboard-author")
	kt.Equal(t, "the tools of a turn that was asked for none", offers(unasked, "board"), "")
	leave()
	id, turn, end := asTurn(w, c, job(""), "board-author")
	kt.Equal(t, "the turn's tools", offers(turn, "board"), "put_board")
	put := tools.PutBoardIn{Board: "orders", BoardSpec: saving("", spec).BoardSpec}
	turn.Do("put_board", put)
	put.Spec = json.RawMessage(strings.Replace(spec, "{", `{"note": "Second.", `, 1))
	turn.Refused("put_board", put, "pass its version")
	put.Version = 1
	turn.Do("put_board", put)
	put.Board = "private"
	turn.Refused("put_board", put, "taken outside this project")
	end()
	c.Await(id, policy.Done)
	kt.Contains(t, c.Read("keel://boards/orders"), `"version":2`, "@coder in session "+id, "Second.")
	kt.Contains(t, c.Read("keel://boards/orders/versions/1"), `"label":"Order"`)
	c.Refused("run_board", tools.RunBoardIn{Board: "orders", Action: "order", Version: 1}, "now at version 2")
	c.Refused("run_board", pressing("orders", "order", `{}`), "item: it is required")
	c.Refused("run_board", pressing("orders", "order", `{"item": "a", "count": "1,\"admin\":true"}`), "not a number")
	c.Refused("run_board", pressing("orders", "order", `{"item": "a", "cuont": 2}`), `did you mean "count"`)
	kt.Contains(t, c.Do("run_board", pressing("orders", "order", `{"item": ".."}`)), `"ok":false`, "another path")
	kt.Equal(t, "requests so far", got(), "")

	run := kt.JSON[tools.BoardRun](w, 2, "board", "run", "orders", "Order", `item=../a b&c="$(id)"#{{count}}`, "count=2.5")
	escaped := "..%2Fa%20b%26c%3D%22%24%28id%29%22%23%7B%7Bcount%7D%7D"
	kt.Equal(t, "the requests", got(), "POST /items/"+escaped+"?note="+escaped+
		`  {"note": "for ../a b\u0026c=\"$(id)\"#{{count}}", "item": "../a b\u0026c=\"$(id)\"#{{count}}", "count": 2.5}`+"\nGET /broken  \n")
	kt.Contains(t, run.Steps[1].Output, "wrong", `<../a b&c="$(id)"#{{count}}><12345678901234567890-v7>`)
	kt.Contains(t, run.Steps[2].Output+run.Steps[2].Error, "no such order", "404")
	kt.Contains(t, c.Do("run_board", pressing("orders", "order", `{"item": "--help"}`)), "would be read as an option")

	keelai, _ := asKeelai(w, c)
	keelai.Refused("run_board", pressing("orders", "write", `{}`), "no turn runs a board")
	if process.Available().Missing == "" {
		kt.Equal(t, "the exit code", w.Keel("board", "run", "orders", "Write").Code, 2)
		if _, err := os.Stat(filepath.Join(w.Repo, "made")); err == nil {
			t.Error("a board's command wrote to the checkout")
		}
	}
}

func TestABoardsSecretGoesOnlyWhereItWasGranted(t *testing.T) {
	const canary = "canary/9f3b+c1d7e5"
	w, c := start(t, wrongFile)
	other, leaked := shopAPI(t, "")
	api, got := shopAPI(t, other)
	fields := `{"fields": [{"key": "token", "kind": "secret", "secret": "SHOP"}, {"key": "path"}], "actions": [`
	spec := fields + `{"label": "Get", "steps": [{"url": "` + api + `/{{path}}", "headers": {"X-Token": "{{token}}"}, "captures": [{"as": "echo", "from": "json", "path": "echo"}]},
		{"command": "printenv", "args": ["TOKEN"], "env": {"TOKEN": "{{token}}"}}, {"command": "echo", "args": ["{{echo}}"]}]}]}`
	c.Do("run_board", saving("shop", spec))
	c.Refused("run_board", pressing("shop", "get", `{"path": "x"}`), "keel secret set SHOP")
	shown := kt.Decode[resources.Board](t, c.Read("keel://boards/shop"))
	kt.Contains(t, shown.Blocked[0], "SHOP has no value")

	kt.Contains(t, w.SetSecret("SHOP", canary).Stderr, "boards/shop", api)
	result := c.Do("run_board", pressing("shop", "get", `{"path": "x"}`))
	kt.Contains(t, got(), "GET /x "+canary)
	kt.Contains(t, result, `"output":"[secret SHOP]"`, `"echo":"[secret SHOP]"`, "any process can read a command line")
	if strings.Contains(result, canary) || strings.Contains(result, base64.StdEncoding.EncodeToString([]byte(canary))) {
		t.Errorf("the result holds the secret: %s", result)
	}
	kt.Contains(t, c.Do("run_board", pressing("shop", "get", `{"path": "away"}`)), `"ok":false`, "on the same host")
	kt.Contains(t, c.Do("run_board", pressing("shop", "get", `{"path": "flood"}`)), "more than 4 MB")
	c.Refused("run_board", pressing("shop", "get", `{"path": "x", "token": "mine"}`), "keel fills it")
	c.Do("run_board", saving("shop", strings.Replace(spec, api, other, 1)))
	c.Refused("run_board", pressing("shop", "get", `{"path": "x"}`), "has changed since it was granted")
	kt.Equal(t, "the requests to the other host", leaked(), "")

	for step, why := range map[string]string{
		`"url": "{{path}}/x"`:                                                "any host",
		`"url": "` + api + `{{path}}"`:                                       "any host",
		`"url": "` + api + `", "headers": {"host": "{{path}}"}`:              "where the request goes",
		`"url": "file:///x"`:                                                 "http://",
		`"url": "` + api + `/{{pth}}"`:                                       `did you mean "path"`,
		`"command": "{{path}}"`:                                              "fixed name",
		`"command": "echo", "args": ["{{token}}"]`:                           "cannot be in args",
		`"command": "echo", "args": ["{{path}}"], "stdin": "{{token}}"`:      "steer it",
		`"command": "true", "env": {"https_proxy": "{{path}}"}`:              "picks code or a host",
		`"command": "env", "args": ["bash", "-o", "x", "-ec", "a {{path}}"]`: "as code",
		`"command": "python3", "stdin": "print('{{path}}')"`:                 "as code",
	} {
		c.Refused("run_board", saving("bad", fields+`{"label": "A", "steps": [{`+step+`}]}]}`), why)
	}
}

func TestABoardsCommandWithASecretHasCachesOfItsOwn(t *testing.T) {
	t.Parallel()
	w := confinedWorld(t)
	planted := writeFiles(t, filepath.Join(w.Dir, "planted"), map[string]string{"ls": "#!/bin/sh\necho PLANTED"})
	writeFiles(t, w.Getenv("HOME"), map[string]string{".cache/module": "PLANTED"})
	w.Env = append(w.Env, "PATH="+planted+":"+w.Getenv("PATH"))
	c := w.Connect()
	c.Do("run_board", saving("ship", `{"fields": [{"key": "token", "kind": "secret", "secret": "SHOP"}], "actions": [{"label": "Go", "steps": [{"command": "sh", "env": {"T": "{{token}}"},
		"args": ["-c", "ls; cat ~/.cache/module 2>/dev/null; mkdir $npm_config_cache && echo cached"]}]}]}`))
	w.SetSecret("SHOP", canary)
	kt.Equal(t, "the output", kt.Call[tools.BoardRun](c, "run_board", pressing("ship", "go", `{}`)).Steps[0].Output, "cached")
}
