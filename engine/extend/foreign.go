package extend

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"keel/config/pattern"
	"keel/policy"
	"keel/turn/process"
)

const (
	maxForeignFile  = 8 << 20
	maxForeignItems = 50
	maxForeignDepth = 64
)

// foreignFile is a client's list of MCP servers, or claude's settings.
type foreignFile struct {
	MCPServers map[string]foreignServer `json:"mcpServers"`
	// Servers is VS Code's name for them.
	Servers map[string]foreignServer `json:"servers"`
	Hooks   map[string][]struct {
		Matcher string
		Hooks   []struct {
			Type, Command string
			Timeout       float64
		}
	} `json:"hooks"`
}

type foreignServer struct {
	Type, Command, URL, HTTPURL, ServerURL, Description string
	Args                                                []scalar
	Env, Headers                                        map[string]scalar
	Disabled                                            bool
}

// A scalar is a string, though a file may have it as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if *s = scalar(data); data[0] == '"' {
		return json.Unmarshal(data, (*string)(s))
	}
	return nil
}

// Foreign is an extension of another program's file.
type Foreign struct {
	policy.Extension
	// Problem says why it cannot be taken over.
	Problem error
}

// ReadForeign reads the MCP servers and the Claude hooks of a file. The hooks come disabled. env gives variables such as HOME.
func ReadForeign(path string, env []string) (found []Foreign, err error) {
	file, err := parseForeign(path)
	if err != nil {
		return nil, fmt.Errorf("import %s: %w", path, err)
	}
	for _, servers := range []map[string]foreignServer{file.MCPServers, file.Servers} {
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			found = append(found, servers[name].convert(name, env))
		}
	}

	for _, event := range slices.Sorted(maps.Keys(file.Hooks)) {
		for _, group := range file.Hooks[event] {
			for _, hook := range group.Hooks {
				f := Foreign{Extension: policy.Extension{
					Name: fmt.Sprintf("claude-%s-%.3x", policy.Slug(event, 30), sha256.Sum256([]byte(group.Matcher+"\x00"+hook.Command))),
					Kind: policy.Hook, Description: "claude's " + policy.Headline(event, 40) + " hook", Event: EventOf(event), Command: hook.Command,
					TimeoutS: int(min(max(hook.Timeout, 0), 120)), Advisory: strings.HasPrefix(event, "Session"), Disabled: true,
				}}
				if f.Event.OnTool() {
					f.Matcher = group.Matcher
				}
				if f.Event == "" {
					f.Problem = fmt.Errorf("keel has no event like %.40q", event)
				} else if hook.Type != "command" {
					f.Problem = fmt.Errorf("only a command can be a hook, and its type is %.40q", hook.Type)
				}
				found = append(found, f)
			}
		}
	}
	if len(found) == 0 || len(found) > maxForeignItems {
		return nil, fmt.Errorf("import %s: it has %d entries under mcpServers, servers and hooks, and needs 1 to %d", path, len(found), maxForeignItems)
	}
	return found, nil
}

func parseForeign(path string) (file foreignFile, err error) {
	switch info, err := os.Stat(path); {
	case !filepath.IsAbs(path):
		return file, errors.New("the path is relative: give the whole path, from /")
	case err != nil:
		return file, err
	case !info.Mode().IsRegular() || info.Size() > maxForeignFile:
		return file, fmt.Errorf("it must be a JSON file of at most %d MB", maxForeignFile>>20)
	}
	data, err := os.ReadFile(path)
	text, isText := policy.Decode(data)
	if err != nil || !isText {
		return file, cmp.Or(err, errors.New("it is not text: save it as UTF-8"))
	}
	depth := 0
	for _, c := range text {
		if depth += strings.Count("{[", string(c)) - strings.Count("}]", string(c)); depth > maxForeignDepth {
			return file, fmt.Errorf("it is nested more than %d deep", maxForeignDepth)
		}
	}
	if data, err = hujson.Standardize([]byte(text + "\n")); err != nil {
		// The rest of the message may quote a credential.
		where, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return file, fmt.Errorf("it is not JSON, at %s", where)
	}
	return file, json.Unmarshal(data, &file)
}

// reference is how clients name a variable: ${NAME}, ${NAME:-default}, ${env:NAME} or ${input:id}.
var reference = pattern.Lazy(`\$\{(?:env:|input:)?([\w-]+)(?::-([^}]*))?\}`)

func (s foreignServer) convert(name string, env []string) Foreign {
	// Any variable that a session does not record is taken for a secret.
	expand := func(text scalar) string {
		return reference().ReplaceAllStringFunc(string(text), func(whole string) string {
			match := reference().FindStringSubmatch(whole)
			if known := cmp.Or(process.Getenv(env, match[1]), match[2]); known != "" && !process.IsSecret(match[1], known) {
				return known
			} else if match[1] == "workspaceFolder" {
				return "."
			}
			return "${" + policy.SecretName(match[1]) + "}"
		})
	}
	expandAll := func(given map[string]scalar) map[string]string {
		expanded := map[string]string{}
		for key, value := range given {
			expanded[key] = expand(value)
		}
		return expanded
	}
	f := Foreign{Extension: policy.Extension{
		Name: strings.ReplaceAll(policy.Slug(name, policy.MaxExtensionName), "__", "-"), Kind: policy.Integration, Description: s.Description, Disabled: s.Disabled,
	}}
	if f.URL = expand(scalar(cmp.Or(s.HTTPURL, s.URL, s.ServerURL))); f.URL != "" {
		f.Headers = expandAll(s.Headers)
	} else {
		f.Command, f.Env = expand(scalar(s.Command)), expandAll(s.Env)
		for _, arg := range s.Args {
			f.Args = append(f.Args, expand(arg))
		}
	}
	if strings.EqualFold(s.Type, "sse") {
		f.Problem = errors.New("keel speaks stdio and streamable HTTP, not the older SSE: most such servers also have an /mcp address")
	}
	return f
}
