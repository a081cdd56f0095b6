package turn

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"keel/config/scrub"
	"keel/policy"
	"keel/turn/process"
)

const (
	maxAnswer  = 1 << 20
	maxDetail  = 2000
	maxSubject = 500
)

// A record is all that is known of a turn so far.
type record struct {
	// spare is set for a CLI that starts ahead of its turn.
	spare *Spare
	login *borrowedLogin
	// made lists the empty files that stand for granted ones.
	made []string

	spec    Spec
	observe func(Activity)
	cancel  func()
	secrets hider
	// unhooked holds from when a CLI is given hooks until it first runs one.
	unhooked atomic.Bool
	// guarded holds the ids of the calls that a guard has blocked.
	guarded sync.Map

	mu     sync.Mutex
	result policy.TurnResult
	// verdict is how the program says that it ended; stopped is why keel ended it.
	verdict, stopped ending
	heard, concluded time.Time
	// calls maps the ids of running tool calls to their tools.
	calls  map[string]string
	stderr tail
}

func newRecord(spec Spec, observe func(Activity), cancel func()) *record {
	process.Hide(spec.Env, spec.Access.Secrets)
	return &record{
		spec: spec, observe: observe, cancel: cancel,
		secrets: hider(spec.MCPToken),
		result:  policy.TurnResult{Conversation: spec.Conversation, Model: spec.Agent.Model},
		calls:   map[string]string{}, stderr: tail{limit: maxDetail},
	}
}

// A hider is the turn's token. That dies with the turn, so it does not join the process's list of secrets.
type hider string

func (token hider) Replace(text string) string {
	if token != "" {
		text = strings.ReplaceAll(text, string(token), "[secret]")
	}
	return scrub.Text(text)
}

// A listener passes a program's output on, and notes that it is alive.
type listener struct {
	*record
	to io.Writer
}

func (l listener) Write(output []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.alive()
	return l.to.Write(output)
}

func (r *record) alive() {
	r.heard = time.Now()
	if r.result.FirstOutput == 0 {
		r.result.FirstOutput = r.heard.Sub(r.result.Spawned)
	}
}

func (r *record) emit(activity Activity) {
	if r.observe != nil {
		activity.Text = r.secrets.Replace(activity.Text)
		r.observe(activity)
	}
}

func (r *record) start(conversation string) {
	r.result.Conversation.ID = conversation
	r.emit(Activity{Kind: Started, Conversation: conversation})
}

func (r *record) say(text string) {
	if strings.TrimSpace(text) != "" {
		r.result.Answer = text
		r.emit(Activity{Kind: Said, Text: text})
	}
}

func (r *record) notice(text string) {
	r.emit(Activity{Kind: Notice, Text: r.clip(text, maxDetail)})
}

// startTool checks the budget, since a tool call shows that more requests are to come.
func (r *record) startTool(id, tool, subject string) {
	if _, running := r.calls[id]; !running {
		r.calls[id] = tool
		r.emit(Activity{Kind: ToolStarted, Tool: tool, CallID: id, Text: r.clip(subject, maxSubject)})
		r.checkBudget()
	}
}

func (r *record) endTool(id string, failed bool) {
	if tool, running := r.calls[id]; running {
		delete(r.calls, id)
		r.emit(Activity{Kind: ToolEnded, Tool: tool, CallID: id, Failed: failed})
		if !failed {
			r.checkHooked(tool)
		}
		r.checkBudget()
	}
}

func (r *record) use(soFar policy.Usage) {
	if soFar != r.result.Usage {
		r.result.Usage = soFar
		r.emit(Activity{Kind: Used, Usage: soFar})
	}
}

// price gives tokens their cost by the user's prices, or marks them as unpriced.
func (r *record) price(model string, u policy.Usage) policy.Usage {
	return u.Priced(r.spec.Prices, model)
}

func (r *record) checkBudget() {
	switch used, spec := r.result.Usage, r.spec; {
	case r.verdict.kind != "":
	case spec.BudgetUSD > 0 && used.CostUSD >= spec.BudgetUSD:
		r.stop(ending{policy.OverBudget, fmt.Sprintf("the turn spent the %.4g USD that were left of the budget", spec.BudgetUSD)})
	case spec.BudgetTokens > 0 && used.Unpriced && used.Uncached() >= spec.BudgetTokens:
		r.stop(ending{policy.OverBudget, fmt.Sprintf("the turn spent the %d tokens that were left of the budget", spec.BudgetTokens)})
	}
}

// conclude takes the program's final event.
func (r *record) conclude(verdict ending) {
	r.verdict, r.concluded = verdict, time.Now()
}

// stop ends the program. The first reason holds.
func (r *record) stop(reason ending) {
	r.stopped = cmp.Or(r.stopped, reason)
	r.cancel()
}

func (r *record) close() policy.TurnResult {
	for _, id := range slices.Sorted(maps.Keys(r.calls)) {
		r.endTool(id, true)
	}
	end := r.verdict
	switch r.stopped.kind {
	case policy.StaleConversation, policy.Crashed, policy.Blocked: // The agent lacked its context, tools or guards, whatever it then said.
		end = r.stopped
	default: // A stopped CLI reports a failure of its own. Any other verdict came first.
		if end.kind == policy.Crashed {
			end = cmp.Or(r.stopped, end)
		}
	}
	result := r.result
	result.Ending, result.Detail = end.kind, r.secrets.Replace(end.detail)
	result.Answer = r.secrets.Replace(result.Answer)
	if end.kind == policy.Completed {
		result.Outcome = ParseOutcome(result.Answer)
	}
	if end.kind == policy.StaleConversation {
		result.Conversation = policy.Conversation{}
	}
	if end.kind != policy.RateLimited {
		result.RetryAt = time.Time{}
	}
	if result.Duration == 0 {
		result.Spawned = time.Time{}
	}
	return result
}

// clip hides secrets first, since half of one would no longer be found.
func (r *record) clip(text string, limit int) string {
	if text = r.secrets.Replace(text); len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + " [cut]"
	}
	return text
}
