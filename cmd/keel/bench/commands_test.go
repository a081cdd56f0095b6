package bench

import (
	kt "keel/cmd/keel/keeltest"
	"keel/turn/modeltest"
)

func readingCommands() []call {
	return []call{
		{name: "keel version", want: "keel"},
		{name: "keel help", want: "Start here"},
		{name: "keel completion bash", want: "__keel"},
		{name: "keel completion zsh", want: "__keel"},
		{name: "keel completion fish", want: "__keel"},
		{name: "keel completion powershell", want: "__keel"},
		{name: "keel call  status -", input: `{"session": "{long}"}`, want: `"state":"done"`},
		{name: "keel serve", input: `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": ` + kt.Initialize + "}\n", want: "serverInfo", stays: true},
		{name: "keel serve --http  127.0.0.1:0", want: "keel listens", stays: true},
		{name: "keel map", want: "http://", stays: true},
		{name: "keel watch", want: "watching", job: freshGraph, stays: true},
		{name: "keel status", want: "waiting", job: theList},
		{name: "keel status {long}", want: "done"},
		{name: "keel deps {file}", want: "file11.js", job: freshGraph},
		{name: "keel impact", want: "file11.js", job: freshGraph, before: edit},
		{name: "keel tests", want: "file49.test.js", job: freshGraph, before: edit},
		{name: "keel report", want: "file", job: "files, commits"},
		{name: "keel workspace", want: "shop", job: freshGraph},
		{name: "keel workspace impact {file}", want: "file49.test.js", job: freshGraph},
		{name: "keel workspace deps {file}", want: "file11.js", job: freshGraph},
		{name: "keel plan check", want: "GRAPH: OK", job: "nodes"},
		{name: "keel verify  --check true", want: "VERIFY: PASS", job: "files, nodes"},
		{name: "keel roadmap list", want: "00-task", job: "tasks"},
		{name: "keel roadmap check  --json", want: `"problems":[]`, job: "tasks"},
		{name: "keel why {file}", want: "DEC-"},
		{name: "keel context {file}", want: "DEC-", job: freshGraph},
		{name: `keel sql  "SELECT choice FROM decisions WHERE id = 'DEC-000000001eef'"`, want: "word"},
		{name: "keel graph", want: "DEC-", job: "records"},
		{name: "keel validate  --json", want: "[]", job: "records"},
		{name: "keel curate", want: "DEC-", job: "records"},
		{name: "keel prompt-context", input: `{"prompt": "Please make {file} do word40 and word500"}`, want: "DEC-"},
		{name: "keel package review  {dir}/agent.zip", want: "skill-0", job: "the catalog"},
		{name: "keel secret list", want: "KEY_0", job: theList},
		{name: "keel board", want: "board-0", job: theList},
		{name: "keel token list", want: "token-0", job: theList},
		{name: "keel budget", want: "project-0", job: theList},
		{name: "keel schedule list", want: "schedule-0", job: theList},
		{name: "keel audit", want: "open_session", job: theList},
		{name: "keel failures  --all", want: "it broke", job: theList},
		{name: "keel doctor", want: "graph", job: "files, the store"},
	}
}

func writingCommands() []call {
	const (
		decide = "decide -t product --problem Which --choice Choice{n} --json"
		secret = "a-value-of-{n}-for-the-shop"
	)
	decided := func(w *world) { w.keel(decide); w.values["record"] = w.field("id") }
	return []call{
		{name: "keel demo", want: "done"},
		{name: "keel init  --client cursor", want: "cursor", after: func(w *world) { w.Sh("rm -r " + w.Dir + "/.cursor") }},
		{name: "keel run  Edit --check true --command {finishing}", want: "done", job: "files"},
		{name: "keel answer  {decision} Yes --detach --json", want: "{asking}", before: findDecision, after: settle},
		{name: "keel preflight", want: "passed", job: "files", before: edit},
		{name: "keel verdict", want: "verdict: pass", job: "files", before: edit},
		{name: "keel evidence  --trials 1 --include {file} --seed {n} --json", want: `"trials"`, job: "files, tests", once: true},
		{name: "keel upgrade  greeter@1.1.0", want: "green", job: "files, tests", once: true},
		{name: "keel plan export  {planned} --force", want: "PLAN.md", job: "nodes", after: func(w *world) { w.Sh("git checkout -q PLAN.md; rm PROGRESS.md") }},
		{name: "keel premortem  --command {foreseeing}", want: "PREMORTEM: DONE", job: "files, nodes", after: restoring("PLAN.md")},
		{name: "keel checker  1 {file} --command {keeping}", want: "CHECKER: KEEP", job: "nodes", after: func(w *world) { w.Sh("git clean -qfd") }},
		{name: "keel fanout  --check true --command {finishing}", want: "done", job: "files, nodes", once: true},
		{name: "keel roadmap claim  00-task --as me", want: "00-task", job: "tasks", after: running("roadmap release 00-task --as me")},
		{name: "keel roadmap release  00-task --as me", want: "00-task", job: "tasks", before: running("roadmap claim 00-task --as me")},
		{name: "keel decide  -t product --problem Which --choice Choice{n}", want: "DEC-"},
		{name: "keel supersede  {record} --choice Other{n}", want: "DEC-", before: decided},
		{name: "keel decision add  --summary Summary{n} --json", want: "Summary{n}"},
		{name: "keel decision reject  {record}", want: "{record}", before: decided},
		{name: "keel ingest  --json", want: `"complete":true`, job: "ADRs, pull requests", before: (*world).addPullRequest},
		{name: "keel ci  {dir}/reports/passed.xml --run-id {n} --json", want: `"new":1`, job: "tests"},
		{name: "keel mine  --model openai --limit 1 --json", want: `"mined":1`, before: scriptMiner},
		{name: "keel catalog export  {dir}/catalog-{n}", want: "agent-0", job: "the catalog"},
		{name: "keel catalog apply  {dir}/catalog --overwrite", want: "tabs", job: "the catalog", before: func(w *world) { w.Write("catalog/rules/tabs.md", w.fill("Indent by {n}.")) }},
		{name: "keel package export  agents/agent-0 {dir}/{n}.zip", want: ".zip", job: "the catalog"},
		{name: "keel package install  {dir}/skill --hash {hash} --clashes replace --json", want: `"installed":true`, job: "the catalog", before: reviewSkill},
		{name: "keel secret set  SPARE", input: secret, want: "SPARE", person: true},
		{name: "keel secret grant  KEY_0", input: "y", want: "granted", person: true, before: func(w *world) { w.SetSecret("KEY_0", w.fill(secret)); changeScript(w) }},
		{name: "keel secret revoke  KEY_0 script-0", want: "KEY_0", person: true, before: func(w *world) { w.SetSecret("KEY_0", w.fill(secret)) }},
		{name: "keel secret delete  SPARE", want: "no secret SPARE", person: true, before: func(w *world) { w.SetSecret("SPARE", w.fill(secret)) }},
		{name: "keel board run  board-0 Ping", want: "pong"},
		{name: "keel token create  spare-{n} --project shop --json", want: `"token":`},
		{name: "keel token revoke  spare-{n}", want: "spare-{n}", before: running("token create spare-{n} --project shop")},
		{name: "keel budget project/{project} --daily  {n}", want: "project/shop", job: theList, person: true},
		{name: "keel schedule add  spare-{n} @yearly Tidy --command true", want: "first due", job: "files"},
		{name: "keel schedule remove  spare-{n}", want: "spare-{n}", before: running("schedule add spare-{n} @yearly Tidy --command true")},
		{name: "keel backup  {dir}/backup-{n}.zip", want: "backup-{n}.zip", job: "the store"},
		{name: "keel restore  {dir}/backup-{n}.zip --home {dir}/home-{n}", env: []string{"KEEL_DATABASE_URL="}, want: "sessions", job: "the store", before: running("backup {dir}/backup-{n}.zip")},
		{name: "keel gc  --json", want: `"dry_run":false`, job: "the store"},
		// From its start to its end, with nothing to do: it says nothing when it is ready.
		{name: "keel worker  --queue spare --log-level debug", env: []string{"KEEL_WORKER_IDLE=1ms"}, want: "River"},
	}
}

func running(line string) func(*world) { return func(w *world) { w.keel(line) } }

// changeScript lapses the grant of its secret.
func changeScript(w *world) { w.do("put_extension", `{"name": "script-0", "code": "echo hello {n}"}`) }

func scriptMiner(w *world) {
	w.model.Then(modeltest.Say(`{"decided": true, "type": "", "problem": "", "choice": "Money is whole cents", "rationale": "", "alternatives": [], "files": [], "confidence": ""}`))
}
