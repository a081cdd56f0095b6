package turn

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"keel/turn/process"
)

// codexSettings is the part of the user's config.toml that holds in keel's turns: which
// model answers, and where the login is kept. Its MCP servers and trusted folders do not.
type codexSettings struct {
	Model       string                   `toml:"model,omitempty"`
	Effort      string                   `toml:"model_reasoning_effort,omitempty"`
	Provider    string                   `toml:"model_provider,omitempty"`
	Providers   map[string]codexProvider `toml:"model_providers,omitempty"`
	BaseURL     string                   `toml:"openai_base_url,omitempty"`
	ChatGPTURL  string                   `toml:"chatgpt_base_url,omitempty"`
	Credentials string                   `toml:"cli_auth_credentials_store,omitempty"`
}

type codexProvider struct {
	Name           string            `toml:"name,omitempty"`
	BaseURL        string            `toml:"base_url,omitempty"`
	WireAPI        string            `toml:"wire_api,omitempty"`
	Query          map[string]string `toml:"query_params,omitempty"`
	UsesLogin      bool              `toml:"requires_openai_auth,omitempty"`
	EnvKey         string            `toml:"env_key,omitempty"`
	Token          string            `toml:"experimental_bearer_token,omitempty"`
	Headers        map[string]string `toml:"http_headers,omitempty"`
	EnvHeaders     map[string]string `toml:"env_http_headers,omitempty"`
	RequestRetries *int              `toml:"request_max_retries,omitempty"`
	StreamRetries  *int              `toml:"stream_max_retries,omitempty"`
	IdleTimeoutMS  *int              `toml:"stream_idle_timeout_ms,omitempty"`
}

func codexHome(env []string) string {
	return cmp.Or(process.Getenv(env, "CODEX_HOME"), filepath.Join(process.Getenv(env, "HOME"), ".codex"))
}

func readCodexSettings(env []string) (codexSettings, error) {
	var settings codexSettings
	path := filepath.Join(codexHome(env), "config.toml")
	if !filepath.IsAbs(path) {
		return settings, nil
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = toml.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &settings)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return settings, fmt.Errorf("read codex's settings in %s: %w; correct that file", path, err)
	}
	maps.DeleteFunc(settings.Providers, func(name string, _ codexProvider) bool { return name != settings.Provider })
	return settings, nil
}

// hasOwnProvider reports whether the user sends codex to a service that its login does not pay for.
func (s codexSettings) hasOwnProvider() bool {
	return s.Provider != "" && s.Provider != "openai" && !s.Providers[s.Provider].UsesLogin
}

// keyNames lists the variables that the model provider reads.
func (s codexSettings) keyNames() []string {
	provider := s.Providers[s.Provider]
	return items(append(slices.Sorted(maps.Values(provider.EnvHeaders)), provider.EnvKey))
}

// hideSecrets moves the provider's literal token and headers into the variables
// that it returns, because the settings become arguments, which anyone can list.
func (s codexSettings) hideSecrets() (env []string, err error) {
	provider, defined := s.Providers[s.Provider]
	exposed := process.IsSecret("", provider.BaseURL) || process.IsSecret("", s.BaseURL)
	for name, value := range provider.Query {
		exposed = exposed || process.IsSecret(name, value)
	}
	if exposed {
		return nil, errors.New("the URL of codex's model provider holds a credential, which would show in the process list: pass it as a key or a header")
	}
	if !defined {
		return nil, nil
	}
	hide := func(value string) string {
		name := fmt.Sprint(codexSecretVar, len(env))
		env = append(env, name+"="+value)
		return name
	}
	if provider.Token != "" && provider.EnvKey == "" {
		provider.EnvKey = hide(provider.Token)
	}
	headers := map[string]string{}
	for header, value := range provider.Headers {
		headers[header] = hide(value)
	}
	maps.Copy(headers, provider.EnvHeaders)
	provider.Token, provider.Headers, provider.EnvHeaders = "", nil, headers
	s.Providers[s.Provider] = provider
	return env, nil
}
