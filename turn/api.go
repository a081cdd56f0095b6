package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"keel/policy"
	"keel/turn/api"
	"keel/turn/chat"
	"keel/turn/process"
)

// findAPI settles where the api provider's key comes from. It calls nothing.
func findAPI(agent policy.Agent, environ []string) (policy.Access, error) {
	endpoint, err := chat.Resolve(agent)
	access := policy.Access{Billing: policy.BilledToNoKey, Secrets: present(environ, append(process.Withheld(environ), endpoint.Key))}
	if err != nil || endpoint.Key == "" {
		return access, err
	}
	access.Billing, access.InVault = policy.BilledByKey, !slices.Contains(access.Secrets, endpoint.Key)
	access.Notice = fmt.Sprintf("These turns go to %s, and are billed to %s.", endpoint.Name, endpoint.Key)
	return access, nil
}

// apiTurn is the host of keel's own loop, which runs in this process.
type apiTurn struct {
	*record
	// env is the children's environment, which lacks the key.
	env []string
}

func (r *record) runAPI(ctx context.Context) error {
	spec := r.spec
	endpoint, _ := chat.Resolve(spec.Agent) // New reports its error.
	client, err := chat.New(spec.Agent, cmp.Or(spec.Key, process.Getenv(spec.Env, endpoint.Key)), spec.Env)
	if err != nil {
		r.conclude(r.endingOfAPI(ctx, err))
		return nil
	}
	defer client.Close()
	host := apiTurn{r, cliEnv(spec.Env, policy.Access{Omit: []string{endpoint.Key}})}
	client.Prices, client.OnData, client.OnRetry = spec.Prices, host.hear, host.retry
	client.OnSpend = func(spent policy.Usage) { host.locked(func() { r.use(spent) }) }

	id := cmp.Or(spec.Conversation.ID, uuid.NewString())
	open := api.NewHistory
	if spec.Conversation.ID != "" {
		open = api.LoadHistory
	}
	history, err := open(filepath.Join(spec.StateDir, "api", id+".json"))
	if err != nil && spec.Conversation.ID != "" {
		r.verdict = r.explain(policy.StaleConversation, err.Error())
		return nil
	} else if err != nil {
		return err
	}
	history.NoTools = history.NoTools || spec.Agent.NoTools
	prompt, err := apiPrompt(spec)
	if err == nil {
		err = history.Begin(prompt)
	}
	if err != nil {
		return err
	}
	r.start(id)

	ctx, cancel := context.WithTimeoutCause(ctx, spec.Timeout, errOverTime)
	defer cancel()
	stopWatching := r.watch(func() {})
	err = (&api.Turn{
		Client: client, Host: host, History: history, System: spec.System, Prompt: prompt,
		Conventions: conventionsOf(spec.Dir),
		Dir:         spec.Dir, Attachments: spec.Attachments, ReadOnly: spec.ReadOnly, MCPURL: spec.MCPURL, MCPToken: spec.MCPToken,
	}).Run(ctx)
	stopWatching()
	r.result.Duration = time.Since(r.result.Spawned)
	r.conclude(r.endingOfAPI(ctx, err))
	return nil
}

var errOverTime = errors.New("the turn's time is up")

func (r *record) endingOfAPI(ctx context.Context, err error) ending {
	failure, refused := errors.AsType[*chat.Error](err)
	switch {
	case err == nil:
		return ending{kind: policy.Completed}
	case ctx.Err() != nil:
		r.stopFor(errors.Is(context.Cause(ctx), errOverTime))
	case refused:
		r.result.RetryAt = failure.RetryAt
		return r.explain(failure.Ending, failure.Error())
	}
	return r.explain(policy.Crashed, err.Error())
}

func apiPrompt(spec Spec) (chat.Message, error) {
	text, images, err := spec.message()
	prompt := chat.Message{Role: chat.User, Text: text}
	for _, image := range images {
		data, readErr := os.ReadFile(image.path)
		prompt.Images, err = append(prompt.Images, api.DataURL(image.mediaType, data)), cmp.Or(err, readErr)
	}
	return prompt, err
}

func (a apiTurn) locked(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (a apiTurn) hear() { a.locked(a.alive) }

// retry checks the budget, since another request is to come.
func (a apiTurn) retry(why string) {
	a.Notice(why)
	a.locked(a.checkBudget)
}

func (a apiTurn) Say(text string) { a.locked(func() { a.say(text) }) }

func (a apiTurn) Notice(text string) { a.locked(func() { a.notice(text) }) }

func (a apiTurn) Permit(ctx context.Context, tool string, input json.RawMessage) error {
	return a.objection(ctx, toolCall{tool: tool, input: input})
}

func (a apiTurn) objection(ctx context.Context, call toolCall) error {
	if a.spec.Hooks == nil {
		return nil
	}
	for _, event := range call.hookEvents(a.spec.Dir) {
		if objection := a.hook(ctx, event); objection != "" {
			return errors.New(objection)
		}
	}
	return nil
}

func (a apiTurn) Do(ctx context.Context, use api.Use, call func() (string, error)) string {
	name := use.Tool
	if use.Served {
		name = servedName(name, "")
	}
	a.locked(func() { a.startTool(use.ID, name, use.Subject) })
	text, err := "", ctx.Err()
	if err == nil && !use.Served && !use.Permitted { // The endpoint runs the hooks of its own tools.
		err = a.Permit(ctx, use.Tool, use.Input)
	}
	if err == nil {
		if text, err = call(); !use.Served {
			err = errors.Join(err, a.objection(ctx, toolCall{use.Tool, use.Input, json.RawMessage(inJSON(text))}))
		}
	}
	if err != nil {
		text = paragraphs(text, "Error: "+err.Error())
	}
	a.locked(func() {
		a.alive()
		a.endTool(use.ID, err != nil)
	})
	return a.secrets.Replace(text)
}

func (a apiTurn) Run(ctx context.Context, child process.Spec) (process.Exit, error) {
	child.Dir, child.Env, child.Tag, child.Confine = a.spec.Dir, a.env, a.spec.ID, a.spec.Confine.Reading(a.spec.Attachments...)
	return process.Run(ctx, child)
}
