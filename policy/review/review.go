// Package review says what an item from elsewhere would do, before it is installed.
//
// What runs is listed in full. The rest is found by patterns, which a determined
// author can avoid: a clean review is no proof that a package is harmless.
package review

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"keel/policy"
)

// Severity says how much a finding matters.
type Severity string

// The severities. A High one has to be acknowledged.
const (
	High   Severity = "high"
	Medium Severity = "medium"
	Low    Severity = "low"
)

// The kinds of finding.
const (
	Runs         = "runs"
	Writes       = "writes"
	Reads        = "reads"
	RiskyCommand = "risky_command"
	PersonalPath = "personal_path"
	Injection    = "prompt_injection"
	Invisible    = "invisible_text"
	Host         = "remote_host"
	Credential   = "credential"
	Reach        = "reach"
	Unreviewed   = "unreviewed"
)

// Finding is one thing to know before installing.
type Finding struct {
	Severity Severity `json:"severity"`
	Kind     string   `json:"kind"`
	Where    string   `json:"where"`
	Text     string   `json:"text"`
}

func (f Finding) String() string {
	return fmt.Sprintf("[%s] %s in %s: %s", f.Severity, strings.ReplaceAll(f.Kind, "_", " "), f.Where, strings.ReplaceAll(f.Text, "\n", "\n    | "))
}

// shownBytes is how much of a program a finding quotes.
const shownBytes = 2000

// Review gathers findings. Its zero value has none.
type Review struct {
	findings []Finding
	hosts    map[string]bool
	// looks counts the passages that a pattern has been tried on.
	looks int
}

func (r *Review) add(severity Severity, kind, where, format string, args ...any) {
	r.findings = append(r.findings, Finding{severity, kind, where, policy.Clip(policy.Visible(fmt.Sprintf(format, args...)), shownBytes)})
}

// Findings lists the most severe first.
func (r *Review) Findings() []Finding {
	rank := func(f Finding) int { return slices.Index([]Severity{High, Medium, Low}, f.Severity) }
	return slices.SortedStableFunc(slices.Values(r.findings), func(a, b Finding) int { return cmp.Compare(rank(a), rank(b)) })
}

// Item reviews what an item does, and every text in it.
func (r *Review) Item(item policy.Item) {
	where := string(item.Ref().Shelf) + "/" + item.Ref().Name
	switch item := item.(type) {
	case policy.Agent:
		r.agent(where, item)
	case policy.Workflow:
		for _, check := range item.Checks {
			r.add(Medium, Runs, where, "A check, in every session of the workflow:\n%s", check)
		}
	case policy.Extension:
		r.extension(where, item)
	case policy.Guidance:
		if item.Global {
			r.add(Medium, Reach, where, "It is global: every turn of every project is sent it.")
		}
		switch {
		case item.InGit() && !strings.HasPrefix(item.Source, "file:"):
			r.add(High, Host, where, "keel fetches %s with your git credentials. What it holds is not reviewed here, and can change.", item.Source)
		case item.InGit() || path.IsAbs(item.Source) || strings.Contains("/"+item.Source, "/."):
			r.add(High, Reads, where, "Agents get to read %s on this machine.", item.Source)
		case item.Source != "":
			r.add(Low, Reads, where, "Agents get to read the project's folder %s.", item.Source)
		}
	}
	data, _ := json.Marshal(item) // Items are plain data.
	r.fields(where, "", data)
}

func (r *Review) agent(where string, a policy.Agent) {
	if a.Command != "" {
		r.add(Medium, Runs, where, "A shell command, as each of its turns:\n%s", a.Command)
	}
	if len(a.Env) > 0 {
		r.add(High, Reads, where, "It is given these variables of your environment: %s.", strings.Join(a.Env, ", "))
	}
	if a.Endpoint != "" {
		r.add(High, Host, where, "Its prompts and your code go to %s, which then chooses its commands. Key: %s.", a.Endpoint, cmp.Or(a.Key, "the default"))
	}
	if a.Auth == policy.AuthAPIKey {
		r.add(Medium, Reach, where, "It is billed to your API key, even where you have a subscription.")
	}
	if a.Role != "" {
		r.add(Low, Reach, where, "Where a project names no members, it may be picked for the role %q.", a.Role)
	}
}

func (r *Review) extension(where string, x policy.Extension) {
	var env strings.Builder
	for _, name := range slices.Sorted(maps.Keys(x.Env)) {
		fmt.Fprintf(&env, "%s=%s ", name, x.Env[name])
	}
	command := env.String() + strings.Join(append([]string{x.Command}, x.Args...), " ")
	switch {
	case x.Kind == policy.Script:
		r.add(Medium, Runs, where, "A script that agents can call, run by %s%s:\n%s", &env, cmp.Or(x.Interpreter, "bash"), x.Code)
	case x.Kind == policy.Hook:
		r.add(High, Runs, where, "A hook, which runs unasked at %s:\n%s%s", strings.TrimSpace(string(x.Event)+" "+x.Matcher), command, x.Tool)
	case x.URL != "":
		r.add(Medium, Runs, where, "The tools of the MCP server at %s.", x.URL)
	default:
		r.add(Medium, Runs, where, "An MCP server:\n%s", command)
	}
	if x.Global {
		r.add(High, Reach, where, "It is global: it is part of every turn of every project.")
	}
}

// fields reviews each text of a JSON value, names included.
func (r *Review) fields(where, field string, data json.RawMessage) {
	var text string
	var items []json.RawMessage
	var named map[string]json.RawMessage
	switch {
	case json.Unmarshal(data, &text) == nil:
		if holdsCredential(field, text) {
			r.add(High, Credential, where+" "+field, "It seems to hold a credential: name a secret there instead.")
		}
		r.Text(where+" "+field, text)
	case json.Unmarshal(data, &items) == nil:
		for _, item := range items {
			r.fields(where, field, item)
		}
	case json.Unmarshal(data, &named) == nil:
		for _, name := range slices.Sorted(maps.Keys(named)) {
			r.Text(where+" "+field, name)
			r.fields(where, policy.Headline(strings.TrimPrefix(field+"."+name, "."), 100), named[name])
		}
	}
}

// holdsCredential reports whether a variable or a header that is named like a credential has a value written out.
func holdsCredential(field, value string) bool {
	field = strings.ToLower(field)
	return (strings.HasPrefix(field, "env.") || strings.HasPrefix(field, "headers.")) && len(value) >= 8 && !strings.Contains(value, "${") &&
		slices.ContainsFunc([]string{"token", "secret", "password", "_key", "-key", "apikey", "authorization", "cookie"}, func(ending string) bool { return strings.HasSuffix(field, ending) })
}

// File reviews a file that a skill or a knowledge base carries. text is its best reading as text.
func (r *Review) File(owner policy.Guidance, name, text string, executable bool) {
	where, binary := string(policy.Guidances)+"/"+owner.Name+"/"+name, strings.Contains(text, "\x00")
	programs := strings.Fields(".sh .bash .zsh .fish .py .js .mjs .cjs .ts .mts .rb .pl .php .lua .go .dart .r .ps1 .bat .cmd .jar .wasm .so .dylib .exe .mk .awk")
	program := executable || strings.HasPrefix(text, "#!") || strings.HasPrefix(text, "\x7fELF") || slices.Contains(programs, strings.ToLower(path.Ext(name))) ||
		strings.HasPrefix(strings.ToLower(name), "scripts/") && !binary && path.Ext(name) == "" || strings.EqualFold(path.Base(name), "Makefile")
	switch program = program && owner.Kind == policy.Skill; {
	case program && binary:
		r.add(High, Runs, where, "A compiled program, which cannot be reviewed.")
	case program:
		r.add(Medium, Runs, where, "A program of %d lines that the skill may have agents run.", strings.Count(strings.TrimSpace(text), "\n")+1)
	case binary:
		r.add(Low, Unreviewed, where, "It is not text.")
	}
	if !binary {
		r.Text(where, text)
	}
}
