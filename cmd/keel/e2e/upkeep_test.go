package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/resources"
	"keel/store/storetest"
	"keel/tools"
)

func TestABackupUnderLoadMovesAHomeIntoPostgreSQL(t *testing.T) {
	t.Parallel()
	w, database := kt.New(t, wrongFile), storetest.Database(t)
	w.Env = append(w.Env, "KEEL_DATABASE_URL=")
	exits(w, 1, []string{"backup"}, "no store")
	w.SetSecret("CANARY", "canary-0123456789")
	c, gate := w.Connect(), w.Gate("first")
	attached := job(w.Agent(putRight))
	attached.Files.Files = []string{w.Write("notes.txt", "Attached")}
	done := c.Open(attached)
	c.Await(done, policy.Done)
	running := c.Open(job(w.Agent(`echo early >early; hold first`, `env >seen; `+putRight)))
	gate.Reached()

	backup := kt.JSON[engine.Backup](w, 0, "backup", w.Dir)
	kt.Contains(t, strings.Join(backup.Notices, ""), "their key is not")
	exits(w, 1, []string{"backup", backup.Path}, "overwrites nothing")
	exits(w, 1, []string{"backup", w.Dir + "/unmounted/keel.zip"}, "make or mount")
	exits(w, 1, []string{"restore", backup.Path}, "--replace")
	exits(w, 1, []string{"restore", backup.Path, "--replace"}, running+" is running")
	thread := c.Thread(done)

	elsewhere := *w
	elsewhere.Home = filepath.Join(w.Dir, "elsewhere")
	elsewhere.Env = append(slices.Clip(w.Env), "KEEL_HOME="+elsewhere.Home)
	exits(&elsewhere, 0, []string{"restore", backup.Path}, "2 sessions", running, "A backup holds no key", "git worktree prune")
	moved, err := elsewhere.Store().Session(t.Context(), done)
	if err != nil {
		t.Fatal(err)
	}
	kt.Contains(t, moved.Attachments[0], elsewhere.Home)
	kt.Equal(t, "the attachment", w.Sh("cat "+moved.Attachments[0]), "Attached")
	kt.Equal(t, "the state of the session that was copied", c.Status(running).State, policy.Running)

	c.Do("cancel", of(running))
	w.StopWorkers()
	w.Env = append(w.Env, "KEEL_DATABASE_URL="+database)
	restored := kt.JSON[engine.Backup](w, 0, "restore", backup.Path)
	kt.Equal(t, "notices", len(restored.Notices), 0)
	c = w.Connect()
	kt.Equal(t, "the thread", c.Thread(done), thread)
	kt.Contains(t, c.Read("keel://secrets"), "CANARY")
	waiting := c.Await(running, policy.Waiting)
	c.Answer(waiting, waiting.Options[0])
	branch := c.Await(running, policy.Done).Branch
	kt.Equal(t, "the early edit", w.Sh("git show "+branch+":early"), "early")
	for what, text := range map[string]string{
		"the turn's environment": w.Sh("git show " + branch + ":seen"), "the worker's arguments": w.Sh(fmt.Sprint("ps -ww -o args= -p ", w.Workers()[0])),
	} {
		kt.Equal(t, "the database in "+what, strings.Contains(text, "postgres://"), false)
	}
}

func TestNoticesGoOutAndAFailedOneIsLoggedAndRepeated(t *testing.T) {
	t.Parallel()
	w, posted := kt.New(t, wrongFile), make(chan string, 10)
	var tries atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if tries.Add(1) == 1 {
			http.Redirect(response, request, "/elsewhere", http.StatusTemporaryRedirect)
		} else {
			posted <- request.URL.Path + string(body)
		}
	}))
	defer hook.Close()
	w.Env = append(w.Env, "KEEL_NOTIFY_WEBHOOK="+hook.URL+"/private", "KEEL_SECRET_CANARY=canary-0123456789")
	c := w.Connect()
	in := job(w.Agent(`outcome needs_user 'Is <!channel> canary-0123456789 right?'`, putRight))
	id := c.Open(in)

	body, toHook := strings.CutPrefix(<-posted, "/private")
	notice, waiting := kt.Decode[engine.Notice](t, body), c.Await(id, policy.Waiting)
	kt.Equal(t, "it went to the webhook itself", toHook, true)
	kt.Equal(t, "the decision", notice.Decision, waiting.Decision)
	kt.Contains(t, notice.Text, "&lt;!channel&gt; [secret CANARY]")
	c.Answer(waiting, "Yes")
	kt.Contains(t, <-posted, `"event":"ended"`, `"state":"done"`)

	kt.Equal(t, "unread failures", kt.Call[tools.StatusOut](c, "status", `{}`).UnreadFailures, 1)
	log := kt.Decode[resources.Failures](t, c.Read("keel://failures"))
	failure := c.Read("keel://failures/" + log.Items[0].Failure)
	kt.Contains(t, failure, `"origin":"notify"`, "it answered 307", "engine/notify.go")
	kt.Equal(t, "the address is in the log", strings.Contains(failure, "/private"), false)
	exits(w, 0, []string{"failures"}, "it answered 307")
	kt.Equal(t, "unread failures", kt.Call[tools.StatusOut](c, "status", `{}`).UnreadFailures, 0)
}

func TestAnEphemeralRunTellsItsCommandBeforeItExits(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	const goal = `Fix $(touch spliced) '; touch spliced; '`
	w.Env = append(w.Env, `KEEL_NOTIFY_COMMAND={ echo "$KEEL_NOTICE_TEXT"; cat; } >>`+w.Dir+"/told")
	exits(w, 0, []string{"run", goal, "--ephemeral", "--check", isRight, "--command", w.Agent(putRight)})
	kt.Contains(t, w.Sh("cat "+w.Dir+"/told"), "is done: "+goal, `"event":"ended"`)
	w.Sh("test ! -e " + w.Home + "/spliced")
}

func TestGCRemovesOnlyWhatIsOldAndDelivered(t *testing.T) {
	w, c := start(t, wrongFile)
	open := func(script string, state policy.State) resources.Report {
		return c.Await(c.Open(job(w.Agent(script))), state)
	}
	delivered, patched, undelivered := open(putRight, policy.Done), open("touch a; "+putRight, policy.Done), open("touch b; "+putRight, policy.Done)
	waiting, merged := open("outcome needs_user Which?", policy.Waiting), open("touch c; "+putRight, policy.Done)
	c.Do("deliver", of(delivered.Session))
	c.Do("deliver", fmt.Sprintf(`{"session": %q, "as": "patch"}`, patched.Session))
	c.Do("deliver", fmt.Sprintf(`{"session": %q, "as": "zip"}`, patched.Session))
	w.Sh("git merge -q " + merged.Branch)
	sessions := func(all []engine.Garbage) string {
		var ids []string
		for _, g := range all {
			if g.Kind == "session" {
				ids = append(ids, g.Name)
			}
		}
		return strings.Join(ids, " ")
	}
	kt.Equal(t, "what is old enough", len(kt.JSON[engine.Collection](w, 0, "gc").Removed), 0)

	all := strings.Fields("gc --session-days 0 --cache-days 0")
	for _, args := range [][]string{append(slices.Clip(all), "--dry-run"), all} {
		collection := kt.JSON[engine.Collection](w, 0, args...)
		kt.Equal(t, "removed", sessions(collection.Removed), delivered.Session+" "+merged.Session)
		kt.Equal(t, "kept", sessions(collection.Kept), patched.Session+" "+undelivered.Session)
	}
	c.Refused("status", of(delivered.Session), "not found")
	w.Sh(fmt.Sprintf("git rev-parse %s; cd %s; test ! -e sessions/%s; ls sessions/%s/*.patch; ! ls -d scratch/trees/*/0", delivered.Branch, w.Home, delivered.Session, patched.Session))
	kt.Equal(t, "the session that waits", c.Status(waiting.Session).State, policy.Waiting)
	c.Send(undelivered.Session, "Once more")
	c.Await(undelivered.Session, policy.Done)
}

func TestASessionGoesOnInTheHomeThatItWasRestoredTo(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_DATABASE_URL=")
	c := w.Connect()
	waiting := c.Await(c.Open(job(w.Agent("touch early; outcome needs_user Which?", putRight))), policy.Waiting)
	backup := kt.JSON[engine.Backup](w, 0, "backup", w.Dir)
	w.StopWorkers()

	former := w.Home
	w.Home = filepath.Join(gittest.Dir(t), "home")
	w.Env = append(w.Env, "KEEL_HOME="+w.Home)
	exits(w, 0, []string{"restore", backup.Path}, "git worktree prune")
	c = w.Connect()
	defer w.StopWorkers()
	c.Answer(waiting, "This one")
	held := c.Await(waiting.Session, policy.Waiting)
	kt.Contains(t, held.Question.Question, former, "git worktree prune")
	w.Sh("rm -r " + former + "/worktrees; git worktree prune")
	c.Answer(held, policy.Continue)
	kt.Equal(t, "the files", w.Sh("git ls-tree --name-only "+c.Await(waiting.Session, policy.Done).Branch+" answer early"), "answer\nearly")
}
