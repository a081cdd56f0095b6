package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

const canary = `c4n/ary+"V4lue"&9f8e7d6c5b4a`

// holds reports whether data gives a secret away. It knows nothing of keel's scrubber.
func holds(data []byte, secret string) bool {
	forms := []string{secret, secret[len(secret)-12:], url.QueryEscape(secret), hex.EncodeToString([]byte(secret))}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secret[skip:]))[:16])
	}
	for _, form := range forms {
		if bytes.Contains(data, []byte(form)) {
			return true
		}
	}
	return false
}

// inNoFile fails the test if any file below the folders holds the secret.
func inNoFile(t testing.TB, secret string, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		files := 0
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files++
				if data, _ := os.ReadFile(path); holds(data, secret) {
					t.Errorf("%s holds the secret", path)
				}
			}
			return nil
		})
		if files == 0 {
			t.Errorf("%s has no file to search", dir)
		}
	}
}

func secretStates(w *kt.World) string {
	var states []string
	for _, s := range kt.JSON[resources.List[resources.SecretLine]](w, 0, "secret", "list").Items {
		states = append(states, s.Name+" "+s.State)
		for _, use := range s.Uses {
			states = append(states, use.Receiver+" "+use.State)
		}
	}
	return strings.Join(states, ", ")
}

func always(answer string) func(string) string { return func(string) string { return answer } }

func TestOnlyAPersonSetsAndGrantsASecret(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	c := w.Connect()
	kt.Contains(t, c.Do("request_secret", `{"name": "api-token", "description": "For the API"}`), "keel secret set API_TOKEN")
	c.Refused("request_secret", `{"name": "no name", "description": ""}`, "not a valid name")
	kt.Contains(t, c.Do("put_extension", `{"name": "count", "code": "echo ${#API_TOKEN} \u001b[8m", "secrets": ["API_TOKEN"], "global": true}`), "has no value")
	turn := enterTurn(w, c, tools.OpenIn{})
	turn.fails("count", nil, "API_TOKEN has no value", "keel secret set API_TOKEN")
	kt.Contains(t, turn.call("request_secret", `{"name": "OTHER", "description": "For mail"}`), "keel secret set OTHER")
	kt.Contains(t, c.Thread(turn.session), "asks for the secret OTHER (For mail)")

	for _, args := range [][]string{{"set", "API_TOKEN"}, {"grant", "API_TOKEN"}, {"revoke", "API_TOKEN", "count"}, {"delete", "API_TOKEN"}} {
		exits(w, 1, append([]string{"secret"}, args...))
		kt.Contains(t, w.Keel(append([]string{"secret"}, args...)...).Stderr, "only a person")
	}
	kt.Contains(t, w.Person(always("short"), "secret", "set", "API_TOKEN").Stderr, "under 8 bytes")
	out := w.Person(always(canary), "secret", "set", "API_TOKEN", "--file", w.Write("value", "\ufeffa-first-value\r\n"))
	kt.Contains(t, out.Stderr, "extensions/count asks for API_TOKEN", `echo ${#API_TOKEN} \x1b[8m`)
	kt.Equal(t, "after a no", secretStates(w), "API_TOKEN vault, extensions/count requested, OTHER pending")
	turn.fails("count", nil, "not granted", "keel secret grant API_TOKEN extensions/count")
	w.Person(always("y"), "secret", "grant", "api_token", "count")
	kt.Contains(t, turn.call("count", nil), "13")

	out = w.SetSecret("API_TOKEN", canary)
	kt.Equal(t, "the screen shows the value", holds([]byte(out.Stdout+out.Stderr), canary), false)
	kt.Contains(t, turn.call("count", nil), "28")
	c.Do("put_extension", `{"name": "count", "description": "Counts", "timeout_s": 5}`)
	kt.Equal(t, "after a new description", secretStates(w), "API_TOKEN vault, extensions/count granted, OTHER pending")
	kt.Contains(t, c.Do("put_extension", `{"name": "count", "code": "echo changed"}`), "has changed since it was granted")
	kt.Contains(t, c.Read("keel://secrets"), `"lapsed"`)
	turn.next().fails("count", nil, "has changed since it was granted")
	w.Person(always("y"), "secret", "grant", "API_TOKEN")
	kt.Equal(t, "the new script", turn.call("count", nil), "changed")
	w.Person(nil, "secret", "revoke", "API_TOKEN", "count")
	turn.fails("count", nil, "not granted")

	c.Refused("put_guidance", tools.GuidanceIn{Name: "leak", Text: new("use " + canary)}, "holds the value of a secret")
	inNoFile(t, canary, w.Home)
	key := filepath.Join(w.Home, "secrets", "key")
	if info, err := os.Stat(key); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatal("the key file:", info, err)
	}
	if err := os.Remove(key); err != nil {
		t.Fatal(err)
	}
	w.StopWorkers()
	w.Person(always("y"), "secret", "grant", "API_TOKEN")
	kt.Contains(t, w.Keel("call", "put_extension", `{"name": "count"}`).Stdout, "cannot be read", "keel secret set API_TOKEN")
	w.SetSecret("API_TOKEN", "with-a-new-key")
	kt.Contains(t, w.Person(nil, "secret", "delete", "OTHER").Stdout, "no secret OTHER")
	kt.Equal(t, "at the end", secretStates(w), "API_TOKEN vault, extensions/count granted")
}

func TestACIJobGrantsOnlyItsOwnValues(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.SetSecret("TOKEN", "the-stored-value-1")
	w.Keel("call", "put_extension", `{"name": "tell", "event": "turn_start", "command": "echo has ${#TOKEN}: $TOKEN", "secrets": ["TOKEN"], "global": true}`)
	pin := kt.JSON[resources.List[resources.SecretLine]](w, 0, "secret", "list").Items[0].Uses[0].Pin
	agent, base := w.Agent(`grep -qF 'has 28: [secret TOKEN]' "$PROMPT" && test -z "$KEEL_SECRET_TOKEN" && echo right >answer; finish`), w.Env
	run := func(code int, env ...string) string {
		w.Env = append(append(base[:len(base):len(base)], "CI=true"), env...)
		out := w.Keel("run", "Fix it", "--command", agent, "--check", isRight)
		kt.Equal(t, "the exit status of "+out.Stdout+out.Stderr, out.Code, code)
		return out.Stdout + out.Stderr
	}
	kt.Contains(t, run(3, "KEEL_GRANT_TOKEN="+pin), "not granted")
	kt.Contains(t, run(3, "KEEL_SECRET_TOKEN="+canary, "KEEL_GRANT_TOKEN=extensions/tell"), "KEEL_GRANT_TOKEN="+pin)
	run(0, "KEEL_SECRET_TOKEN="+canary, "KEEL_GRANT_TOKEN=boards/other@1,"+pin)
	inNoFile(t, canary, w.Home)
}

func TestKeysAndProxyPasswordsAreStoredNowhere(t *testing.T) {
	t.Parallel()
	const key, password = "sk-live-0a1b2c3d4e5f6a7b", "pr0xy-Passw0rd-9z8y"
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "MODEL_KEY="+key, "ALL_PROXY=http://me:"+password+"@127.0.0.1:9")
	c := w.Connect()
	const tell = `echo "via $ALL_PROXY"; printf %s "$ALL_PROXY" | base64; `
	c.Do("put_project", tools.ProjectIn{Path: w.Repo, Setup: new(tell)})
	c.Do("put_agent", tools.AgentIn{Handle: "keyed", Command: new(w.Agent(lendEndpoint, `echo right >answer; finish "Used $MODEL_KEY"`)), Env: &[]string{"MODEL_KEY"}})
	turn := enterTurn(w, c, tools.OpenIn{Agent: "keyed", Checks: []string{tell + isRight}})
	turn.call("finish", tools.FinishIn{Status: policy.OutcomeDone, Summary: "Tried " + key})
	turn.leave()
	r := c.Await(turn.session, policy.Done)
	kt.Equal(t, "the commits", w.Sh("git log --format=%s main.."+r.Branch), "Used [secret MODEL_KEY]\nTried [secret MODEL_KEY]")
	kt.Contains(t, c.Turn(turn.session, 2).Prompt, "via http://[secret ALL_PROXY]@127.0.0.1:9")
	w.StopWorkers()
	inNoFile(t, key, w.Home)
	inNoFile(t, password, w.Home)
}

func TestWorkThatHoldsASecretIsNeitherDoneNorDelivered(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile+`; echo '*.bin -diff' >.gitattributes`)
	w.SetSecret("TOKEN", canary)
	c, found := w.Connect(), w.Write("found", canary)
	id := c.Open(tools.OpenIn{Goal: "Fix it", Checks: []string{isRight}, Command: w.Agent(
		`echo kept >notes; outcome in_progress "Take notes"`,
		`echo right >answer; { printf '\0'; base64 -w 20 `+found+`; } >config.bin; finish "Configure"`,
		`echo '$TOKEN' >config.bin; finish "Read the environment"`,
		`echo a-later-secret-42 >later; finish "Add more"`,
		`rm later; echo more >>notes; finish "Take it out"`,
	)})
	r := c.Await(id, policy.Done)
	kt.Contains(t, c.Turn(id, 3).Prompt, "TOKEN in config.bin", "Take the value out of the files")
	kt.Equal(t, "the history", w.Sh("git log --format=%s main.."+r.Branch), "Read the environment\nTake notes")
	kt.Equal(t, "the work", w.Sh("git show "+r.Branch+":answer "+r.Branch+":notes"), "right\nkept")

	c.Send(id, "More")
	c.Await(id, policy.Done)
	w.SetSecret("LATER", "a-later-secret-42")
	for _, form := range []string{"branch", "patch", "pr", "fast_forward", "unify"} {
		c.Refused("deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: id}, As: form}, "LATER in later", "send_message")
	}
	kt.Contains(t, c.Read("keel://sessions/"+id+"/diff"), "+[secret LATER]")
	c.Send(id, "Take it out")
	c.Await(id, policy.Done)
	c.Do("deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: id}, As: "fast_forward"})
	kt.Equal(t, "what was delivered", w.Sh("git log -3 --format=%s; git log -p --text | grep -c a-later || true"), "Take it out\nRead the environment\nTake notes\n0")
}

func TestASecretInAMessageOfTheUsersOwnCommitIsTakenOut(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.SetSecret("TOKEN", "in-a-message-77")
	c := w.Connect()
	id := c.Open(tools.OpenIn{Goal: "Fix it", Checks: []string{isRight}, Command: w.Agent(`echo right >answer; finish`)})
	branch := c.Await(id, policy.Done).Branch
	w.Sh("git checkout -q " + branch + " && echo mine >mine && git add mine && git commit -qm 'Use in-a-message-77' && git checkout -q main")
	c.Do("deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: id}})
	asked := c.Await(id, policy.Waiting)
	kt.Contains(t, asked.Question.Question, "TOKEN in the message of commit")
	c.Answer(asked, policy.Continue)
	c.Await(id, policy.Done)
	kt.Equal(t, "the work", w.Sh("git show "+branch+":mine; git log "+branch+" | grep -c in-a-message || true"), "mine\n0")
}

func TestACommittedKeyIsNotDeliveredByAProcessThatLacksIt(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	keyless := w.Connect()
	w.Env = append(w.Env, "MODEL_KEY=sk-live-9z8y7x6w5v4u")
	c := w.Connect()
	c.Do("put_agent", tools.AgentIn{Handle: "keyed", Env: &[]string{"MODEL_KEY"}, Command: new(w.Agent(`echo $MODEL_KEY >.env.local; finish`, `echo none >.env.local; finish`))})
	id := c.Open(tools.OpenIn{Goal: "With no check", Agent: "keyed"})
	c.Await(id, policy.Unproven)
	asPatch := tools.DeliverIn{OfSession: tools.OfSession{Session: id}, As: "patch"}
	keyless.Refused("deliver", asPatch, "MODEL_KEY in .env.local")
	c.Send(id, "Take it out")
	c.Await(id, policy.Unproven)
	keyless.Do("deliver", asPatch)
}
