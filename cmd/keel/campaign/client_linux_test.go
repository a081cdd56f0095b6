package campaign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/engine/workspace/github/githubtest"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// scripts are the kinds of job, and the names of the models that tell the agent which it is.
func scripts() []string { return []string{"quick", "repair", "question", "message", "plan"} }

// job is one piece of work, with all that keel has acknowledged of it. The world's mu guards it.
type job struct {
	goal, repo, session string
	// words are in its messages and answers, and decisions are those that were answered.
	words, decisions []string
	pullRequest      string
	finished         bool
}

// client is a supervisor with a server of its own. It repeats a call that fails, with the same key.
type client struct {
	w      *world
	number int
	repo   string
	random *rand.Rand

	mu     sync.Mutex
	server *server
}

type server struct {
	*mcp.ClientSession
	cmd   *exec.Cmd
	pipes []io.Closer
	ended chan struct{}
}

// newClient gives a client the project "local" or "fleet".
func (w *world) newClient(number int, project string) *client {
	c := &client{w: w, number: number, repo: filepath.Join(w.server.disk, project), random: rand.New(rand.NewPCG(w.seed, uint64(number)+1))}
	if _, err := os.Stat(c.repo); err != nil {
		w.Sh(fmt.Sprintf("git clone -q --template= . %s; git -C %[1]s remote set-url origin %s", c.repo, githubtest.RemoteURL))
		if project == "fleet" {
			insist[struct{}](c, "", "put_project", json.RawMessage(`{"fleet": true}`))
		}
	}
	return c
}

func (c *client) connect() (*server, error) {
	c.mu.Lock()
	s := c.server
	c.mu.Unlock()
	if s != nil {
		return s, nil
	}
	s = &server{cmd: c.w.Command("serve"), ended: make(chan struct{})}
	s.cmd.Dir, s.cmd.Env, s.cmd.Stderr = c.repo, c.w.server.env, c.w.server.log
	in, inErr := s.cmd.StdinPipe()
	out, outErr := s.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, s.cmd.Start()); err != nil {
		return nil, err
	}
	s.pipes = []io.Closer{in, out}
	go func() {
		defer close(s.ended)
		_ = s.cmd.Wait()
	}()
	var err error
	if s.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "campaign"}, nil).Connect(c.w.ctx, &mcp.IOTransport{Reader: out, Writer: in}, nil); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.server = s
	return s, nil
}

func (c *client) drop() *server {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.server
	c.server = nil
	return s
}

func (c *client) killServer() bool {
	s := c.drop()
	return s != nil && s.cmd.Process.Kill() == nil
}

// vanish closes the pipes with no goodbye. The server has to end by itself.
func (c *client) vanish() bool {
	s := c.drop()
	if s == nil {
		return false
	}
	for _, pipe := range s.pipes {
		pipe.Close()
	}
	select {
	case <-s.ended:
	case <-time.After(*patience):
		c.w.fail("", "orphan process: a server outlives its client")
	}
	return true
}

func call[Out any](c *client, tool string, in any) (out Out, err error) {
	s, err := c.connect()
	if err != nil {
		return out, err
	}
	ctx, cancel := context.WithTimeout(c.w.ctx, *patience)
	defer cancel()
	result, err := s.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: in})
	if err != nil {
		return out, err
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return out, errors.New(text)
	}
	c.w.counts.add("calls acknowledged", 1)
	return out, json.Unmarshal([]byte(text), &out)
}

// insist repeats a call until it is acknowledged, or the campaign fails.
func insist[Out any](c *client, session, tool string, in any) (out Out, ok bool) {
	for began := time.Now(); c.w.ctx.Err() == nil; c.w.sleep(4 * poll) {
		out, err := call[Out](c, tool, in)
		if err == nil {
			return out, true
		} else if time.Since(began) > *patience {
			c.w.fail(session, "%s keeps failing: %v", tool, err)
		}
	}
	return out, false
}

// work does one job after another, each kind in its turn, while open lasts.
func (c *client) work(open context.Context) {
	kinds := scripts()
	for n := c.number * 2; open.Err() == nil; n++ {
		c.do(fmt.Sprintf("Job %d of client %d", n, c.number), kinds[n%len(kinds)])
	}
}

func (c *client) note(change func()) {
	c.w.mu.Lock()
	defer c.w.mu.Unlock()
	change()
}

func (c *client) do(goal, script string) {
	in := tools.OpenIn{Goal: goal, Model: script, Checks: []string{"check work*"}, Idempotent: tools.Idempotent{Key: goal}}
	if script == "plan" {
		in.Workflow = "feature"
	}
	opened, ok := insist[resources.Report](c, "", "open_session", in)
	if !ok {
		return
	}
	j := &job{goal: goal, repo: c.repo, session: opened.Session}
	c.note(func() { c.w.jobs = append(c.w.jobs, j) })
	if script == "message" {
		c.w.sleep(time.Duration(c.random.Int64N(int64(time.Second))))
		c.say(j, c.random.IntN(2) == 0)
	}
	delivers := c.random.IntN(6) == 0 || script == "quick"
	for began := time.Now(); c.w.ctx.Err() == nil; {
		out, ok := insist[tools.WaitOut](c, j.session, "wait", tools.WaitIn{Session: j.session, Timeout: new(5.0)})
		switch {
		case !ok:
		case slices.ContainsFunc(out.Notices, func(n string) bool { return strings.Contains(n, "not in the checkout yet") }) && time.Since(began) < *patience:
			c.w.sleep(4 * poll)
		case out.State == policy.Done && (!delivers || c.deliver(j)):
			c.note(func() { j.finished = true })
			c.w.counts.add("sessions done: "+script, 1)
			return
		case time.Since(began) > *patience:
			c.w.fail(j.session, "the session is stuck: it is %s. %s", out.State, out.Doing)
		case out.State == policy.Waiting:
			c.answer(j, *out.Question)
		case out.State.Ended() && out.State != policy.Done:
			c.w.counts.add(fmt.Sprintf("sessions reopened: %s, %.40s", out.State, out.Reason), 1)
			c.say(j, false)
		}
	}
}

// word is new to the job, and the agent notes each that it finds in a prompt.
func word(j *job) (word, marked string) {
	word = fmt.Sprint(j.session, ".", len(j.words))
	return word, "[word-" + word + "]"
}

func (c *client) say(j *job, interrupt bool) {
	word, text := word(j)
	in := tools.MessageIn{OfSession: tools.OfSession{Session: j.session}, Text: text, Interrupt: interrupt, Idempotent: tools.Idempotent{Key: word}}
	if _, ok := insist[resources.Report](c, j.session, "send_message", in); ok {
		c.note(func() { j.words = append(j.words, word) })
	}
}

func (c *client) answer(j *job, q resources.Question) {
	word, text := word(j)
	if slices.Contains([]policy.DecisionKind{policy.DecidePlan, policy.DecideRetry, policy.DecideResume, policy.DecideRepairs}, q.Kind) {
		word, text = "", q.Options[0]
	} else if q.Kind != policy.DecideQuestion {
		c.w.fail(j.session, "no fault calls for a decision on %s: %s", q.Kind, q.Question)
	}
	if _, ok := insist[resources.Report](c, j.session, "answer_decision", tools.AnswerIn{Decision: q.Decision, Answer: text}); ok {
		c.w.counts.add("decisions answered: "+string(q.Kind), 1)
		c.note(func() {
			if j.decisions = append(j.decisions, q.Decision); word != "" {
				j.words = append(j.words, word)
			}
		})
	}
}

// deliver asks twice, as a client does that has missed the answer.
func (c *client) deliver(j *job) bool {
	for range 2 {
		out, _ := insist[tools.DeliverOut](c, j.session, "deliver", tools.DeliverIn{OfSession: tools.OfSession{Session: j.session}, As: "pr"})
		if !out.Delivered {
			return false
		}
		c.note(func() { j.pullRequest = out.PullRequest })
	}
	c.w.counts.add("pull requests", 1)
	return true
}
