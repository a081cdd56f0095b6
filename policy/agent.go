package policy

// Provider names the program that runs an agent's turns.
type Provider string

// The providers that keel can drive.
const (
	Claude   Provider = "claude"
	Codex    Provider = "codex"
	Gemini   Provider = "gemini"
	OpenCode Provider = "opencode"
	Copilot  Provider = "copilot"
	// API is keel's own agent loop, on an OpenAI-compatible endpoint.
	API    Provider = "api"
	Custom Provider = "custom"
	// Manual runs nothing: the caller takes the prompt and submits the result.
	Manual Provider = "manual"
)

// Providers lists them all.
func Providers() []Provider {
	return []Provider{Claude, Codex, Gemini, OpenCode, Copilot, API, Custom, Manual}
}

// Auth is the user's choice of who pays for an agent's turns.
type Auth string

// The choices of Auth. Left empty, the CLI's login is used, and an API key only where there is none.
const (
	AuthLogin  Auth = "login"
	AuthAPIKey Auth = "api_key"
)

// Auths lists them all.
func Auths() []Auth { return []Auth{AuthLogin, AuthAPIKey} }

// Agent is a reusable identity.
type Agent struct {
	Handle   string   `json:"handle"`
	Role     string   `json:"role,omitempty"`
	Prompt   string   `json:"prompt,omitempty"`
	Provider Provider `json:"provider,omitempty"`
	Model    string   `json:"model,omitempty"`
	Effort   string   `json:"effort,omitempty"`
	// Command is the shell command of the custom provider.
	Command  string   `json:"command,omitempty"`
	Auth     Auth     `json:"auth,omitempty"`
	Guidance []string `json:"guidance,omitempty"`
	// Extensions names its script tools, hooks and integrations.
	Extensions []string `json:"extensions,omitempty"`
	// Env names further variables of the opener's environment that a custom command is given.
	Env []string `json:"env,omitempty"`
	// Endpoint is the api provider's preset or URL, and Key the name of the variable or secret that holds its key.
	Endpoint string `json:"endpoint,omitempty"`
	Key      string `json:"key,omitempty"`
	// Window is the size of that model's context, in tokens.
	Window int `json:"window,omitempty"`
	// NoTools says that it has no tool calling, and answers with whole files.
	NoTools bool `json:"no_tools,omitempty"`
	// Fallbacks are the agents whose provider and model take over, in order, during a rate limit or an outage.
	Fallbacks []string `json:"fallbacks,omitempty"`
}

// MinWindow is the smallest context that the api provider works in, in tokens.
const MinWindow = 4096

// Billing says how a turn's cost comes about.
type Billing string

// The kinds of Billing.
const (
	// BilledByLogin is the CLI's own login. It may be a subscription, so cost is an estimate.
	BilledByLogin Billing = "login"
	BilledByKey   Billing = "api_key"
	// BilledToNoKey is an endpoint that is sent no key, such as a local one.
	BilledToNoKey Billing = "none"
	// BilledElsewhere is a custom command, whose cost keel cannot see.
	BilledElsewhere Billing = "unknown"
)

// Access is how a session reaches its agent's CLI, settled when it opens.
type Access struct {
	Path    string  `json:"path,omitempty"`
	Billing Billing `json:"billing"`
	// Secrets names the variables that turns need and that are never stored.
	Secrets []string `json:"secrets,omitempty"`
	// InVault says that the api provider's key is one of keel's secrets, and no variable.
	InVault bool `json:"in_vault,omitempty"`
	// Omit names recorded variables that turns must not see, since they belong to a key that was left out.
	Omit []string `json:"omit,omitempty"`
	// Notice tells the user when a key was used or left out.
	Notice string `json:"notice,omitempty"`
}
