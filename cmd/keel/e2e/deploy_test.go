package e2e

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/app/database/databasetest"
	"keel/engine/app/vercel/verceltest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/tools"
)

// site has files that must stay home.
const site = wrongFile + `
	mkdir api notes; echo A=1 | tee .env api/.env.production prod.ENV >notes/mine; ln -s .env settings; printf 'notes/\r\n' >.vercelignore; : >empty
	echo '//registry.test/:_authToken=abc' >.npmrc; printf -- '-----BEGIN PRIVATE KEY-----\n%064d\n' 0 >api/key.pem`

func hosted(t *testing.T, files string, settings ...string) (*kt.World, *verceltest.Server) {
	t.Parallel()
	w, host := kt.New(t, files), verceltest.Start(t)
	w.Env = slices.Concat(w.Env, []string{"KEEL_APPS_VERCEL_URL=" + host.URL, "VERCEL_TOKEN=" + verceltest.Token}, settings)
	return w, host
}

func finished(w *kt.World, c *kt.Client, script string) string {
	return c.Await(c.Open(job(w.Agent(script+"; "+putRight))), policy.Done).Session
}

func as(form, session string) tools.DeliverIn {
	return tools.DeliverIn{OfSession: of(session), As: form}
}

func TestAZipHoldsNoSecretAndNoEnvironmentFile(t *testing.T) {
	w, _ := hosted(t, site)
	c := w.Connect()
	out := kt.Call[tools.DeliverOut](c, "deliver", as("zip", finished(w, c, "true")))
	archive, err := zip.OpenReader(out.Zip)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	var names []string
	for _, file := range archive.File {
		names = append(names, file.Name)
	}
	answer, _ := fs.ReadFile(archive, "answer")
	kt.Equal(t, "the answer", string(answer), "right\n")
	kt.Equal(t, "what was left out", fmt.Sprint(slices.Sorted(slices.Values(out.LeftOut))), "[.env .npmrc api/.env.production api/key.pem prod.ENV settings]")
	kt.Equal(t, "what is in it", fmt.Sprint(names), "[.vercelignore answer empty notes/mine]")

	// An agent can read the checkout's own settings.
	w.Sh(`echo .env.local >.git/info/exclude; echo 'MAIL_KEY=your-key-0f9e8d7c' >.env.example; git add .; git commit -qm example
		printf '\357\273\277what is this\r\nexport PAY_KEY="live-4a5b6c7d8e" # mine\r\nMAIL_KEY=your-key-0f9e8d7c\r\nVITE_MAP_KEY=open-1a2b3c4d5e\r\n' >.env.local`)
	c.Do("deliver", as("zip", finished(w, c, "echo your-key-0f9e8d7c open-1a2b3c4d5e >pay.js")))
	c.Refused("deliver", as("zip", finished(w, c, "echo live-4a5b6c7d8e >pay.js")), "PAY_KEY of .env.local in pay.js")

	// No commit of the session adds this one.
	w.Sh("echo token=" + verceltest.Token + " >old.js; git add .; git commit -qm old")
	id := finished(w, c, "true")
	c.Refused("deliver", as("zip", id), "VERCEL_TOKEN in old.js")
	c.Refused("deliver", as("deploy", id), "VERCEL_TOKEN in old.js")
}

func TestDeploy(t *testing.T) {
	w, host := hosted(t, site+"; mkdir .keel; : >.keel/decisions.jsonl", "KEEL_APPS_VERCEL_TEAM=team_1", "KEEL_APPS_DEPLOYS_PER_MONTH=2")
	c := w.Connect()
	id := finished(w, c, "true")
	host.Fail("POST /v2/files", http.StatusTooManyRequests)
	host.Fail("GET /v13/deployments/{id}", http.StatusBadGateway)
	host.Fail("POST /v13/deployments", http.StatusGatewayTimeout)
	c.Refused("deliver", as("deploy", id), "504", "does not count twice")
	for range 2 {
		out := kt.Call[tools.DeliverOut](c, "deliver", as("deploy", id))
		kt.Equal(t, "deployments", len(host.Deployments()), 1)
		kt.Equal(t, "the URL", out.URL, "https://"+host.Deployments()[0].Name+".vercel.test")
	}
	made := host.Deployments()[0]
	kt.Equal(t, "what was sent", fmt.Sprint(slices.Sorted(maps.Keys(made.Files)), made.Files["answer"], made.Team), "[.vercelignore answer empty]right\nteam_1")
	kt.Contains(t, c.Thread(id), "as deploy: https://")
	off := *w
	off.Env = append(slices.Clone(w.Env), "KEEL_APPS_DEPLOYS_PER_MONTH=0")
	off.Connect().Refused("deliver", as("deploy", id), "apps.deploys_per_month is 0")

	broken := finished(w, c, "echo BROKEN >main.js")
	out := kt.Call[tools.DeliverOut](c, "deliver", as("deploy", broken))
	kt.Equal(t, "delivered", out.Delivered, false)
	kt.Equal(t, "the log", out.BuildLog, "Running vite build\nerror: BROKEN is not defined\nCommand exited with 1")
	c.Refused("deliver", as("deploy", broken), "apps.deploys_per_month is 2")
	c.Do("deliver", as("zip", broken))
}

func TestADeploySaysWhatItLacks(t *testing.T) {
	w, host := hosted(t, wrongFile, "KEEL_APPS_DEPLOYS_PER_MONTH=1")
	c := w.Connect()
	plain, tables := finished(w, c, "true"), finished(w, c, "mkdir db; echo 'create table a (x int)' >db/schema.sql")
	c.Refused("deliver", as("deploy", tables), "apps.anon_key, apps.api_url, apps.database_url")
	for token, want := range map[string]string{"": "keel secret set VERCEL_TOKEN", "a-wrong-token": "Check the token"} {
		w.Env = append(w.Env, "VERCEL_TOKEN="+token)
		w.Connect().Refused("deliver", as("deploy", plain), want)
	}
	in := job(w.Agent("echo nearly >answer; finish"))
	in.Repairs = new(0)
	failing := c.Await(c.Open(in), policy.Waiting)
	c.Answer(failing, policy.Stop)
	c.Refused("deliver", as("deploy", c.Await(failing.Session, policy.GaveUp).Session), "not done")
	kt.Equal(t, "deployments", len(host.Deployments()), 0)
	c.Do("deliver", as("deploy", plain))
}

func TestTwentyDeploysRaceForACapOfFive(t *testing.T) {
	w, host := hosted(t, wrongFile, "KEEL_APPS_DEPLOYS_PER_MONTH=5")
	c := w.Connect()
	var sessions []string
	for range 20 {
		in := job(w.Agent(putRight))
		in.Project = gittest.New(t, wrongFile)
		sessions = append(sessions, c.Open(in))
	}
	for _, id := range sessions {
		c.Await(id, policy.Done)
	}
	said := make([]string, len(sessions))
	var racers sync.WaitGroup
	for i, id := range sessions {
		racers.Go(func() { said[i] = fmt.Sprint(w.Keel("call", "deliver", `{"as": "deploy", "session": "`+id+`"}`)) })
	}
	racers.Wait()
	kt.Equal(t, "deployments", len(host.Deployments()), 5)
	kt.Equal(t, "refusals", strings.Count(strings.Join(said, ""), "apps.deploys_per_month is 5"), 15)
}

func TestPreviewsStopAtTheirCap(t *testing.T) {
	t.Parallel()
	w := kt.New(t, "echo '<h1>Hello</h1>' >index.html").Web()
	w.Env = append(w.Env, "KEEL_APPS_PREVIEW_HOURS_PER_MONTH=0.02")
	kt.Equal(t, "the first minute", w.Keel("call", "preview", "{}").Code, 0)
	kt.Contains(t, fmt.Sprint(w.Keel("call", "preview", "{}")), "apps.preview_hours_per_month is 0.02")
}

const savingApp = `import { useEffect, useState } from 'react'
import { db, signedIn } from './db.js'

export default function App() {
  const [todos, setTodos] = useState([])
  useEffect(() => {
    signedIn().then(() => db.from('todos').insert({ title: 'Saved' })).then(() => db.from('todos').select()).then(({ data }) => setTodos(data))
  }, [])
  return <h1>Todos: {todos[0]?.title}</h1>
}
`

func TestAnAppGetsItsTables(t *testing.T) {
	project := databasetest.New(t)
	w, host := hosted(t, "", "KEEL_APPS_DATABASE_URL="+project.URL, "KEEL_APPS_API_URL="+project.Serve(), "KEEL_APPS_ANON_KEY="+databasetest.AnonKey)
	c := w.Web().Connect()
	const table = "create table todos (id serial primary key, title text);"
	id := c.Open(newApp(gittest.Dir(t), w.Agent(
		`mkdir db; echo "`+table+` insert into todos default values" >db/schema.sql
		sed -i "s|\"react\":|$(grep -o '"@supabase/supabase-js": "[0-9.]*"' "$PROMPT"), &|" package.json
		`+writesApp(savingApp),
		`echo "`+table+`" >db/schema.sql; finish`,
	), "keel preview --expect 'Todos: Saved'"))
	c.Await(id, policy.Done)
	kt.Contains(t, c.Turn(id, 2).Prompt, "db/schema.sql", "`insert into todos default values` is refused")

	c.Do("deliver", as("deploy", id))
	variables := host.Deployments()[0].Env
	kt.Equal(t, "the public key", variables["VITE_SUPABASE_ANON_KEY"], databasetest.AnonKey)
	kt.Equal(t, "variables", len(variables), 3)
	kt.Equal(t, "the published rows", project.Query("select count(*) from "+variables["VITE_SUPABASE_SCHEMA"]+".todos"), "0")
	kt.Equal(t, "the preview's rows", project.Query("select distinct title from "+project.Exposed()[1]+".todos"), "Saved")
}
