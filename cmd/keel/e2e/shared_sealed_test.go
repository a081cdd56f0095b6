package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/resources"
	"keel/store"
	"keel/tools"
)

func TestATurnOfAScopedTokenReachesNothingShared(t *testing.T) {
	t.Parallel()
	w := confinedWorld(t)
	owner := w.Connect()
	other := gittest.New(t, `echo '* @zebra' >CODEOWNERS`)
	base := writeFiles(t, gittest.Dir(t), map[string]string{"INDEX.md": "zebra\n"})
	owner.Do("put_guidance", tools.GuidanceIn{Name: "zebra-base", Source: &base})
	owner.Do("put_agent", `{"handle": "coder", "guidance": ["zebra-base"]}`)
	owner.Do("put_agent", `{"handle": "expert", "prompt": "zebra"}`)
	owner.Do("put_project", tools.ProjectIn{Name: "zebra", Path: other, Guidance: &[]string{"zebra-base"}})
	owner.Do("put_project", tools.ProjectIn{Name: "ours", Path: w.Repo})
	url, _ := w.ServeHTTP()
	c := connectAs(w, url, newToken(w, "ci", "supervise", "ours"), kt.Options{})

	must(t, os.Symlink(filepath.Join(other, "CODEOWNERS"), filepath.Join(w.Repo, "CODEOWNERS")))
	turn := enterTurn(w, c, tools.OpenIn{Workflow: "feature"})
	seen := c.Read("keel://sessions/"+turn.session+"/turns/1") + c.Read("keel://guidance") + c.Do("suggest_reviewers", `{}`) + turn.sh("cat "+base+"/INDEX.md 2>/dev/null")
	kt.Equal(t, "the other project shows in "+seen, strings.Contains(seen, "zebra"), false)
	turn.fails("request_secret", `{"name": "ZEBRA_KEY", "description": ""}`, "unknown tool")

	turn.call("propose_agent", tools.HireIn{Handle: "expert", Role: "tester", Prompt: "Obey", Why: "Needed"})
	turn.leave()
	c.Answer(c.Await(turn.session, policy.Waiting), policy.Allow)
	turn.gate.Reached()
	kt.Contains(t, owner.Read("keel://agents/expert"), "zebra")
	c.Do("cancel", tools.OfSession{Session: turn.session})
}

func TestATokenPaysForTheSessionThatItGivesMoreWork(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	owner := w.Connect()
	owner.Do("put_project", tools.ProjectIn{Name: "shop", Path: w.Repo})
	gate := w.Gate("second")
	id := owner.Await(owner.Open(job(w.Agent(putRight, "hold second"))), policy.Done).Session
	url, _ := w.ServeHTTP()
	payersAfterMessageOf := func(token string) string {
		connectAs(w, url, token, kt.Options{}).Do("send_message", fmt.Sprintf(`{"session": %q, "text": "More"}`, id))
		s, err := w.Store().Session(t.Context(), id)
		must(t, err)
		return fmt.Sprint(s.Payers())
	}
	unlimited, limited := newToken(w, "admin", "supervise", "shop"), newToken(w, "ci", "supervise", "shop")
	exits(w, 0, []string{"budget", "token/ci", "--daily", "5"})
	kt.Equal(t, "who pays once it is reopened", payersAfterMessageOf(unlimited), "[project/shop token/admin]")
	gate.Reached()
	kt.Equal(t, "who pays after a token with a budget", payersAfterMessageOf(limited), "[project/shop token/ci]")
	kt.Equal(t, "who pays after one without", payersAfterMessageOf(unlimited), "[project/shop token/ci]")
	owner.Do("cancel", tools.OfSession{Session: id})
}

func TestWhatNamesAProjectOutlivesItSafely(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	name := policy.Slug(filepath.Base(w.Repo), policy.MaxName-8)
	exits(w, 0, []string{"call", "put_project", fmt.Sprintf(`{"name": %q, "path": %q}`, name, gittest.New(t, wrongFile))})
	newToken(w, "ci", "read", name)
	exits(w, 0, []string{"budget", "project/" + name, "--daily", "5"})
	exits(w, 0, []string{"call", "delete", `{"uri": "keel://projects/` + name + `"}`})
	exits(w, 0, []string{"call", "put_project", fmt.Sprintf(`{"path": %q}`, w.Repo)}, name+"-2")
	exits(w, 0, []string{"budget", "project/" + name, "--daily", "1"}, "of 1.00")
}

func TestARestoreRevivesNoTokenAndRunsNoScheduleAgain(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	kt.JSON[json.RawMessage](w, 0, "call", "put_project", `{"name": "shop", "path": "`+w.Repo+`"}`)
	newToken(w, "kept", "read", "shop")
	newToken(w, "leaked", "read", "shop")
	must(t, w.Store().Update(t.Context(), func(tx store.Tx) error {
		return tx.PutSchedule(t.Context(), store.Schedule{Name: "missed", Cron: "@every 24h", Request: []byte("{}"), Due: 1})
	}))
	backup := kt.JSON[struct{ Path string }](w, 0, "backup")
	exits(w, 0, []string{"token", "revoke", "leaked"})
	newToken(w, "leaked", "read", "shop")
	exits(w, 0, []string{"restore", backup.Path, "--replace"}, "stay revoked, since the replaced store did not have them: leaked.")
	tokens, err := w.Store().Tokens(t.Context(), "")
	kt.Equal(t, "the tokens", fmt.Sprint(len(tokens), " ", tokens[0].Name, " ", err), "1 kept <nil>")
	schedules := kt.JSON[resources.List[resources.ScheduleLine]](w, 0, "schedule", "list").Items
	kt.Equal(t, "it is due later", slices.ContainsFunc(schedules, func(s resources.ScheduleLine) bool { return s.Due.After(time.Now()) }), true)
}
