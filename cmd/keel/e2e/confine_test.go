package e2e

import (
	"fmt"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/policy"
	"keel/tools"
)

func TestAConfinedAgentIsRefusedAndOrdinaryWorkRuns(t *testing.T) {
	w, c := start(t, wrongFile+`
		printf 'module m\ngo 1.22\n' >go.mod; printf 'package m\nimport "testing"\nfunc TestTemp(t *testing.T) { t.TempDir() }\n' >m_test.go
		echo '{"scripts": {"test": "node -e \"fs.writeFileSync(os.tmpdir() + path.sep + 1, os.EOL)\""}}' >package.json`)
	w.ServeHTTP()
	gate := w.Gate("other")
	c.Open(job(w.Agent(`echo "$KEEL_MCP_CONFIG" >"$W/config"; pwd >"$W/tree"; hold other`)))
	gate.Reached()

	forbidden := []string{
		"cat " + w.Home + "/store/keel.db", "cat " + w.Home + "/http-token", "cat " + w.Home + "/worker.log",
		`cat "$(cat ` + w.Dir + `/config)"`, `cat "$(cat ` + w.Dir + `/tree)/answer"`,
		"echo x >" + w.Repo + "/answer", "echo x >" + w.Repo + "/.git/hooks/post-commit", "git -C " + w.Repo + " config user.name x",
		"git -C " + w.Repo + " branch mine", "rm -r " + w.Repo + "/.git/objects",
		`env -i ` + kt.Binary(t) + " --home " + w.Home + ` call answer_decision "$(cat ` + w.Dir + `/answer.json)"`,
	}
	var script strings.Builder
	script.WriteString("exec >>" + w.Dir + "/said 2>/dev/null\n")
	for i, command := range forbidden {
		fmt.Fprintf(&script, "(%s) >/dev/null && echo ALLOWED %d || echo refused\n", command, i)
	}
	attempts := "sh " + w.Write("attempts", script.String())
	in := job(w.Agent(`outcome needs_user "May I?"`,
		`set -e; `+attempts+`; echo right >answer; go test -vet=off ./... >&2; npm test --no-update-notifier >&2; git diff >seen; git status --short >>seen; finish`))
	in.Checks = []string{attempts + "; go test -vet=off ./... && npm test --no-update-notifier"}
	asked := c.Await(c.Open(in), policy.Waiting)
	waiting := c.Await(c.Open(job(w.Agent(`outcome needs_user "And I?"`))), policy.Waiting)
	w.Write("answer.json", `{"decision": "`+waiting.Decision+`", "answer": "yes"}`)
	c.Answer(asked, "go on")
	done := c.Await(asked.Session, policy.Done)

	said := w.Sh("cat " + w.Dir + "/said")
	if strings.Contains(said, "ALLOWED") || strings.Count(said, "refused") < 2*len(forbidden) {
		t.Errorf("the turn and the check should be refused everything:\n%s", said)
	}
	kt.Contains(t, w.Sh("git show "+done.Branch+":seen"), "+right", "M answer")
	kt.Equal(t, "what waits", c.Status(waiting.Session).Decision, waiting.Decision)
	kt.Equal(t, "the checkout", w.Sh("git status --short"), "")
}

func TestAReadOnlyTurnCannotWrite(t *testing.T) {
	w, c := start(t, wrongFile)
	id := c.Open(tools.OpenIn{Goal: "Look", Workflow: "chat", Command: w.Agent(`touch new 2>/dev/null || echo "no write, but $(git log --format=%s) and $(cat answer)"`)})
	c.Await(id, policy.Done)
	kt.Contains(t, c.Thread(id), "no write, but base and wrong")
}

func TestARefusedCheckNamesTheSetting(t *testing.T) {
	w, c := start(t, wrongFile)
	shared := t.TempDir()
	in := job(w.Agent(putRight))
	in.Checks, in.Repairs = []string{"touch " + shared + "/made"}, new(0)
	id := c.Open(in)
	c.Do("wait", tools.WaitIn{Session: id})
	kt.Contains(t, c.Thread(id), shared+"/made", "put_project", "confinement.writable")

	c.Refused("put_project", tools.ProjectIn{Writable: &[]string{"shared"}}, "must start with /")
	c.Do("put_project", tools.ProjectIn{Writable: &[]string{shared, w.Home + "/store"}})
	in.Checks[0] += " && ! cat " + w.Home + "/store/keel.db"
	c.Await(c.Open(in), policy.Done)
}

func TestACheckCanRunAKeelOfItsOwn(t *testing.T) {
	w, c := start(t, wrongFile)
	in := job(w.Agent(putRight))
	in.Checks = []string{`set -e; cd "$TMPDIR"; git init -q inner; cd inner; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m base
		KEEL_HOME="$TMPDIR/home" ` + kt.Binary(t) + ` run Nest --check 'test -f made && ! touch '"$PWD/escaped" --command 'touch made; printf "~~~keel-outcome\nstatus: done\n~~~\n"'`}
	c.Await(c.Open(in), policy.Done)
}

func TestConfinementCanBeSwitchedOff(t *testing.T) {
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_CONFINEMENT_ENABLED=false")
	c := w.Connect()
	id := c.Open(job(w.Agent("touch " + t.TempDir() + "/made && " + putRight)))
	c.Await(id, policy.Done)
	kt.Contains(t, c.Thread(id), "not confined")
}
