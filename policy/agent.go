package policy

// Provider names the program that runs an agent's turns.
type Provider string

// The providers that keel can drive.
const (
	Claude Provider = "claude"
	Codex  Provider = "codex"
	Custom Provider = "custom"
	// Manual runs nothing: the caller takes the prompt and submits the result.
	Manual Provider = "manual"
)

// Auth is the user's choice of who pays for an agent's turns.
type Auth string

// The choices of Auth. Left empty, the CLI's login is used, and an API key only where there is none.
const (
	AuthLogin  Auth = "login"
	AuthAPIKey Auth = "api_key"
)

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
	// Env names further variables of the opener's environment that a custom command is given.
	Env []string `json:"env,omitempty"`
}

// Billing says how a turn's cost comes about.
type Billing string

// The kinds of Billing.
const (
	// BilledByLogin is the CLI's own login. It may be a subscription, so cost is an estimate.
	BilledByLogin Billing = "login"
	BilledByKey   Billing = "api_key"
	// BilledElsewhere is a custom command, whose cost keel cannot see.
	BilledElsewhere Billing = "unknown"
)

// Access is how a session reaches its agent's CLI, settled when it opens.
type Access struct {
	Path    string  `json:"path,omitempty"`
	Billing Billing `json:"billing"`
	// Secrets names the variables that turns need and that are never stored.
	Secrets []string `json:"secrets,omitempty"`
	// Omit names recorded variables that turns must not see, since they belong to a key that was left out.
	Omit []string `json:"omit,omitempty"`
	// Notice tells the user when a key was used or left out.
	Notice string `json:"notice,omitempty"`
}
