// Package api is keel's own agent loop, for any model behind an OpenAI-compatible endpoint.
//
// The loop runs in keel's process, so the key reaches no child. Its file tools
// cannot leave the working folder, and its commands run as package turn says.
// Limits of time and money are for package turn too, which cancels the context.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// Turn is one turn of the loop.
type Turn struct {
	Client *chat.Client
	Host   Host
	// History is the conversation so far. The turn adds to it, and saves it after each step.
	History *History
	// Conventions is the repository's word on how to work in it. Unlike System, it is cut to fit.
	System, Conventions string
	Prompt              chat.Message
	Dir                 string
	// Attachments are the only files outside Dir that can be read.
	Attachments      []string
	ReadOnly         bool
	MCPURL, MCPToken string

	root *os.Root
	// density is how many tokens the service has counted for each one estimated.
	density float64
}

// Host is what the loop needs of the turn that it runs in.
type Host interface {
	Say(text string)
	Notice(text string)
	// Permit returns why one of the loop's own tools may not be called so.
	Permit(ctx context.Context, tool string, input json.RawMessage) error
	// Do reports a tool call and runs its hooks around call, and returns its result as the model may see it.
	Do(ctx context.Context, use Use, call func() (string, error)) string
	// Run runs a child in the working folder, with the turn's environment and confinement.
	Run(ctx context.Context, child process.Spec) (process.Exit, error)
}

// Use is one call of a tool.
type Use struct {
	ID, Tool string
	// Subject is the command or path.
	Subject string
	Input   json.RawMessage
	// Served says that the tool is one of the MCP endpoint's, and Permitted that Permit has been asked already.
	Served, Permitted bool
}

const (
	// cutOffs is how many answers in a row may be cut off, and repeats how many may be the same.
	cutOffs = 3
	repeats = 8
)

// Run runs the turn until the model answers with no tool call.
func (t *Turn) Run(ctx context.Context) (err error) {
	if t.root, err = os.OpenRoot(t.Dir); err != nil {
		return err
	}
	defer t.root.Close()
	t.density = 1
	if !t.History.NoTools {
		err := t.converse(ctx)
		if failure, ok := errors.AsType[*chat.Error](err); !ok || !failure.RefusesTools() {
			return err
		}
		t.Host.Notice("the model has no tool calling, so keel shows it the files and asks for whole files back")
		t.History.NoTools = true
	}
	return t.exchangeFiles(ctx)
}

func (t *Turn) converse(ctx context.Context) error {
	tools, disconnect, err := t.tools(ctx)
	if err != nil {
		return err
	}
	defer disconnect()
	var last string
	for cut, same := 0, 0; ; {
		reply, err := t.ask(ctx, tools)
		if err != nil {
			return err
		}
		t.Host.Say(reply.Text)
		switch {
		case reply.CutOff:
			if cut++; cut == cutOffs {
				return fmt.Errorf("%d answers in a row were cut off at the model's limit of output", cut)
			}
			t.History.add(chat.Message{Role: chat.Assistant, Text: reply.Text + "\n[cut off]"}, chat.Message{Role: chat.User,
				Text: "Your answer was cut off at the limit of output, and none of its tool calls ran. Go on in smaller steps."})
			continue
		case len(reply.Calls) == 0:
			t.History.add(reply.Message)
			return t.History.Save()
		}
		step, err := t.callAll(ctx, tools, reply.Message)
		if err != nil {
			return err
		}
		// With a free model, no budget would end such a circle.
		if cut, same = 0, same+1; step != last {
			last, same = step, 1
		} else if same == repeats {
			return fmt.Errorf("the model made the same call %d times in a row, with the same result", same)
		}
	}
}

// ask sends as much of the conversation as fits, and less if the service finds that too much.
func (t *Turn) ask(ctx context.Context, tools []tool) (chat.Reply, error) {
	for {
		system := t.system("")
		offered, size := t.offer(tools, (t.room()-chat.Size(system))/2)
		messages, err := t.fit(system, t.room()-size)
		if err != nil {
			return chat.Reply{}, err
		}
		size += chat.Size(messages...)
		reply, err := t.Client.Complete(ctx, messages, offered)
		if t.adapt(err, size) {
			continue
		}
		t.density = min(2, max(t.density, float64(reply.PromptTokens)/float64(size)))
		return reply, err
	}
}

// adapt changes what the service has refused a request of that size for, and reports whether it could.
func (t *Turn) adapt(err error, size int) bool {
	failure, refused := errors.AsType[*chat.Error](err)
	switch h := t.History; {
	case !refused:
		return false
	case failure.Ending == policy.ContextFull && t.window() > policy.MinWindow:
		h.Window = max(policy.MinWindow, min(t.window(), size)*3/4)
		t.Host.Notice(fmt.Sprintf("the request was too long for the model, so keel takes its window to be %d tokens", h.Window))
		return true
	case chat.Mentions(failure.Message, "image", "vision", "multimodal", "must be a string") &&
		slices.ContainsFunc(h.Messages, func(m chat.Message) bool { return m.Images != nil }):
		for i := range h.Messages {
			dropImages(&h.Messages[i])
		}
		t.Host.Notice("the model takes no images, so keel left them out")
		return true
	}
	return false
}

// callAll runs the calls of one answer in order, and returns a text that tells this step from another.
func (t *Turn) callAll(ctx context.Context, tools []tool, answer chat.Message) (step string, err error) {
	calls := slices.Clone(answer.Calls)
	for i, call := range calls {
		if !json.Valid([]byte(call.Function.Arguments)) {
			answer.Calls[i].Function.Arguments = "{}" // Some servers refuse a conversation that holds such a call.
		}
	}
	t.History.add(answer)
	var images []string
	for _, call := range calls {
		if err := errors.Join(t.History.Save(), ctx.Err()); err != nil {
			return "", err
		}
		result := t.call(ctx, tools, call)
		t.History.add(chat.Message{Role: chat.Result, CallID: call.ID, Text: result.Text})
		step, images = step+call.Function.Name+call.Function.Arguments+result.Text, append(images, result.Images...)
	}
	if images != nil { // A tool's own message cannot hold them.
		t.History.add(chat.Message{Role: chat.User, Text: "The images that the tools returned:", Images: images})
	}
	return step, t.History.Save()
}
