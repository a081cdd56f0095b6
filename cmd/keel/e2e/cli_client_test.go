package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
	"keel/turn/modeltest"
)

func TestRealCLIsAsClientsLoadEveryToolAndDriveAJob(t *testing.T) {
	t.Parallel()
	for _, provider := range []policy.Provider{policy.Claude, policy.Codex, policy.Gemini, policy.OpenCode} {
		t.Run(string(provider), func(t *testing.T) {
			t.Parallel()
			w := kt.New(t, wrongFile)
			model := w.Model(provider)
			deliver := modeltest.Decide(func(r modeltest.Request) modeltest.Step {
				return modeltest.Call("deliver", tools.OfSession{Session: fieldOf(r.Result, "session")})
			})
			wait := modeltest.Decide(func(r modeltest.Request) modeltest.Step {
				return modeltest.Call("wait", tools.WaitIn{Session: fieldOf(r.Result, "session"), Timeout: new(240.0)})
			})
			answer := modeltest.Decide(func(r modeltest.Request) modeltest.Step {
				return modeltest.Call("answer_decision", tools.AnswerIn{Decision: fieldOf(r.Result, "decision"), Answer: "right"})
			})
			// With nobody at the client to fill in a form, the question has to reach the model.
			in := job(w.Agent(`outcome needs_user "Which word?"`, putRight))
			in.Goal = "Put the answer right"
			model.Then(modeltest.Call("open_session", in), wait, answer, wait, deliver, modeltest.Say("It is done."))
			kt.Contains(t, superviseWith(w, model, provider), "It is done.")

			requests := model.Requests()
			sent := declarations(t, requests[0].Body)
			for _, tool := range tools.All() {
				i := slices.IndexFunc(sent, func(d declaration) bool {
					return d.Name == tool.Name || strings.HasSuffix(strings.ReplaceAll(d.Name, "__", "_"), "keel_"+tool.Name)
				})
				if i < 0 {
					t.Errorf("%s did not load; the model got %q", tool.Name, requests[0].Tools)
					continue
				}
				input, _, err := tool.Schemas()
				must(t, err)
				kt.Contains(t, sent[i].Description, tool.Description)
				kt.Decode[argument](t, string(input)).reaches(t, tool.Name, cmp.Or(sent[i].Anthropic, sent[i].OpenAI, sent[i].Google, &argument{}))
			}
			delivered := requests[len(requests)-1].Result
			kt.Contains(t, delivered, `"delivered":true`, `"state":"done"`)
			kt.Equal(t, "the branch", w.Sh("git show "+fieldOf(delivered, "branch")+":answer"), "right")
		})
	}
}

// declaration is a tool, or a group of them, in a request to any of the APIs.
type declaration struct {
	Name, Description           string
	Anthropic                   *argument `json:"input_schema"`
	OpenAI                      *argument `json:"parameters"`
	Google                      *argument `json:"parametersJsonSchema"`
	Function                    *declaration
	Tools, FunctionDeclarations []declaration
}

func declarations(t *testing.T, request []byte) (all []declaration) {
	body := kt.Decode[struct{ Tools, Input []declaration }](t, string(request))
	for queue := slices.Concat(body.Tools, body.Input); len(queue) > 0; queue = queue[1:] {
		d := *cmp.Or(queue[0].Function, &queue[0])
		for _, inner := range append(d.Tools, d.FunctionDeclarations...) {
			inner.Name = d.Name + "_" + inner.Name
			queue = append(queue, inner)
		}
		all = append(all, d)
	}
	return all
}

// argument is all of a schema that a model needs to make a right call.
type argument struct {
	Type, Description any
	Enum, Required    []string
	Items             *argument
	Properties        map[string]*argument
}

func (a argument) reaches(t *testing.T, path string, got *argument) {
	if got == nil {
		t.Errorf("%s did not reach the model", path)
		return
	}
	kt.Equal(t, path, fmt.Sprint(got.Type, got.Description, got.Enum, got.Required), fmt.Sprint(a.Type, a.Description, a.Enum, a.Required))
	if a.Items != nil {
		a.Items.reaches(t, path+"[]", got.Items)
	}
	for name, field := range a.Properties {
		field.reaches(t, path+"."+name, got.Properties[name])
	}
}

// superviseWith registers keel as a user does, and has a CLI use it.
func superviseWith(w *kt.World, model *modeltest.Model, provider policy.Provider) string {
	client, args := string(provider), []string{}
	switch provider {
	case policy.Claude:
		client, args = "claude-code", []string{"--allowedTools", "mcp__keel", "-p"}
		w.Env = append(w.Env, "ENABLE_TOOL_SEARCH=false") // It would otherwise hold the schemas back until the model asks.
	case policy.Codex:
		args = []string{"exec"}
		for _, setting := range []string{
			`model_provider="own"`, `model_providers.own={name="own", base_url="` + model.URL + `/v1"}`,
			`analytics.enabled=false`, `check_for_update_on_startup=false`, `features={plugins=false, apps=false}`,
			`mcp_servers.keel.required=true`, `mcp_servers.keel.default_tools_approval_mode="approve"`,
			`mcp_servers.keel.omit_tools_from=["deferred", "code_mode"]`,
		} {
			args = append(args, "-c", setting)
		}
		w.ConfigureByFile() // It passes none of keel's variables on.
	case policy.Gemini:
		args = []string{"--skip-trust", "--approval-mode=yolo", "-p"}
		w.Env = append(w.Env, "GEMINI_CLI_NO_RELAUNCH=true", "NO_BROWSER=true")
		putFile(w, filepath.Join(w.Getenv("GEMINI_CLI_HOME"), ".gemini", "settings.json"), `{
			"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false},
			"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}`)
		w.ConfigureByFile() // It withholds a variable that holds a password.
	case policy.OpenCode:
		args = []string{"run"}
		w.Env = append(w.Env, "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1", "OPENCODE_DISABLE_SHARE=1")
		// Without these it would install its plugin library.
		settings := filepath.Join(w.Getenv("XDG_CONFIG_HOME"), "opencode")
		putFile(w, settings+"/node_modules/.keep", "")
		putFile(w, settings+"/package-lock.json", `{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}`)
	}
	kt.JSON[json.RawMessage](w, 0, "init", "--client", client)
	return w.Run(modeltest.CLI(w.T, provider), append(args, "Use keel")...)
}

func putFile(w *kt.World, path, content string) {
	must(w.T, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
}
