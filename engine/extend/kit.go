package extend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/config/scrub"
	"keel/policy"
)

// startTime is how long a turn waits for an integration. The CLIs give up on keel's endpoint after 30 s.
const startTime = 25 * time.Second

// Kit is the extensions of one turn.
type Kit struct {
	site Site
	turn Occasion
	// catalog holds the scripts that hooks may name.
	catalog, scripts, hooks []policy.Extension
	links                   []*link
	note                    func(text string, warns bool)

	// live ends with the turn.
	live  context.Context
	end   context.CancelFunc
	tools func() []Tool
	// running is held for reading by each script.
	running sync.RWMutex
}

// Tool is a script, or a tool of an integration, as a turn is served it.
type Tool struct {
	mcp.Tool
	// Call gives any failure as a result. It holds no secret.
	Call func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult
}

// NewKit equips a turn with the given extensions of the catalog. It starts nothing. What the user should know goes to note.
func NewKit(ctx context.Context, site Site, turn Occasion, given, catalog []policy.Extension, note func(text string, warns bool)) *Kit {
	k := &Kit{site: site, turn: turn, catalog: catalog, note: note}
	k.live, k.end = context.WithCancel(ctx)
	k.tools = sync.OnceValue(k.gather)
	for _, x := range given {
		switch x.Kind {
		case policy.Script:
			k.scripts = append(k.scripts, x)
		case policy.Hook:
			k.hooks = append(k.hooks, x)
		case policy.Integration:
			k.links = append(k.links, &link{site: site, x: x, live: k.live})
		}
	}
	return k
}

// Close returns when the turn's scripts and integrations have ended, so that none still edits its files. Hooks can still run.
func (k *Kit) Close() {
	k.end()
	k.running.Lock()
	defer k.running.Unlock()
	for _, l := range k.links {
		l.close()
	}
}

// Note warns the user, once, in the session's thread and status. A nil kit tells nobody.
func (k *Kit) Note(text string) {
	if k != nil {
		k.note(text, true)
	}
}

// Serves reports whether the kit has any tool.
func (k *Kit) Serves() bool { return len(k.scripts)+len(k.links) > 0 }

// Tools lists the turn's tools. The first call starts the integrations, and all wait for that.
func (k *Kit) Tools() []Tool { return k.tools() }

func (k *Kit) gather() []Tool {
	groups := make([][]Tool, len(k.links)+1)
	var group sync.WaitGroup
	for i, l := range k.links {
		group.Go(func() { groups[i+1] = k.proxies(l) })
	}
	for _, x := range k.scripts {
		if err := CheckInput(x); err != nil {
			k.Note(fmt.Sprintf("The script %s is left out: %s", x.Name, err))
			continue
		}
		groups[0] = append(groups[0], Tool{
			mcp.Tool{Name: x.Name, Description: cmp.Or(policy.Visible(x.Description), "A script of the user's."), InputSchema: inputOf(x)},
			func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult {
				return k.callScript(ctx, x, arguments)
			},
		})
	}
	group.Wait()
	return slices.Concat(groups...)
}

func (k *Kit) callScript(ctx context.Context, x policy.Extension, arguments json.RawMessage) *mcp.CallToolResult {
	input, err := conform(x, arguments)
	if err != nil {
		return Failure(err.Error())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.live, cancel)()
	k.running.RLock()
	defer k.running.RUnlock()
	if k.live.Err() != nil {
		return Failure("The turn is over.")
	}
	out, err := k.site.run(ctx, x, input)
	if err != nil {
		k.Note(fmt.Sprintf("The script %s could not run: %s", x.Name, err))
		return Failure(fmt.Sprintf("%s could not run: %s", x.Name, err))
	}
	text := out.stdout
	if out.stderr != "" {
		text = strings.TrimSpace(text + "\n\nstderr:\n" + out.stderr)
	}
	if failure := out.failure(x); failure != "" {
		return Failure(fmt.Sprintf("%s failed: %s.\n%s", x.Name, failure, text))
	}
	// Dropping invisible characters may have joined the pieces of a secret.
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: scrub.Text(cmp.Or(text, "It succeeded, and printed nothing."))}}}
}

// proxies returns an integration's tools. One that does not start gets a single tool that says why.
func (k *Kit) proxies(l *link) (tools []Tool) {
	ctx, cancel := context.WithTimeout(k.live, startTime)
	defer cancel()
	listed, err := l.list(ctx)
	if err != nil {
		why := scrub.Text(fmt.Sprintf("The integration %s is not available in this turn: %s", l.x.Name, err))
		if k.live.Err() == nil {
			k.Note(why)
		}
		return []Tool{{
			mcp.Tool{Name: proxyName(l.x, "unavailable"), Description: why, InputSchema: inputOf(policy.Extension{})},
			func(context.Context, json.RawMessage) *mcp.CallToolResult { return Failure(why) },
		}}
	}
	for _, tool := range listed {
		// A result that has been scrubbed may no longer fit an output schema.
		served := mcp.Tool{Name: proxyName(l.x, tool.Name), Description: policy.Visible(tool.Description), InputSchema: tool.InputSchema, Annotations: tool.Annotations}
		scrub.Value(&served)
		tools = append(tools, Tool{served, func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult {
			return l.call(ctx, tool.Name, arguments)
		}})
	}
	return tools
}

// proxyName names an integration's tool in the characters, and after a CLI's prefix the length, that models take.
func proxyName(x policy.Extension, tool string) string {
	const limit = 64 - len("mcp__keel__")
	whole := x.Name + "__" + tool
	name := strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, whole)
	if name == whole && len(name) <= limit {
		return name
	}
	return fmt.Sprintf("%.*s_%.2x", limit-5, name, sha256.Sum256([]byte(whole)))
}

// Failure is a tool's result that a model can read, and act on.
func Failure(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: strings.TrimSpace(scrub.Text(text))}}}
}
