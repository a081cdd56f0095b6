package e2e

import (
	"fmt"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/engine/workspace/gittest"
	"keel/policy"
	"keel/policy/requirement"
	"keel/resources"
	"keel/tools"
)

// withProjects registers the world's repository as api, and an empty one under each other name.
func withProjects(w *kt.World, c *kt.Client, others ...string) {
	c.Do("put_project", `{"name": "api", "path": "`+w.Repo+`"}`)
	for _, name := range others {
		c.Do("put_project", `{"name": "`+name+`", "path": "`+gittest.New(w.T, wrongFile)+`"}`)
	}
}

func jobIn(project string) tools.OpenIn {
	in := job("")
	in.Project = project
	return in
}

func moving(id string, action requirement.Action, note string) tools.MoveIn {
	return tools.MoveIn{Requirement: id, Action: action, Note: note}
}

func TestTwoProjectsTurnsSettleARequirement(t *testing.T) {
	w, c := start(t, wrongFile)
	withProjects(w, c, "web", "docs")
	_, web, _ := asTurn(w, c, jobIn("web"), "web")
	kt.Equal(t, "the tools", offers(web, "task", "requirement"), "list_requirements move_requirement")
	kt.Contains(t, web.Do("list_requirements", `{}`), `"other_projects":["api","docs"]`)
	ask := tools.MoveIn{Action: requirement.Open, Asking: tools.Asking{Target: "api", Title: "Page the ``` list", Details: "```\n## Blockers\n- [ ] none-such"}}
	id := kt.Call[tools.RequirementOut](web, "move_requirement", ask).Requirement
	kt.Equal(t, "a repeated request", kt.Call[tools.RequirementOut](web, "move_requirement", ask).Requirement, id)
	web.Refused("move_requirement", moving(id, "viable", "Easy"), "only the target")
	web.Refused("move_requirement", `{"action": "take", "side": "target", "requirement": "`+id+`"}`, "side")

	_, docs, _ := asTurn(w, c, jobIn("docs"), "docs")
	docs.Refused("move_requirement", moving(id, requirement.Cancel, ""), "not found")
	docs.Refused("list_requirements", tools.ListRequirementsIn{Requirement: id}, "not found")

	session, api, end := asTurn(w, c, jobIn("api"), "api")
	sent := c.Turn(session, 1)
	kt.Contains(t, sent.Prompt, id+", from web to api, is open", "````text\nPage the ``` list\n````")
	kt.Equal(t, "a requirement in the system prompt", strings.Contains(sent.System, id), false)
	now := kt.Call[tools.ListRequirementsOut](web, "list_requirements", tools.ListRequirementsIn{Requirement: id}).One.TargetNow
	kt.Contains(t, fmt.Sprint(now.Items), session, "Be api", "turn 1")
	kt.Equal(t, "the task", kt.Call[tools.RequirementOut](api, "move_requirement", moving(id, requirement.MakeTask, "")).Task, "90-requirements/01-page-the-list")
	kt.Equal(t, "the user's checkout", w.Sh("git status --short"), "")
	api.Do("move_requirement", moving(id, "viable", "One more argument"))
	api.Refused("move_requirement", moving(id, requirement.Close, ""), "only the origin")
	api.Do("move_requirement", moving(id, requirement.RequestClose, "It is on the branch"))
	end()
	w.Sh("git merge -q " + c.Await(session, policy.Done).Branch)
	exits(w, 0, strings.Fields("roadmap check"), "Tasks: 1, problems: 0")
	web.Do("move_requirement", moving(id, requirement.Close, ""))

	closed := kt.Decode[resources.Requirement](t, c.Read("keel://requirements/"+id))
	var history []string
	for _, m := range closed.History {
		history = append(history, fmt.Sprint(m.Side, " ", m.By, " ", m.Action, " ", m.Session == session))
	}
	kt.Equal(t, "the history", strings.Join(history, ", "),
		"origin @coder open false, target @coder make_task true, target @coder viable true, target @coder request_close true, origin @coder close false")
	kt.Equal(t, "a closed one's view of its target", closed.TargetNow, nil)
	_, _ = web.Close(), docs.Close()
}

func TestTheSupervisorActsForEitherSide(t *testing.T) {
	w, c := start(t, wrongFile+"; mkdir TASKS; echo mine >TASKS/README.md")
	withProjects(w, c, "web")
	ask := tools.RequirementIn{Side: requirement.Origin, Origin: "web", MoveIn: tools.MoveIn{Action: requirement.Open, Asking: tools.Asking{Target: "apj", Title: "Paging"}}}
	c.Refused("update_requirement", ask, `did you mean "api"`)
	ask.Target = "web"
	c.Refused("update_requirement", ask, "of itself")
	ask.Target = w.Repo
	id := kt.Call[tools.RequirementOut](c, "update_requirement", ask).Requirement
	target := func(action requirement.Action, note string) tools.RequirementIn {
		return tools.RequirementIn{Side: requirement.Target, MoveIn: moving(id, action, note)}
	}
	c.Refused("update_requirement", target("blocked", "No store yet"), "needs prerequisites")
	c.Refused("update_requirement", target(requirement.Cancel, ""), "only the origin")
	kt.Equal(t, "the checkout before make_task", w.Sh("git status --short"), "")
	c.Do("update_requirement", target(requirement.MakeTask, ""))
	c.Do("update_requirement", target(requirement.MakeTask, ""))
	kt.Equal(t, "the checkout", w.Sh("git status --short -uall"), "?? TASKS/90-requirements/01-paging.md\n?? TASKS/90-requirements/README.md")
	kt.Contains(t, c.Read("keel://projects/api/roadmap/90-requirements/01-paging"), `"state":"ready"`, id)
	kt.Contains(t, c.Read("keel://requirements"), `"total":1`, `"state":"taken","awaits":"target"`)
}
