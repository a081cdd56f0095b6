package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"keel/engine/catalog"
	"keel/policy"
	"keel/resources"
)

// PutOut is the result of every put tool.
type PutOut struct {
	Name    string `json:"name"`
	URI     string `json:"uri"`
	Created bool   `json:"created"`
}

func put[T policy.Item](item T, created bool, err error) (PutOut, error) {
	return PutOut{item.Ref().Name, item.Ref().URI(), created}, err
}

// patch sets a field only if the caller gave it.
func patch[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

func patchNames(field, given *[]string) {
	if given != nil {
		*field = nil
		for _, name := range *given {
			*field = append(*field, policy.Name(name))
		}
	}
}

// AgentIn is the input of put_agent.
type AgentIn struct {
	Handle     string           `json:"handle" jsonschema_description:"Its name, to pass as open_session's agent."`
	Role       *string          `json:"role,omitempty" jsonschema:"maxLength=100" jsonschema_description:"Such as implementer. Workflows pick agents by role."`
	Prompt     *string          `json:"prompt,omitempty" jsonschema:"maxLength=1000000" jsonschema_description:"Its own standing instructions and rules."`
	Provider   *policy.Provider `json:"provider,omitempty"`
	Model      *string          `json:"model,omitempty" jsonschema:"maxLength=200"`
	Effort     *string          `json:"effort,omitempty" jsonschema:"maxLength=20"`
	Command    *string          `json:"command,omitempty" jsonschema_description:"For the custom provider: a shell command that reads the prompt on stdin."`
	Auth       *policy.Auth     `json:"auth,omitempty" jsonschema_description:"Who pays. Default: the CLI's login, else an API key from keel's environment. Set it only if the user asks."`
	Env        *[]string        `json:"env,omitempty" jsonschema_description:"For the custom provider: names of variables of keel's environment that the command needs."`
	Endpoint   *string          `json:"endpoint,omitempty" jsonschema_description:"For api: an OpenAI-compatible base URL, or openrouter, deepseek, groq, gemini, ollama, llamacpp, lmstudio."`
	Key        *string          `json:"key,omitempty" jsonschema_description:"For api: the NAME of the variable or secret with its key."`
	Window     *int             `json:"window,omitempty" jsonschema_description:"For api: context tokens."`
	NoTools    *bool            `json:"no_tools,omitempty" jsonschema_description:"The api model lacks tool calling."`
	Fallbacks  *[]string        `json:"fallbacks,omitempty" jsonschema_description:"Agents whose models take over in a rate limit or outage."`
	Guidance   *[]string        `json:"guidance,omitempty" jsonschema_description:"Shared rules and skills, by their names from put_guidance."`
	Extensions *[]string        `json:"extensions,omitempty"`
}

func putAgent() Tool {
	return define("put_agent", Writes|Destroys|Repeatable,
		"Create an agent, or change the given fields of one. Optional: sessions use the built-in coder.",
		func(ctx context.Context, c Call, in AgentIn) (PutOut, error) {
			return put(catalog.Put(ctx, c.Engine.Store, c.By, in.Handle, func(a *policy.Agent) {
				a.Handle = policy.Name(in.Handle)
				if in.Provider == nil && in.Command != nil && *in.Command != "" {
					a.Provider = policy.Custom
				} else if in.Provider == nil && in.Endpoint != nil && *in.Endpoint != "" {
					a.Provider = policy.API
				}
				patch(&a.Role, in.Role)
				patch(&a.Prompt, in.Prompt)
				patch(&a.Provider, in.Provider)
				patch(&a.Model, in.Model)
				patch(&a.Effort, in.Effort)
				patch(&a.Command, in.Command)
				patch(&a.Auth, in.Auth)
				patch(&a.Env, in.Env)
				patch(&a.Endpoint, in.Endpoint)
				patch(&a.Key, in.Key)
				patch(&a.Window, in.Window)
				patch(&a.NoTools, in.NoTools)
				patchNames(&a.Fallbacks, in.Fallbacks)
				patchNames(&a.Guidance, in.Guidance)
				patchNames(&a.Extensions, in.Extensions)
			}))
		})
}

// GuidanceIn is the input of put_guidance.
type GuidanceIn struct {
	Name        string  `json:"name"`
	Kind        string  `json:"kind,omitempty" jsonschema:"enum=rule,enum=skill,enum=knowledge" jsonschema_description:"A rule (default) must be followed; a skill explains how to do something."`
	Source      *string `json:"source,omitempty" jsonschema_description:"Of a knowledge base: a git URL, or a folder, absolute or inside the project."`
	Branch      *string `json:"branch,omitempty" jsonschema_description:"Of that git URL."`
	Text        *string `json:"text,omitempty" jsonschema:"maxLength=1000000" jsonschema_description:"The rule or skill itself."`
	Description *string `json:"description,omitempty" jsonschema:"maxLength=2000"`
	Global      *bool   `json:"global,omitempty" jsonschema_description:"Send it to every turn. Otherwise an agent, project or workflow has to name it."`
}

func putGuidance() Tool {
	return define("put_guidance", Writes|Destroys|Repeatable|ReachesOut|Slow,
		"Create a skill, a rule or a knowledge base for agents' prompts, or change the given fields of one.",
		func(ctx context.Context, c Call, in GuidanceIn) (PutOut, error) {
			return put(c.Engine.PutGuidance(ctx, in.Name, func(g *policy.Guidance) {
				if in.Source != nil && *in.Source != "" {
					g.Kind, g.Bundle = cmp.Or(g.Kind, policy.Knowledge), ""
				}
				g.Name, g.Kind = policy.Name(in.Name), cmp.Or(in.Kind, g.Kind, policy.Rule)
				patch(&g.Source, in.Source)
				patch(&g.Branch, in.Branch)
				patch(&g.Text, in.Text)
				patch(&g.Description, in.Description)
				patch(&g.Global, in.Global)
			}))
		})
}

// ProjectIn is the input of put_project.
type ProjectIn struct {
	Name       string             `json:"name,omitempty" jsonschema_description:"Default: from the path."`
	Path       string             `json:"path,omitempty" jsonschema_description:"The repository's absolute path."`
	Checks     *[]string          `json:"checks,omitempty" jsonschema:"maxItems=20" jsonschema_description:"Shell commands that every session must pass, in place of the detected tests."`
	Setup      *string            `json:"setup,omitempty" jsonschema_description:"A shell command that installs dependencies in a fresh worktree, in place of the defaults."`
	Copy       *[]string          `json:"copy,omitempty" jsonschema_description:"Globs of ignored files to copy into worktrees, such as .env."`
	Writable   *[]string          `json:"writable,omitempty" jsonschema_description:"Paths outside the worktree that turns and checks may write."`
	Agents     *[]string          `json:"agents,omitempty" jsonschema_description:"The members' handles. The first is the default."`
	Guidance   *[]string          `json:"guidance,omitempty"`
	Extensions *[]string          `json:"extensions,omitempty"`
	Workflow   *string            `json:"workflow,omitempty" jsonschema_description:"The default workflow."`
	Remote     *string            `json:"remote,omitempty" jsonschema_description:"Where pull requests are pushed. Default origin."`
	Models     *map[string]string `json:"models,omitempty" jsonschema_description:"Members' models in this project: {HANDLE: MODEL}."`
	ReadOnly   *bool              `json:"read_only,omitempty" jsonschema_description:"Allow only sessions that change nothing."`
	Fleet      *bool              `json:"fleet,omitempty" jsonschema_description:"Run its sessions on enrolled workers. Commits then travel through the remote."`
	Labels     *[]string          `json:"labels,omitempty" jsonschema_description:"What a worker must have."`
}

func putProject() Tool {
	return define("put_project", Writes|Destroys|Repeatable,
		"Set how keel works in a repository, changing only the given fields. Optional: a repository is registered on first use.",
		func(ctx context.Context, c Call, in ProjectIn) (PutOut, error) {
			return put(c.Engine.PutProject(ctx, in.Name, in.Path, func(p *policy.Project) {
				patch(&p.Checks, in.Checks)
				patch(&p.Setup.Command, in.Setup)
				patch(&p.Setup.Copy, in.Copy)
				patch(&p.Setup.Writable, in.Writable)
				patchNames(&p.Agents, in.Agents)
				patchNames(&p.Guidance, in.Guidance)
				patchNames(&p.Extensions, in.Extensions)
				patch(&p.Workflow, in.Workflow)
				patch(&p.Remote, in.Remote)
				patch(&p.ReadOnly, in.ReadOnly)
				patch(&p.Fleet, in.Fleet)
				patchNames(&p.Labels, in.Labels)
				if in.Models != nil {
					p.Models = map[string]string{}
					for handle, model := range *in.Models {
						p.Models[policy.Name(handle)] = model
					}
				}
				p.Workflow = policy.Name(p.Workflow)
			}))
		})
}

// WorkflowIn is the input of put_workflow.
type WorkflowIn struct {
	Name        string          `json:"name"`
	Description *string         `json:"description,omitempty" jsonschema:"maxLength=2000" jsonschema_description:"When to use it."`
	Kind        policy.WorkKind `json:"kind,omitempty" jsonschema_description:"Default code."`
	Role        *string         `json:"role,omitempty" jsonschema:"maxLength=100" jsonschema_description:"The role of the member who owns the work."`
	Reviewer    *string         `json:"reviewer,omitempty" jsonschema:"maxLength=100" jsonschema_description:"The role that gives second opinions. Default auditor."`
	Gates       *[]policy.Gate  `json:"gates,omitempty" jsonschema:"enum=plan,enum=premortem,enum=review,enum=regression_test,enum=impact"`
	Approver    policy.Actor    `json:"approver,omitempty" jsonschema:"enum=supervisor,enum=person" jsonschema_description:"Who may approve a plan. Default supervisor."`
	Subagents   *int            `json:"max_subagents,omitempty" jsonschema:"minimum=0,maximum=6" jsonschema_description:"Read-only subagents for each node. Default 0."`
	Project     string          `json:"project,omitempty" jsonschema_description:"Check the roles against this project's members."`
	Checks      *[]string       `json:"checks,omitempty" jsonschema:"maxItems=20" jsonschema_description:"Shell commands that must pass as well as the project's."`
	Guidance    *[]string       `json:"guidance,omitempty"`
	Allowance
}

func putWorkflow() Tool {
	return define("put_workflow", Writes|Destroys|Repeatable,
		"Create a reusable policy for sessions, or change the given fields of one. It is refused if a role has no member or a gate cannot be met. Optional: several are built in.",
		func(ctx context.Context, c Call, in WorkflowIn) (PutOut, error) {
			return put(c.Engine.PutWorkflow(ctx, c.By, in.Name, in.Project, func(w *policy.Workflow) {
				w.Name, w.Kind = policy.Name(in.Name), cmp.Or(in.Kind, w.Kind, policy.Code)
				w.BudgetUSD, w.Turns, w.Repairs = cmp.Or(in.BudgetUSD, w.BudgetUSD), cmp.Or(in.Turns, w.Turns), cmp.Or(in.Repairs, w.Repairs)
				patch(&w.Description, in.Description)
				w.Approver = cmp.Or(in.Approver, w.Approver)
				patch(&w.Role, in.Role)
				patch(&w.Reviewer, in.Reviewer)
				patch(&w.Gates, in.Gates)
				patch(&w.Subagents, in.Subagents)
				patch(&w.Checks, in.Checks)
				patchNames(&w.Guidance, in.Guidance)
			}))
		})
}

// DeleteIn is the input of delete.
type DeleteIn struct {
	URI     string `json:"uri" jsonschema_description:"Such as keel://agents/NAME or keel://sessions/ID."`
	Discard bool   `json:"discard,omitempty" jsonschema_description:"For a session: also give up work that is only in its worktree."`
}

// DeleteOut is the result of delete.
type DeleteOut struct {
	Deleted string `json:"deleted"`
}

func deleteItem() Tool {
	return define("delete", Writes|Destroys|Repeatable,
		"Delete an agent, guidance, extension, board, project or workflow, or archive a session. Repositories and branches are never touched, and an archived session can still be read.",
		func(ctx context.Context, c Call, in DeleteIn) (DeleteOut, error) {
			uri := strings.TrimSpace(in.URI)
			if ref, ok := resources.ParseItem(uri); ok {
				return DeleteOut{uri}, catalog.Delete(ctx, c.Engine.Store, c.By, ref)
			}
			if ids, ok := resources.ParseFailures(uri); ok {
				return DeleteOut{uri}, c.Engine.MarkFailuresRead(ctx, ids...)
			}
			if session := resources.ParseSession(uri); session != "" {
				return DeleteOut{uri}, c.Engine.Archive(ctx, c.By, session, in.Discard)
			}
			return DeleteOut{}, fmt.Errorf("%q names nothing that can be deleted: pass keel://agents/, guidance/, extensions/, boards/, projects/, workflows/ or sessions/ and a name", uri)
		})
}
