package pack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"keel/engine/extend"
	"keel/engine/extend/bundle"
	"keel/engine/extend/plain"
	"keel/policy"
)

// uiItem has the fields of every category of keel-ui's catalog.
type uiItem struct {
	Name, Description, Content string
	IsGlobal                   bool

	Role, SystemPrompt, Provider, Model, Effort                 string
	Skills, Rules, KnowledgeBaseNames, Tools, Hooks, MCPServers []string
	CanManageSystem                                             bool

	WhenToApply, Kind string
	SkillNames        []string
	Policy            struct {
		ResolutionRole                                                    string
		RequiredSkillNames, RequiredRuleNames, RequiredKnowledgeBaseNames []string
		MaxSessionCostUSD                                                 float64
	}

	Runtime, Code  string
	SecretNames    []string
	TimeoutSeconds int

	Event, Matcher string
	Enabled        *bool
	Body           struct{ Command, ToolName string }

	Command, URL            string
	Args                    []string
	Env, SecretEnv, Headers map[string]string

	GitURL, GitBranch string
}

// uiReader converts a package of keel-ui. What keel has no counterpart for is left out, with a note.
type uiReader struct {
	plain.Catalog
	files bundle.Files
	// names maps a category and a name there to the name here, where several categories share a shelf.
	names map[[2]string]string
	taken map[policy.Ref]bool
}

func readKeelUI(files bundle.Files) (plain.Catalog, error) {
	r := &uiReader{files: files, names: map[[2]string]string{}, taken: map[policy.Ref]bool{}}
	// An item comes after those that it may name.
	categories := []string{"skills", "rules", "knowledge_bases", "tools", "hooks", "mcp_servers", "profiles", "workflows"}
	for _, category := range categories {
		inCategory := files.Under("catalog/" + category)
		for _, name := range inCategory.Paths() {
			var in uiItem
			text, _ := policy.Decode(inCategory[name].Data)
			if err := json.Unmarshal([]byte(text), &in); err != nil {
				return r.Catalog, fmt.Errorf("catalog/%s/%s: %w", category, name, err)
			}
			item := r.convert(category, in)
			if err := cmp.Or(policy.Changeable(item.Ref()), plain.Check(item)); err != nil {
				r.note("Left out catalog/%s/%s: %v.", category, name, err)
				continue
			}
			r.Items, r.names[[2]string{category, in.Name}], r.taken[item.Ref()] = append(r.Items, item), item.Ref().Name, true
		}
	}
	for _, name := range files.Under("catalog").Paths() {
		if !slices.Contains(categories, path.Dir(name)) {
			r.note("Left out catalog/%s: a package has no such category.", name)
		}
	}
	return r.Catalog, r.Sort()
}

func (r *uiReader) note(format string, args ...any) {
	r.Notes = append(r.Notes, policy.Headline(fmt.Sprintf(format, args...), 400))
}

func (r *uiReader) name(shelf policy.Shelf, given string) string {
	stem := policy.Slug(given, policy.MaxName-8)
	name := stem
	for n := 2; r.taken[policy.Ref{Shelf: shelf, Name: name}]; n++ {
		name = fmt.Sprintf("%s-%d", stem, n)
	}
	return name
}

func (r *uiReader) named(user, category string, given ...string) (names []string) {
	for _, name := range given {
		if here := r.names[[2]string{category, name}]; here != "" {
			names = append(names, here)
		} else if name != "" {
			r.note("%s does without %s/%s, which is missing.", user, category, name)
		}
	}
	return names
}

func (r *uiReader) convert(category string, in uiItem) policy.Item {
	guidance := func(skills, rules, bases []string) []string {
		return slices.Concat(r.named(in.Name, "skills", skills...), r.named(in.Name, "rules", rules...), r.named(in.Name, "knowledge_bases", bases...))
	}
	switch category {
	case "skills", "rules":
		return policy.Guidance{Name: r.name(policy.Guidances, in.Name), Kind: strings.TrimSuffix(category, "s"), Text: in.Content, Global: in.IsGlobal}
	case "knowledge_bases":
		g := policy.Guidance{Name: r.name(policy.Guidances, in.Name), Kind: policy.Knowledge, Description: in.Description}
		if g.Bundle = r.Carry(r.files.Under("knowledge/" + in.Name)); g.Bundle == "" {
			g.Source, g.Branch = in.GitURL, in.GitBranch
		}
		return g
	case "profiles":
		a := policy.Agent{Handle: r.name(policy.Agents, in.Name), Role: in.Role, Prompt: in.SystemPrompt, Guidance: guidance(in.Skills, in.Rules, in.KnowledgeBaseNames)}
		a.Extensions = slices.Concat(r.named(in.Name, "tools", in.Tools...), r.named(in.Name, "hooks", in.Hooks...), r.named(in.Name, "mcp_servers", in.MCPServers...))
		if provider := policy.Provider(in.Provider); provider == policy.Claude || provider == policy.Codex {
			a.Provider, a.Model, a.Effort = provider, in.Model, in.Effort
		} else if provider != "" {
			r.note("%s uses your default provider in place of %s.", a.Handle, in.Provider)
		}
		if in.CanManageSystem {
			r.note("%s asks to manage the system (canManageSystem), which no agent may here.", a.Handle)
		}
		return a
	case "workflows":
		p := in.Policy
		w := policy.Workflow{Name: r.name(policy.Workflows, in.Name), Description: in.WhenToApply, Role: strings.Trim(p.ResolutionRole, "*"), Gates: []policy.Gate{policy.GatePlan, policy.GateReview}}
		w.Kind = cmp.Or(map[string]policy.WorkKind{"bug": policy.Bug, "migration": policy.Migration}[in.Kind], policy.Code)
		w.Guidance = guidance(append(in.SkillNames, p.RequiredSkillNames...), p.RequiredRuleNames, p.RequiredKnowledgeBaseNames)
		if p.MaxSessionCostUSD > 0 {
			w.BudgetUSD = &p.MaxSessionCostUSD
		}
		r.note("%s gets the gates plan and review in place of its own steps and gates.", w.Name)
		return w
	}
	return r.extension(category, in)
}

func (r *uiReader) extension(category string, in uiItem) policy.Extension {
	x := policy.Extension{Name: r.name(policy.Extensions, in.Name), Description: in.Description, TimeoutS: in.TimeoutSeconds}
	switch category {
	case "tools":
		x.Kind, x.Code, x.Secrets = policy.Script, in.Code, in.SecretNames
		x.Interpreter = cmp.Or(map[string]string{"python": "python3", "dart": "dart run"}[in.Runtime], in.Runtime)
		r.note("%s was written to read its arguments from argv, and here gets them as JSON on stdin: adapt it if it takes any.", x.Name)
	case "hooks":
		x.Kind, x.Event, x.Command, x.Global, x.Disabled = policy.Hook, extend.EventOf(in.Event), in.Body.Command, in.IsGlobal, in.Enabled != nil && !*in.Enabled
		if x.Tool = strings.Join(r.named(in.Name, "tools", in.Body.ToolName), ""); x.Event.OnTool() && in.Matcher != "*" {
			x.Matcher = in.Matcher
		}
	default:
		x.Kind, x.URL, x.Headers, x.Env = policy.Integration, in.URL, map[string]string{}, map[string]string{}
		placeholder := regexp.MustCompile(`\{\{(\w+)\}\}`)
		for name, value := range in.Headers {
			x.Headers[name] = placeholder.ReplaceAllString(value, "$${$1}")
		}
		if x.URL == "" {
			x.Command, x.Args = in.Command, in.Args
			maps.Copy(x.Env, in.Env)
			for name, secret := range in.SecretEnv {
				x.Env[name] = "${" + policy.SecretName(secret) + "}"
			}
		}
	}
	if defused, _, err := extend.Defuse(x); err == nil {
		return defused
	}
	return x
}
