package bench

import (
	"fmt"

	"keel/policy"
)

func resourceCalls() []call {
	read := func(path, want, job string) call {
		return call{name: "read keel://" + path, input: `{"uri": "keel://` + path + `"}`, want: want, job: job}
	}
	return []call{
		read("sessions", `"session":`, theList),
		read("decisions", `"decision":`, theList),
		read("costs", `"turns":`, "turns"),
		read("workers", `"items":`, ""),
		read("agents", "agent-0", theList),
		read("guidance", "skill-0", theList),
		read("projects", "project-0", theList),
		read("workflows", "quick", theList),
		read("extensions", "script-0", theList),
		read("boards", "board-0", theList),
		read("secrets", "KEY_0", theList),
		read("requirements", "Page the list", theList),
		read("failures", "it broke", theList),
		read("budgets", "project/project-0", theList),
		read("schedules", "schedule-0", theList),
		read("audit", "open_session", theList),
		read("agents/{agent}", "with care", ""),
		read("guidance/{skill}", "with care", ""),
		read("projects/{project}", "{repo}", ""),
		read("workflows/{workflow}", "When to use it", ""),
		read("extensions/{script}", "echo hello", ""),
		read("boards/{board}", "pong", ""),
		read("boards/{board}/versions", `"version":1`, ""),
		read("boards/{board}/versions/{version}", "pong", ""),
		read("requirements/{requirement}", "Page the list", ""),
		read("failures/{failure}", "with care", ""),
		read("projects/{project}/roadmap", "00-task", "tasks"),
		read("projects/{project}/roadmap/problems", `"total":0`, "tasks"),
		read("projects/{project}/roadmap/{group}/{task}", "What to do", "tasks"),
		read("sessions/{long}", `"state":"done"`, ""),
		read("sessions/{long}/thread", `"seq":1`, ""),
		read("sessions/{long}/progress.md", "DID", "turns"),
		read("sessions/{long}/evidence", "checked", ""),
		read("sessions/{long}/diff", "+++ b/turns", ""),
		read("sessions/{long}/receipt", "Do the job", "turns"),
		read("sessions/{long}/cost", `"turn":1`, "turns"),
		read("sessions/{long}/turns/{turn}", "Do the job", ""),
		read("sessions/{short}/logs/{log}", "checked", ""),
		read("sessions/{planned}/plan", "Make the parts", "nodes"),
		read("sessions/{planned}/plan.md", "Make n0", "nodes"),
		read("sessions/{planned}/graph", "Make n0", "nodes"),
		read("sessions/{planned}/graph.mmd", "flowchart", "nodes"),
		read("sessions/{planned}/nodes/{node}", "Make n1", "nodes"),
	}
}

func readingTools() []call {
	return []call{
		{name: "status", input: `{}`, want: `"sessions":`, job: theList},
		{name: "status of one session", input: `{"session": "{long}"}`, want: `"state":"done"`},
		{name: "status of a plan", input: `{"session": "{planned}"}`, want: `"state":"waiting"`, job: "nodes"},
		{name: "wait", input: `{"session": "{long}"}`, want: `"state":"done"`},
		{name: "get_dependencies", input: `{"file": "{file}", "project": "shop"}`, want: "file49.test.js", job: freshGraph},
		{name: "get_impact", input: `{"project": "shop"}`, want: "file11.js", job: freshGraph, before: edit},
		{name: "select_tests", input: `{"project": "shop"}`, want: "file49.test.js", job: freshGraph, before: edit},
		{name: "workspace_impact", input: `{"file": "{file}"}`, want: "file49.test.js", job: freshGraph},
		{name: "report", input: `{"project": "shop"}`, want: `"hotspots":[{`, job: "files, commits"},
		{name: "why", input: `{"path": "{file}", "project": "shop"}`, want: "DEC-"},
		{name: "why for a question", input: `{"question": "why word40 with word500", "project": "shop"}`, want: "DEC-"},
		{name: "context", input: `{"task": "Make step10 add two", "project": "shop"}`, want: subject, job: "files"},
		{name: "get_history", input: `{"path": "{file}", "project": "shop"}`, want: "Author", job: "commits"},
		{name: "suggest_reviewers", input: `{"project": "shop"}`, want: "Author", job: "commits"},
		{name: "flaky_tests", input: `{"project": "shop"}`, want: "case 0"},
		{name: "query_decisions", input: `{"sql": "SELECT choice FROM decisions WHERE id = 'DEC-000000001eef'", "project": "shop"}`, want: "word"},
	}
}

func writingTools() []call {
	const upgrade = `{"package": "greeter", "version": "1.1.0"}`
	return []call{
		{name: "put_agent", input: `{"handle": "helper", "prompt": "Be brief {n}.", "guidance": ["skill-0"]}`, want: "keel://agents/helper"},
		{name: "put_project", input: `{"name": "project-1", "checks": ["true {n}"]}`, want: "keel://projects/project-1"},
		{name: "put_workflow", input: `{"name": "careful", "checks": ["true {n}"]}`, want: "keel://workflows/careful", job: "agents"},
		{name: "put_guidance", input: `{"name": "tabs", "text": "Indent by {n}."}`, want: "keel://guidance/tabs"},
		{name: "put_extension", input: `{"name": "count", "kind": "script", "description": "Counts.", "code": "echo {n}"}`, want: "keel://extensions/count"},
		{name: "request_secret", input: `{"name": "MORE_{n}", "description": "For the shop."}`, want: "keel secret set"},
		{name: "delete", input: `{"uri": "keel://guidance/spare"}`, want: "deleted", job: "the catalog", before: doing("put_guidance", `{"name": "spare", "text": "Spare."}`)},
		{name: "export_package", input: `{"uri": "keel://agents/agent-0", "path": "{dir}/{n}.zip"}`, want: "skill-0", job: "the catalog"},
		{name: "import_package", input: `{"path": "{dir}/skill", "hash": "{hash}", "clashes": "replace"}`, want: `"installed":true`, job: "the catalog", before: reviewSkill},
		{name: "update_requirement", input: `{"action": "comment", "side": "origin", "requirement": "{requirement}", "note": "Note {n}"}`, want: "Page the list"},
		{name: "run_board", input: `{"board": "board-0", "action": "Ping"}`, want: `"ok":true`},
		{name: "record_decision", input: `{"type": "product", "problem": "Which?", "choice": "Choice {n}", "files": ["{file}"]}`, want: "DEC-"},
		{name: "ingest", input: `{}`, want: `"complete":true`, job: "ADRs, pull requests", before: (*world).addPullRequest},
		{name: "preflight", input: `{}`, want: `"status":"passed"`, job: "files", before: edit},
		{name: "verdict", input: `{}`, want: `"status":"passed"`, job: "files", before: edit},
		{name: "upgrade_scope", input: upgrade, want: `"status":"green"`, job: "files, tests"},
		{name: "upgrade_repair", input: upgrade, want: `"status":"green"`, job: "files, tests", once: true},
		{name: "upgrade_batch", input: `{"targets": ["greeter@1.1.0"]}`, want: "The tests pass", job: "files, tests", once: true},

		{name: "send_message", input: `{"session": "{chat}", "text": "Again"}`, want: "{chat}", after: settle},
		{name: "answer_decision", input: `{"decision": "{decision}", "answer": "Go on"}`, want: "{asking}", before: findDecision, after: settle},
		{name: "submit_result", input: `{"session": "{manual}", "answer": "~~~keel-outcome\nstatus: in_progress\nsummary: More\n~~~"}`, want: "{manual}", after: settle},
		{name: "revise_plan", input: `{"session": "{drafted}", "plan": {"objective": "Try {n}", "nodes": {plan}}}`, want: "Try {n}", job: "nodes", after: settle},
		{name: "cancel", input: `{"session": "{held}"}`, want: "cancelled", before: holdSession},
		{name: "open_session", input: `{"goal": "Edit", "checks": ["true"], "command": {quoted}}`, want: `"state":"running"`, job: "files", after: settle},
	}
}

// deliveries come late, since some move the checkout. Those that are remembered each get work that is new.
func deliveries() []call {
	deliver := func(form, session, want, job string, before func(*world)) call {
		// The first deploy uploads every file.
		return call{name: "deliver as " + form, input: fmt.Sprintf(`{"session": %q, "as": %q}`, session, form), want: want, job: job, before: before, once: before != nil && form != "deploy"}
	}
	return []call{
		deliver("branch", "{short}", `"delivered":true`, "", nil),
		deliver("patch", "{short}", ".patch", "", nil),
		deliver("zip", "{short}", ".zip", "files", nil),
		deliver("deploy", "{work}", "vercel.test", "files", newWork),
		deliver("pr", "{work}", "/pull/", "commits", newWork),
		deliver("fast_forward", "{work}", `"merged_into":"main"`, "files", newWork),
		{name: "deliver as unify", input: `{"session": "{work}", "as": "unify", "confirm": "{confirm}"}`, want: `"delivered":true`, job: "files", before: listUnify, after: backToMain, once: true},
		{name: "keel unify  {work} --confirm {confirm}", want: "keel/", job: "files", before: listUnify, after: backToMain, once: true},
	}
}

// previews come last of all, since each server keeps its browser.
func previews() []call {
	return []call{
		{name: "keel preview  --dir site --expect Open --json", want: `"clean":true`, job: "files"},
		{name: "preview", input: `{"dir": "site"}`, want: `"clean":true`, job: "files"},
	}
}

func doing(tool, arguments string) func(*world) { return func(w *world) { w.do(tool, arguments) } }

// settle waits for the work that a call has started, which is not to slow the next.
func settle(w *world) {
	w.do("wait", `{"timeout_s": 240, "session": "`+w.field("session")+`"}`)
}

func findDecision(w *world) { w.values["decision"] = w.Status(w.values["asking"]).Decision }

func holdSession(w *world) {
	w.do("open_session", `{"goal": "Held", "project": "project-1", "hold": true, "command": "true"}`)
	w.values["held"] = w.field("session")
}

func reviewSkill(w *world) {
	w.Write("skill/SKILL.md", w.fill("---\nname: report\ndescription: Writes the report.\n---\nWrite {n} lines.\n"))
	w.do("import_package", `{"path": "{dir}/skill"}`)
	w.values["hash"] = w.field("hash")
}

func newWork(w *world) {
	w.do("open_session", `{"goal": "Edit", "checks": ["true"], "command": `+encoded(declaring("done"))+`}`)
	w.values["work"] = w.Await(w.field("session"), policy.Done).Session
}

func listUnify(w *world) {
	newWork(w)
	w.do("deliver", `{"session": "{work}", "as": "unify"}`)
	w.values["confirm"] = w.field("confirm")
}

func backToMain(w *world) { w.Sh("git checkout -q main") }
