package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/app"
	"keel/policy"
	"keel/tools"
	"keel/turn/process"
)

func previewOf(c *kt.Client, steps ...string) app.Result {
	c.T.Helper()
	return kt.Call[app.Result](c, "preview", tools.PreviewIn{Visit: tools.Visit{Steps: steps}})
}

func put(w *kt.World, name, content string) {
	w.T.Helper()
	if err := os.WriteFile(filepath.Join(w.Repo, name), []byte(content), 0o600); err != nil {
		w.T.Fatal(err)
	}
}

func fetchPage(url, host string) (status int, body string) {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	request.Host = host
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func TestPreviewOfStaticFiles(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	neighbour := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer neighbour.Close()
	allowed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		fmt.Fprint(w, "from the API")
	}))
	defer allowed.Close()
	w := kt.New(t, "echo '<h1>About us</h1>' >about.html; echo .env >.gitignore").Web()
	w.Env = append(w.Env, "KEEL_PREVIEW_ALLOW_HOSTS="+allowed.Listener.Addr().String())
	private := w.Write("private.txt", "private words")
	w.Sh("echo 'private words' >.env; ln -s " + private + " link.txt")
	c := w.Connect()

	const form = `<label>Name <input id=n></label><select id=s aria-label=Size><option>Small<option value=l>Large</select>
		<button onclick="confirm('Sure?') && (localStorage.said = n.value + ' ' + s.value, out.textContent = localStorage.said)">Save</button>
		<a href=/about>About</a><p id=out></p><script>out.textContent = localStorage.said ?? 'Nothing yet'</script>`
	const stores = `<body><script type=module>
		document.body.append('found ' + [localStorage.a, sessionStorage.a, document.cookie, name, (await indexedDB.databases())[0]].filter(Boolean).length)
		indexedDB.open('a'); document.cookie = 'a=1'; name = sessionStorage.a = 1; onpagehide = () => { localStorage.a = 1 }</script>`
	for _, test := range []struct {
		name, page string
		steps      []string
		want       []string
	}{
		{"steps", form, []string{"type Name=Ada=1", "type Size=Large", "click Save", "absent Nothing yet", "open /", "expect Ada=1 l", "click About", "expect About us"}, nil},
		{"storage is filled", stores, []string{"expect found 0", "open /", "expect found 5"}, nil},
		{"no storage is left over", stores, []string{"expect found 0"}, nil},
		{"keys", form, []string{"expect Nothing yet", "type input[id=n]=x", "press Tab", "press Tab", "press enter", "expect x Small"}, nil},
		{"a step fails", form, []string{"click Send", "click About"}, []string{"Step 1 (click Send) failed", "Nothing yet"}},
		{"console", "hi<script>\nconsole.error('%s is wrong', 'it', {code: 7}); console.warn('careful')</script>", nil, []string{"console at index.html:2: it is wrong {code: 7}", "warning, console at index.html:2: careful"}},
		{"late exception", "hi<script>setTimeout(() => {\n\nnull.x }, 300)</script>", nil, []string{"exception at index.html:3: Uncaught TypeError"}},
		{"rejection", "hi<script>\nPromise.reject(new Error('lost'))</script>", nil, []string{"exception at index.html:2: Uncaught (in promise) Error: lost"}},
		{"silenced", "hi<script>onunhandledrejection = e => e.preventDefault(); console.error = () => {}\nPromise.reject(new Error('lost')); console.error('hushed')</script>", nil, []string{"Error: lost", "hushed"}},
		{"request", "hi\n<img src=gone.png><script>\nfetch('/api').catch(() => {})</script>", nil, []string{"GET /gone.png was answered with 404", "request at index.html:3: GET /api was answered with 404"}},
		{
			"streams", "hi<script>new EventSource('/feed'); new WebSocket('/live').onclose = () => document.body.append('closed')</script>",
			[]string{"expect closed"}, []string{"GET /feed was answered with 404", "warning, request at index.html:1: WebSocket connection to"},
		},
		{"hidden", "<p style='color: white'>hi", nil, []string{"The page is blank"}},
		{"allowed host", "<script>fetch('" + allowed.URL + "').then(r => r.text()).then(t => document.write(t))</script>", []string{"expect from the API"}, nil},
		{
			"other ports", strings.ReplaceAll("hi<img src=@/a><iframe src=@/b></iframe><script>fetch('@/c', {mode: 'no-cors'}); navigator.sendBeacon('@/d'); window.open('@/e');"+
				"new WebSocket('@'.replace('http', 'ws')); new Worker(URL.createObjectURL(new Blob([`fetch('@/f')`])))</script>", "@", neighbour.URL),
			nil, []string{"/c is blocked", "preview.allow_hosts", "warning, request"},
		},
		{
			"files", "hi<iframe src='file://" + private + "'></iframe><script>for (const f of ['/.env', '/link.txt']) fetch(f).then(r => r.text()).then(t => document.body.append(t))</script>",
			nil, []string{"Not allowed to load local resource", "/.env was answered with 404", "/link.txt was answered with 404"},
		},
	} {
		put(w, "index.html", test.page)
		got := previewOf(c, test.steps...)
		kt.Equal(t, test.name+" is clean: "+got.String(), got.Clean, test.want == nil)
		kt.Contains(t, got.String(), test.want...)
		kt.Equal(t, test.name+" shows a private file", strings.Contains(got.Text, "private words"), false)
	}
	kt.Equal(t, "requests to another port", reached.Load(), 0)

	c.Refused("preview", `{"steps": ["clik Save"]}`, "click")
	c.Refused("preview", `{"steps": ["open file:///x"]}`, "a path of the app")
	c.Refused("preview", `{"dir": "../x"}`, "outside the project")
	put(w, "index.html", form)
	picture, _ := c.Picture("preview", tools.PreviewIn{})
	kt.Equal(t, "the screenshot's width", picture.Bounds().Dx(), 1280)
	url := previewOf(c).URL
	status, _ := fetchPage(url, "rebound.invalid:80")
	kt.Equal(t, "the answer to a foreign name", status, http.StatusForbidden)
	_, page := fetchPage(url, "")
	kt.Contains(t, page, "Save")
	_ = c.Close()
	status, _ = fetchPage(url, "")
	kt.Equal(t, "the answer once keel has ended", status, 0)
}

func TestABrowserWithNoSandboxOfItsOwnIsConfined(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "echo hi >index.html").Web()
	stand := w.Write("chromium", `#!/bin/sh
		case "$*" in *--no-sandbox*) ;; *) echo its own sandbox; exit; esac
		(: >`+w.Repo+`/escaped) 2>/dev/null || echo no write
		node -e 'require("dgram").createSocket("udp6").on("error", e => console.log(e.code)).bind(0, "::1", process.exit)' | cat`)
	w.Sh("chmod +x " + stand)
	w.Env = append(w.Env, "KEEL_PREVIEW_CHROMIUM="+stand)
	if said := w.Keel("preview").Stderr; os.Geteuid() != 0 {
		kt.Contains(t, said, "its own sandbox")
	} else if runtime.GOOS == "linux" && process.Available().Missing == "" {
		kt.Contains(t, said, "no write", "EAFNOSUPPORT")
	}
}

func TestAPlanNodeIsVerifiedByAUsersPath(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "mkdir web; echo '<button>Greet</button>' >web/index.html").Web()
	c := w.Connect()
	const check = "keel preview --dir web --click Greet --absent Greet --expect Hello"
	agent := w.Agent(`echo '<button onclick="greet()">Greet</button>' >web/index.html; finish`, `echo '<button onclick="this.innerText = id" id=Hello>Greet</button>' >web/index.html; finish`)
	session := c.Open(tools.OpenIn{Workflow: "research", Hold: true, Command: agent})
	c.Do("revise_plan", `{"session": "`+session+`", "plan": {"objective": "Greet", "nodes": [{"id": "greet", "title": "Greet", "verify": ["`+check+`"]}]}}`)
	c.Answer(c.Await(session, policy.Waiting), "approve")
	kt.Equal(t, "the check that ran", c.Await(session, policy.Done).Evidence[0].Check, check)
	kt.Contains(t, c.Turn(session, 2).Prompt, "greet is not defined", "web/index.html:1")
}

func TestPreviewOfAScript(t *testing.T) {
	t.Parallel()
	w := kt.New(t, `echo '{"scripts": {"start": "node server.js", "broken": "node missing.js"}}' >package.json`).Web()
	w.Env = append(w.Env, "KEEL_PREVIEW_IDLE=200ms", "KEEL_CALL_TIME=1ms")
	// It ignores PORT, and would listen on every address.
	put(w, "server.js", `const server = require('http').createServer((_, response) => {
		let wrote = true
		try { require('fs').writeFileSync('`+w.Repo+`/escaped', '') } catch { wrote = false }
		response.setHeader('Content-Type', 'text/html')
		response.end('pid ' + process.pid + ' on ' + server.address().address + ', wrote ' + wrote)
	}).listen(0)`)
	c := w.Connect()
	slow := tools.WaitIn{Task: kt.Call[tools.Pending](c, "preview", `{"steps": ["expect on 127.0.0.1"]}`).Task, Timeout: new(240.0)}
	c.Picture("wait", slow)
	got := kt.Decode[app.Result](t, string(kt.Call[tools.WaitOut](c, "wait", slow).Result))
	kt.Equal(t, "clean: "+got.String(), got.Clean, true)
	if process.Available().Missing == "" {
		kt.Contains(t, got.Text, "wrote false")
	}
	var pid int
	if _, err := fmt.Sscanf(got.Text, "pid %d", &pid); err != nil {
		t.Fatal(got.Text, err)
	}
	// Once it is idle, its server and its copy go while keel stays.
	for tick := time.Tick(50 * time.Millisecond); ; <-tick {
		if left, _ := os.ReadDir(filepath.Join(w.Home, "cache", "previews", "live")); len(left) == 0 {
			break
		}
	}
	kt.Equal(t, "a signal to the server", syscall.Kill(pid, 0), error(syscall.ESRCH))

	out := w.Keel("preview", "--script", "broken")
	kt.Equal(t, "the exit code", out.Code, 2)
	kt.Contains(t, out.Stdout, "`npm run broken` ended before it served a page", "Cannot find module")
}
