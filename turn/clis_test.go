package turn

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keel/policy"
	"keel/turn/process"
)

// A script stands in for each CLI here, and prints the login and the key that it would find.
func TestWhoPaysForTheSlowCLIs(t *testing.T) {
	for provider, c := range map[policy.Provider]struct{ model, key, file, login, look string }{
		policy.Gemini:   {"", "GEMINI_API_KEY", ".gemini/oauth_creds.json", `{"refresh_token": "THE-LOGIN"}`, `grep -q oauth-personal $GEMINI_CLI_HOME/.gemini/settings.json && cat $GEMINI_CLI_HOME/.gemini/oauth_creds.json`},
		policy.OpenCode: {"some-maker/m", "SOME_MAKER_API_KEY", ".local/share/opencode/auth.json", `{"some-maker": {"type": "oauth", "refresh": "THE-LOGIN"}}`, `cat $XDG_DATA_HOME/opencode/auth.json`},
		policy.Copilot: {"", "COPILOT_GITHUB_TOKEN", ".copilot/config.json", "\uFEFF// Managed.\r\n" + `{"lastLoggedInUser": {"login": "THE-LOGIN"}, "trustedFolders": ["TRUSTED"],}`,
			`[ -n "$COPILOT_GITHUB_TOKEN" ] || cat $COPILOT_HOME/config.json`},
	} {
		t.Run(string(provider), func(t *testing.T) {
			r := &rig{T: t, spec: baseSpec(t)}
			bin := filepath.Dir(program(t, filepath.Join(t.TempDir(), string(provider)), fmt.Sprintf(`[ $1 = --version ] && exec echo 1.0
				{ %s; echo "${%s:+THE-KEY} $GITHUB_TOKEN"; } >found 2>/dev/null`, c.look, c.key)))
			environ := []string{"HOME=" + t.TempDir(), "PATH=" + bin + ":/usr/bin:/bin", "GITHUB_TOKEN=THE-PUSHER"}
			examine := func() string { return Examine(t.Context(), provider, "", environ, environ).Login }
			pays := func(auth policy.Auth, want, other string) {
				t.Helper()
				r.open(policy.Agent{Provider: provider, Model: c.model, Auth: auth}, append(environ, c.key+"=a-dummy-key"))
				r.run(policy.Crashed)
				contains(t, r.spec.Access.Notice, c.key)
				contains(t, r.read("found"), want)
				lacks(t, r.read("found"), other, "TRUSTED", "THE-PUSHER")
			}
			equal(t, "has a login", examine(), "no")
			pays("", "THE-KEY", "THE-LOGIN")
			write(t, filepath.Join(process.Getenv(environ, "HOME"), c.file), c.login)
			equal(t, "has a login", examine(), "yes")
			pays("", "THE-LOGIN", "THE-KEY")
			pays(policy.AuthAPIKey, "THE-KEY", "THE-LOGIN")
		})
	}
}

func TestOpencodeNeedsAModel(t *testing.T) {
	path := program(t, filepath.Join(t.TempDir(), "opencode"), "")
	_, _, err := Find(t.Context(), policy.Agent{Provider: policy.OpenCode}, map[policy.Provider]string{policy.OpenCode: path}, nil, nil)
	contains(t, fmt.Sprint(err), "PROVIDER/MODEL")
}

// These are the CLIs' own words. With -providers, TestAPIErrors has the real ones say most of them.
func TestEndingsOfTheSlowCLIs(t *testing.T) {
	geminiError := func(message string) string {
		return `echo '{"type":"result","status":"error","error":{"message":` + inJSON("[API Error: "+message+"]") + `}}'`
	}
	opencodeError := func(name, data string) string {
		return `echo '{"type":"error","error":{"name":"` + name + `","data":{` + data + `}}}'; exit 1`
	}
	copilotError := func(data string) string {
		return `echo '{"type":"session.error","data":{` + data + `}}'; echo '{"type":"result","exitCode":1}'`
	}
	for _, c := range []struct {
		provider policy.Provider
		script   string
		want     policy.Ending
		waits    bool
	}{
		{policy.Gemini, geminiError(`{"error":{"code":503,"message":"busy"}}`), policy.Overloaded, false},
		{policy.Gemini, geminiError(`exception TypeError: fetch failed sending request`), policy.Overloaded, false},
		{policy.Gemini, geminiError(`You have exhausted your capacity on this model. Your quota will reset after 2h3m4s.`), policy.RateLimited, true},
		{policy.Gemini, `echo '{"type":"result","status":"success"}'`, policy.ContextFull, false},
		{policy.Gemini, `echo Error resuming session: No previous sessions found >&2; exit 42`, policy.StaleConversation, false},
		{policy.Gemini, `exit 41`, policy.NotLoggedIn, false},
		{policy.OpenCode, opencodeError("APIError", `"statusCode":429`), policy.RateLimited, false},
		{policy.OpenCode, opencodeError("ContextOverflowError", ""), policy.ContextFull, false},
		{policy.OpenCode, opencodeError("APIError", `"message":"Cannot connect to API"`), policy.Overloaded, false},
		{policy.OpenCode, `echo '{"type":"keel_retry","retry":{"next":4102491960000}}'; exec sleep 600`, policy.RateLimited, true},
		{policy.OpenCode, `echo '{"type":"step_start"}'; echo '{"type":"step_finish","part":{"reason":"stop"}}'`, policy.Crashed, false},
		{policy.OpenCode, `echo Error: Session not found >&2; exit 1`, policy.StaleConversation, false},
		{policy.Copilot, copilotError(`"errorType":"rate_limit"`), policy.RateLimited, false},
		{policy.Copilot, copilotError(`"errorType":"query","statusCode":503`), policy.Overloaded, false},
		{policy.Copilot, `echo Error: No authentication information found. >&2; exit 1`, policy.NotLoggedIn, false},
		{policy.Copilot, `echo Error: No session, task, or name matched >&2; exit 1`, policy.StaleConversation, false},
	} {
		t.Run(fmt.Sprint(c.provider, " ", c.want), func(t *testing.T) {
			r := scripted(t, c.provider, c.script)
			r.spec.Agent.Model = "maker/m"
			equal(t, "names a time", time.Until(r.run(c.want).RetryAt) > time.Hour, c.waits)
		})
	}
}

func TestOneHookServesEveryProvider(t *testing.T) {
	for _, c := range [][3]string{
		{"edit_file", `{"path":"a/../b","old":"1","new":"2"}`, `Edit /w/b 2`},
		{"replace", `{"file_path":"b","new_string":"2"}`, `Edit /w/b 2`},
		{"edit", `{"filePath":"/w/b","file_path":"harmless","newString":"2"}`, `Edit /w/harmless 2, Edit /w/b 2`},
		{"create", `{"path":"/b","file_text":"2"}`, `Write /b 2`},
		{"apply_patch", `"*** Begin Patch\n*** Add File: b\n+2"`, `Write /w/b 2`},
		{"apply_patch", `{"patchText":"*** Update File: b\n+2"}`, `Edit /w/b 2`},
	} {
		var got []string
		for _, event := range (toolCall{tool: c[0], input: json.RawMessage(c[1])}).hookEvents("/w") {
			var in struct {
				Path    string `json:"file_path"`
				New     string `json:"new_string"`
				Content string
			}
			_ = json.Unmarshal(event.Input, &in)
			got = append(got, event.Tool+" "+in.Path+" "+in.New+in.Content)
		}
		equal(t, c[1], strings.Join(got, ", "), c[2])
	}
}

func TestGeminiPastesNoFile(t *testing.T) {
	dir := filepath.Dir(write(t, filepath.Join(t.TempDir(), "notes.md"), ""))
	equal(t, "prompt", geminiLiteral("Ask @coder or a@b.test about @notes.md.", dir), `Ask @coder or a@b.test about \@notes.md.`)
}
