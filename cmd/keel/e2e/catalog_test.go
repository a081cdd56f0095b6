package e2e

import (
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
)

func TestTheCatalogShapesASession(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Do("put_guidance", `{"name": "tabs", "text": "Indent with tabs.", "global": true}`)
	c.Do("put_guidance", `{"name": "sql", "kind": "skill", "text": "Bind parameters."}`)
	c.Do("put_guidance", `{"name": "unused", "text": "Never sent."}`)
	c.Do("put_agent", tools.AgentIn{Handle: "idle", Command: new("false")})
	c.Do("put_agent", tools.AgentIn{Handle: "@Ada", Role: new("fixer"), Command: new(w.Agent(`touch extra; ` + putRight)), Guidance: &[]string{"SQL", "tabs"}})
	c.Do("put_agent", `{"handle": "ada", "prompt": "Be terse."}`)
	c.Do("put_workflow", `{"name": "careful", "role": "fixer", "checks": ["test -e extra"], "guidance": ["tabs"], "budget_usd": 2}`)
	c.Do("put_project", tools.ProjectIn{Name: "shop", Path: w.Repo, Agents: &[]string{"idle", "ada"}, Checks: &[]string{isRight}, Workflow: new("careful")})

	id := c.Open(tools.OpenIn{InProject: tools.InProject{Project: "shop"}})
	r := c.Await(id, policy.Done)
	if r.Agent != "ada" || r.BudgetUSD != 2 || len(r.Evidence) != 2 {
		t.Errorf("the session ran as %+v", r)
	}
	system := c.Turn(id, 1).System
	kt.Contains(t, system, "Bind parameters.", "Be terse.")
	kt.Equal(t, "copies of the global rule", strings.Count(system, "Indent with tabs."), 1)
	kt.Equal(t, "copies of unnamed guidance", strings.Count(system, "Never sent."), 0)
	kt.Contains(t, c.Read("keel://costs"), `"agent":"ada"`, `"session":"`+id+`"`, `"cost_usd":null`)
}

func TestTheCatalogStaysConsistent(t *testing.T) {
	w, c := start(t, wrongFile)
	c.Refused("put_agent", `{"handle": "two words"}`, "not a valid name")
	c.Refused("put_agent", `{"handle": "ada", "provider": "custom"}`, "needs a command")
	c.Refused("put_guidance", `{"name": "empty"}`, "needs text")
	c.Do("put_guidance", `{"name": "style", "text": "Be plain."}`)
	c.Refused("put_agent", `{"handle": "ada", "guidance": ["stile"]}`, `did you mean "style"`)
	c.Do("put_agent", `{"handle": "ada", "guidance": ["style"]}`)
	c.Refused("delete", `{"uri": "keel://guidance/style"}`, "keel://agents/ada")
	kt.Contains(t, c.Read("keel://guidance/style"), "Be plain.")
	c.Do("delete", `{"uri": "keel://agents/ada"}`)
	c.Do("delete", `{"uri": "keel://guidance/style"}`)
	c.Refused("read", `{"uri": "keel://guidance/style"}`, "not found")
	c.Refused("read", `{"uri": "keel://agent"}`, "keel://agents")

	c.Do("put_agent", `{"handle": "coder", "model": "small"}`)
	kt.Contains(t, c.Read("keel://agents/coder"), "implementer", "small")
	c.Do("delete", `{"uri": "keel://agents/coder"}`)
	kt.Equal(t, "the built-in agent", kt.Decode[policy.Agent](t, c.Read("keel://agents/coder")).Model, "")

	c.Do("put_project", tools.ProjectIn{Name: "shop", Path: w.Repo})
	c.Refused("put_project", tools.ProjectIn{Name: "other", Path: w.Repo}, `already the project "shop"`)
}

func TestTheOnlyProjectIsTheDefault(t *testing.T) {
	t.Parallel()
	w := kt.New(t, wrongFile)
	repo := w.Repo
	w.Repo = w.Dir
	c := w.Connect()
	c.Do("put_project", tools.ProjectIn{Name: "shop", Path: repo})
	kt.Equal(t, "the project", c.Await(c.Open(job(w.Agent(putRight))), policy.Done).Project, "shop")
	kt.Contains(t, w.Keel("run", "Do it", "--command", "true").Stderr, "git")
	c.Do("put_project", tools.ProjectIn{Name: "second", Path: kt.New(t, "").Repo})
	c.Refused("open_session", job("true"), "second, shop")
}
