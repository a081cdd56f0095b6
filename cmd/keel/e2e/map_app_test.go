package e2e

import (
	_ "embed"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

//go:embed testdata/host.mjs
var appHost string

// hostApps serves a client that shows MCP Apps, and passes its calls on to keel.
func hostApps(w *kt.World) string {
	modules := filepath.Join(kt.NPM(w.T, "@modelcontextprotocol/ext-apps"), "..", "..")
	must(w.T, os.Symlink(modules, filepath.Join(w.Dir, "node_modules")))
	script := w.Run(kt.NPM(w.T, ".bin/esbuild"), "--bundle", "--format=esm", w.Write("host.mjs", appHost))
	address, token := w.ServeHTTP()
	keel, _ := url.Parse(address)
	routes := http.NewServeMux()
	routes.Handle("/mcp", &httputil.ReverseProxy{Transport: kt.Bearer(token), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL, r.Out.Host = keel, ""
		r.Out.Header.Del("Origin")
	}})
	routes.HandleFunc("/host.js", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "host.js", time.Time{}, strings.NewReader(script))
	})
	routes.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!doctype html><body><script type="module" src="/host.js"></script>`)
	})
	host := httptest.NewServer(routes)
	w.T.Cleanup(host.Close)
	return host.URL
}

func TestTheMapIsAnMCPApp(t *testing.T) {
	w, c := start(t, wrongFile)
	needsNode(t, 20)
	const markup = `<img src=/x onerror=alert(1)></script><a href=/y>z</a>`
	in := job(w.Agent(`outcome needs_user '`+markup+`'`, `echo right >answer; printf '`+markup+`\342\200\256' >'<u>'; echo '`+markup+`'; finish`))
	in.Goal = markup
	id := c.Open(in)
	large := w.LargeSession(c, 500, 2000)

	p := w.Browse(hostApps(w) + "/#" + id)
	p.Document = "document.querySelector('iframe')?.contentDocument"
	shownAsText := func(selector string) {
		t.Helper()
		p.Shows(selector, markup)
		kt.Equal(t, "the elements made of text", p.Eval(`$$('img, a, u').length`), "0")
	}
	shownAsText("h1")
	shownAsText(".decision")
	kt.Equal(t, "the tools with the map, its theme and its height", p.Eval(`[withApps, $('html').dataset.theme, document.querySelector('iframe').height]`), "open_session,status,dark,640")
	p.Screenshot("app")
	p.Eval(`bridge.setHostContext({ theme: 'light', availableDisplayModes: ['inline', 'fullscreen'] })`)
	p.Until(`$('html').dataset.theme === 'light'`)
	p.Press(".brand button", "Expand", kb.Enter)
	p.Shows(".brand button", "Shrink")

	p.Press(".decision button", "Answer", kb.Enter)
	p.Shows(".decision [role=alert]", "is empty")
	p.Press(".decision textarea", "", "right"+kb.Tab+kb.Enter)
	p.Shows("header", "done", "Cost unknown")
	kt.Contains(t, c.Read("keel://sessions/"+id+"/thread?kind=answer"), `"by":"supervisor"`)
	p.Press("[data-node=implement]", "", kb.Enter)
	shownAsText(".panel")
	p.Press("[role=tab]", "thread", kb.Enter)
	shownAsText(".thread")
	p.Press("[role=tab]", "diff", kb.Enter)
	shownAsText(".file")
	p.Shows(".file", "<u>", "‹U+202E›")

	p.Press(".menu", "", kb.Enter)
	p.Press("nav button", "decisions", kb.Enter)
	p.Press(".decision button", large, kb.Enter)
	p.Press("[role=tab]", "graph", kb.Enter)
	p.Until(`$$('.node').length === 502`)
	p.Shows(".panel", "Make n0", "step-2000.")
	kt.Equal(t, "the root and its neighbours", p.Eval(`$$('.near').length`), "12")
	p.Screenshot("large")
	p.Press("[role=tab]", "thread", kb.Enter)
	p.Shows(".thread li:last-child", "step-2000.")
	kt.Equal(t, "that one page is shown", p.Eval(`$$('.thread li').length < 300`), "true")
	first := p.Eval(`$('.thread li').key`)
	p.Press(".toolbar button", "Earlier", kb.Enter)
	p.Until(`$('.thread li:last-child').key === ` + first + ` - 1`)
	p.Press(".toolbar button", "Later", kb.Enter)
	p.Until(`$('.thread li').key === ` + first)
	p.Press("[type=range]", "", kb.Home)
	p.Shows(".thread", "step-1.")
	kt.Equal(t, "the answer to a teardown", p.Eval(`bridge.teardownResource({}).then(JSON.stringify)`), "{}")
}

func TestAThreadReadsTheSameBackwards(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(job(w.Agent(`finish`, putRight)))
	c.Await(id, policy.Done)
	w.StopWorkers()
	w.AddSteps(id, "implement", 40)
	type page struct {
		Earlier string
		Items   []resources.ThreadLine
	}
	read := func(query string, bytes int) page {
		return kt.Decode[page](t, string(kt.Call[tools.ReadOut](c, "read", tools.ReadIn{URI: "keel://sessions/" + id + "/thread?" + query, MaxBytes: bytes}).Data))
	}
	for _, filter := range []string{"", "kind=turn,activity,message", "node=implement&agent=coder"} {
		var lines []resources.ThreadLine
		for before := "end"; before != ""; {
			p := read(filter+"&before="+before, 600)
			lines, before = append(p.Items, lines...), p.Earlier
		}
		kt.Equal(t, "the thread of "+filter, fmt.Sprint(lines), fmt.Sprint(read(filter, 20_000).Items))
	}
	c.Refused("read", tools.ReadIn{URI: "keel://sessions/" + id + "/thread?before=last"}, "give end")
}
