// Package config reads keel's settings from a file, KEEL_* variables and flags
// into one struct, and checks them once.
package config

import (
	"time"
)

// Config holds every setting. A key's variable is its name in capitals, with
// KEEL_ in front and underscores for dots.
type Config struct {
	// File is the file that was read, if any.
	File string `mapstructure:"config"`
	// Home holds all state.
	Home string `mapstructure:"home"`
	// DatabaseURL puts the store in PostgreSQL. It may hold a password.
	DatabaseURL string `mapstructure:"database_url"`
	// Ephemeral runs jobs inside this process, for its own sessions only.
	Ephemeral bool     `mapstructure:"ephemeral"`
	LogLevel  string   `mapstructure:"log_level"`
	Toolsets  []string `mapstructure:"toolsets"`
	ReadOnly  bool     `mapstructure:"read_only"`
	// Provider and Auth apply to agents that set none.
	Provider  string    `mapstructure:"default_provider"`
	Auth      string    `mapstructure:"auth"`
	Providers Providers `mapstructure:"providers"`
	Prices    []Price   `mapstructure:"prices"`
	Limits    Limits    `mapstructure:"limits"`
	Worker    Worker    `mapstructure:"worker"`
	HTTP      HTTP      `mapstructure:"http"`
	GitHub    GitHub    `mapstructure:"github"`
	Secrets   Secrets   `mapstructure:"secrets"`

	Confinement Confinement `mapstructure:"confinement"`
	Apps        Apps        `mapstructure:"apps"`
	Preview     Preview     `mapstructure:"preview"`
	Notify      Notify      `mapstructure:"notify"`
	Retention   Retention   `mapstructure:"retention"`
	// MinerModel is the model of `keel mine`. OllamaURL and OpenAIBaseURL say where those two services are.
	MinerModel    string `mapstructure:"miner_model"`
	OllamaURL     string `mapstructure:"ollama_url"`
	OpenAIBaseURL string `mapstructure:"openai_base_url"`
	// EmbedModel, if set, has questions to the ledger ranked by meaning too, through EmbedEndpoint.
	EmbedModel     string `mapstructure:"embed_model"`
	EmbedEndpoint  string `mapstructure:"embed_endpoint"`
	IngestMaxPages int    `mapstructure:"ingest_max_pages"`
	// RecordSessions has what a session settles added to the ledger on its branch.
	RecordSessions bool `mapstructure:"record_sessions"`
	// PassEnv names variables that turns and checks get, beside the allow-list. Sessions store their values.
	PassEnv []string `mapstructure:"pass_env"`
	// CallTime is how long a slow call may take before it becomes a task for wait. Zero is 20 s.
	CallTime time.Duration `mapstructure:"call_time"`
	// MaxTests and MaxSeconds cap a preflight or a verdict that sets no cap itself. Zero is none.
	MaxTests   int `mapstructure:"max_tests"`
	MaxSeconds int `mapstructure:"max_seconds"`
}

// Providers says where the agent CLIs are, when PATH does not.
type Providers struct {
	Claude   Program `mapstructure:"claude"`
	Codex    Program `mapstructure:"codex"`
	Gemini   Program `mapstructure:"gemini"`
	OpenCode Program `mapstructure:"opencode"`
	Copilot  Program `mapstructure:"copilot"`
	API      API     `mapstructure:"api"`
}

// API is what an agent of the api provider runs on, if it names no endpoint itself.
type API struct {
	Endpoint string `mapstructure:"endpoint"`
	Model    string `mapstructure:"model"`
	// Key is the name of a variable or a secret.
	Key    string `mapstructure:"key"`
	Window int    `mapstructure:"window"`
}

// Program is an installed executable.
type Program struct {
	Path string `mapstructure:"path"`
}

// Price is a model's price in USD per million tokens, for CLIs that report no cost.
type Price struct {
	Model      string  `mapstructure:"model"`
	Input      float64 `mapstructure:"input"`
	Output     float64 `mapstructure:"output"`
	CacheRead  float64 `mapstructure:"cache_read"`
	CacheWrite float64 `mapstructure:"cache_write"`
}

// Limits are each session's defaults. Only a person may pass the first three.
type Limits struct {
	BudgetUSD float64 `mapstructure:"budget_usd"`
	Turns     int     `mapstructure:"turns"`
	Tokens    int64   `mapstructure:"tokens"`
	Repairs   int     `mapstructure:"repairs"`
	// SessionTurns, ProjectTurns and ProviderTurns are how many turns may run at once.
	SessionTurns  int           `mapstructure:"parallel_per_session"`
	ProjectTurns  int           `mapstructure:"parallel_per_project"`
	ProviderTurns int           `mapstructure:"parallel_per_provider"`
	TurnTimeout   time.Duration `mapstructure:"turn_timeout"`
	Silence       time.Duration `mapstructure:"silence"`
	CheckTimeout  time.Duration `mapstructure:"check_timeout"`
	// Backoff is the first wait after an overloaded provider. It doubles each time.
	Backoff time.Duration `mapstructure:"backoff"`
}

// Worker tunes the process that runs jobs.
type Worker struct {
	// Name and Labels are an enrolled worker's, and Drain is how long its jobs may take to end once it is told to stop.
	Name   string        `mapstructure:"name"`
	Labels []string      `mapstructure:"labels"`
	Drain  time.Duration `mapstructure:"drain"`

	Concurrency int `mapstructure:"concurrency"`
	// Spares bounds the CLIs that wait for a turn that is not yet due, and likewise the worktrees.
	Spares int `mapstructure:"spares"`
	// Idle is how long a worker that keel started stays with nothing to do.
	Idle time.Duration `mapstructure:"idle"`
	// Lease is how long a worker may stall before its jobs go to another.
	Lease time.Duration `mapstructure:"lease"`
}

// Apps says where apps keep their tables and are deployed, and caps what they use.
type Apps struct {
	DatabaseURL string `mapstructure:"database_url"`
	// APIURL and AnonKey are how a page reaches that database.
	APIURL     string `mapstructure:"api_url"`
	AnonKey    string `mapstructure:"anon_key"`
	VercelURL  string `mapstructure:"vercel_url"`
	VercelTeam string `mapstructure:"vercel_team"`
	// Deploys and PreviewHours are monthly. Zero allows none.
	Deploys      int     `mapstructure:"deploys_per_month"`
	PreviewHours float64 `mapstructure:"preview_hours_per_month"`
}

// Confinement tunes the sandbox of turns, checks and scripts.
type Confinement struct {
	Enabled bool `mapstructure:"enabled"`
	// Writable may be written, beside the worktree and the caches. Hidden cannot be read, beside keel's own files.
	Writable []string `mapstructure:"writable"`
	Hidden   []string `mapstructure:"hidden"`
}

// Preview tunes the previews of web apps.
type Preview struct {
	// Chromium is the browser's path, when PATH does not have one.
	Chromium string `mapstructure:"chromium"`
	// AllowHosts are the hosts that a previewed page may reach beside its own.
	AllowHosts []string `mapstructure:"allow_hosts"`
	// Idle is how long a preview stays after its last use, and Max how many each process keeps.
	Idle time.Duration `mapstructure:"idle"`
	Max  int           `mapstructure:"max"`
}

// GitHub says where pull requests go, when the remote's host does not.
type GitHub struct {
	APIURL string `mapstructure:"api_url"`
}

// Secrets says where the key is that secrets are encrypted with.
type Secrets struct {
	// Keyring keeps a new key in the system keyring, where there is one, and not in a file.
	Keyring bool `mapstructure:"keyring"`
	// Key is an age key to use in place of keel's own, for machines that share a store.
	Key string `mapstructure:"key"`
}

// The variables by which a CI job gives a secret its value, and grants that value.
const (
	SecretPrefix = "KEEL_SECRET_"
	GrantPrefix  = "KEEL_GRANT_"
)

func defaults() Config {
	return Config{
		Secrets:  Secrets{Keyring: true},
		LogLevel: "warn", Confinement: Confinement{Enabled: true},
		Apps: Apps{Deploys: 50, PreviewHours: 200}, RecordSessions: true,
		Limits: Limits{
			BudgetUSD: 20, Turns: 50, Tokens: 5_000_000, Repairs: 3, SessionTurns: 16, ProjectTurns: 16, ProviderTurns: 16,
			TurnTimeout: time.Hour, Silence: 10 * time.Minute, CheckTimeout: 30 * time.Minute, Backoff: 15 * time.Second,
		},
		Notify: Notify{Timeout: 10 * time.Second}, Retention: Retention{SessionDays: 30, CacheDays: 7},
		Preview: Preview{Idle: 10 * time.Minute, Max: 4},
		HTTP:    HTTP{MaxBodyMB: 32, Rate: 1000},
		Worker:  Worker{Drain: 10 * time.Minute, Concurrency: 48, Spares: 4, Idle: 5 * time.Minute, Lease: 15 * time.Second},
	}
}
