package e2e

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
)

//go:embed testdata/client.mjs
var typeScriptClient string

func needsNode(t *testing.T, major int) {
	t.Helper()
	version, _ := exec.Command("node", "--print", "parseInt(process.versions.node)").Output()
	if found, _ := strconv.Atoi(strings.TrimSpace(string(version))); found < major {
		t.Skipf("needs node %d or later on PATH", major)
	}
}

func TestTheTypeScriptSDKsClient(t *testing.T) {
	t.Parallel()
	// The first speaks the stateful protocol, and the second the stateless one.
	for major, name := range map[string]string{"1": "sdk", "2": "client"} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(major+"/"+transport, func(t *testing.T) {
				t.Parallel()
				modules := filepath.Join(kt.NPM(t, "@modelcontextprotocol/"+name), "..", "..")
				needsNode(t, 20)
				w := kt.New(t, wrongFile)
				must(t, os.Symlink(modules, filepath.Join(w.Dir, "node_modules")))
				in := job(w.Agent(askWhich, putRight))
				in.Goal = "Put it right"
				arguments, _ := json.Marshal(in)
				target, token := kt.Binary(t), ""
				if transport == "http" {
					target, token = w.ServeHTTP()
				}
				got := kt.Decode[struct {
					Tools, Prompts int
					State          policy.State
					Branch, Thread string
				}](t, w.Run("node", w.Write("client.mjs", typeScriptClient), major, string(arguments), target, token))

				kt.Equal(t, "tools, prompts and state", fmt.Sprint(got.Tools, got.Prompts > 0, got.State), fmt.Sprint(len(tools.All()), true, policy.Done))
				kt.Equal(t, "the branch", w.Sh("git show "+got.Branch+":answer"), "right")
				kt.Contains(t, got.Thread, `"person"`, "THE-WORD")
			})
		}
	}
}

// The suite's other scenarios call its own example tools, prompts and resources, or extensions that keel does not offer.
const conformanceScenarios = `server-initialize server-session-lifecycle server-stateless logging-set-level ping completion-complete
	tools-list resources-list resources-subscribe resources-unsubscribe sep-2164-resource-not-found prompts-list
	server-sse-multiple-streams dns-rebinding-protection caching http-header-validation input-required-result-unsupported-methods`

func TestConformance(t *testing.T) {
	t.Parallel()
	suite := kt.NPM(t, ".bin/conformance")
	needsNode(t, 22)
	w := kt.New(t, wrongFile)
	address, token := w.ServeHTTP()
	keel, err := url.Parse(strings.TrimSuffix(address, "/mcp"))
	must(t, err)
	// The suite cannot send a token. The proxy changes nothing else, not even Host.
	proxy := httputil.NewSingleHostReverseProxy(keel)
	proxy.Transport, proxy.ErrorLog = kt.Bearer(token), log.New(io.Discard, "", 0)
	front := httptest.NewServer(duplex(proxy))
	defer front.Close()

	run := exec.CommandContext(t.Context(), suite, "server", "--url", front.URL+"/mcp", "--suite", "all", "--output-dir", "results")
	run.Dir, run.Env = w.Dir, w.Env
	out, _ := run.CombinedOutput() // It fails for the scenarios that do not apply.
	for scenario := range strings.FieldsSeq(conformanceScenarios) {
		paths, _ := filepath.Glob(filepath.Join(w.Dir, "results", "server-"+scenario+"-2*", "checks.json"))
		if len(paths) != 1 {
			t.Fatalf("%s did not run:\n%s", scenario, out)
		}
		report, err := os.ReadFile(paths[0])
		must(t, err)
		passed := false
		for _, check := range kt.Decode[[]struct{ ID, Status, ErrorMessage string }](t, string(report)) {
			passed = passed || check.Status == "SUCCESS"
			needsExampleTool := strings.HasPrefix(check.ErrorMessage, "Not testable: server does not list the diagnostic tool")
			if (check.Status == "FAILURE" || check.Status == "WARNING") && !needsExampleTool {
				t.Errorf("%s: %+v", scenario, check)
			}
		}
		kt.Equal(t, scenario+" has a check that passed", passed, true)
	}
}
