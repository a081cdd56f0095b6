package process

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keel/config/pattern"
	"keel/config/scrub"
)

// recorded lists the variables that a session keeps. A final * stands for any ending.
const recorded = `
	PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LANGUAGE LC_* XDG_* CI
	SSH_AUTH_SOCK DBUS_SESSION_BUS_ADDRESS GNUPGHOME
	HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
	SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NIX_SSL_CERT_FILE

	GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM GIT_SSH GIT_SSH_COMMAND GIT_SSL_CAINFO GIT_SSL_CAPATH
	GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GH_HOST GH_CONFIG_DIR GITHUB_API_URL

	CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH
	SDKROOT DEVELOPER_DIR HOMEBREW_PREFIX NIX_PATH NIX_PROFILES ASDF_* MISE_*
	DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG

	GOROOT GOPATH GOBIN GOCACHE GOMODCACHE GOTMPDIR GOENV GOFLAGS GOTOOLCHAIN GOEXPERIMENT GOMAXPROCS
	GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE GOVCS CGO_*
	NODE_EXTRA_CA_CERTS NODE_OPTIONS NODE_USE_ENV_PROXY NVM_DIR NVM_BIN FNM_DIR VOLTA_HOME PNPM_HOME BUN_INSTALL
	COREPACK_HOME COREPACK_NPM_REGISTRY YARN_CACHE_FOLDER YARN_REGISTRY YARN_NPM_REGISTRY_SERVER PLAYWRIGHT_BROWSERS_PATH
	NPM_CONFIG_* npm_config_registry npm_config_cache npm_config_userconfig npm_config_cafile npm_config_store_dir
	VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION PIP_* POETRY_HOME POETRY_CACHE_DIR
	UV_CACHE_DIR UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_NATIVE_TLS UV_OFFLINE UV_PYTHON UV_PYTHON_INSTALL_DIR
	JAVA_HOME JAVA_OPTS JAVA_TOOL_OPTIONS MAVEN_HOME M2_HOME MAVEN_OPTS MAVEN_ARGS GRADLE_HOME GRADLE_USER_HOME GRADLE_OPTS
	SDKMAN_DIR ANDROID_HOME DOTNET_ROOT GEM_HOME GEM_PATH RBENV_ROOT
	CARGO_HOME CARGO_HTTP_* CARGO_NET_* RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS RUSTC_WRAPPER

	CLAUDE_CONFIG_DIR CLAUDE_CODE_MAX_RETRIES CLAUDE_CODE_CLIENT_CERT ANTHROPIC_BASE_URL ANTHROPIC_MODEL ANTHROPIC_DEFAULT_*
	CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_FOUNDRY
	CLAUDE_CODE_SKIP_BEDROCK_AUTH CLAUDE_CODE_SKIP_VERTEX_AUTH CLAUDE_CODE_SKIP_FOUNDRY_AUTH
	ANTHROPIC_BEDROCK_BASE_URL AWS_REGION AWS_DEFAULT_REGION
	ANTHROPIC_VERTEX_BASE_URL ANTHROPIC_VERTEX_PROJECT_ID CLOUD_ML_REGION VERTEX_REGION_*
	ANTHROPIC_FOUNDRY_BASE_URL ANTHROPIC_FOUNDRY_RESOURCE
	CODEX_HOME CODEX_CA_CERTIFICATE OPENAI_BASE_URL
	GEMINI_CLI_HOME GEMINI_MODEL GOOGLE_GEMINI_BASE_URL GOOGLE_GENAI_USE_VERTEXAI GOOGLE_VERTEX_BASE_URL GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION
	COPILOT_HOME COPILOT_MODEL COPILOT_GH_HOST COPILOT_OFFLINE COPILOT_PKG_CACHE_HOME
	COPILOT_PROVIDER_BASE_URL COPILOT_PROVIDER_TYPE COPILOT_PROVIDER_WIRE_* COPILOT_PROVIDER_MODEL_ID COPILOT_PROVIDER_AZURE_API_VERSION
	COPILOT_PROVIDER_MAX_PROMPT_TOKENS COPILOT_PROVIDER_MAX_OUTPUT_TOKENS`

var (
	secretName = pattern.Lazy(`(?i)token|secret|passw|credential|key|_auth$`)
	// secretValue matches a URL's user part, with or without a scheme, and options such as -Dhttp.proxyPassword=x.
	secretValue = pattern.Lazy(`(?i)https?://[^/\s]*@|://[^/\s]*:[^/\s]*@|^[^/\s]+:[^/\s]+@|(passw\w*|token|secret|key)=`)
)

// Environment returns the part of environ that a session records, and that its
// turns and checks run with. It holds no secret, and no marker of the agent
// session that keel may have been started from. A bare PATH, such as desktop
// clients pass, is replaced by the login shell's. The variables that the user has named
// are kept whatever they hold.
func Environment(ctx context.Context, environ []string, named ...string) []string {
	var env []string
	for _, name := range allowedNames(environ) {
		if value := Getenv(environ, name); !secretValue().MatchString(value) {
			env = append(env, name+"="+value)
		}
	}
	for _, name := range named {
		if entry := name + "=" + Getenv(environ, name); slices.Contains(environ, entry) && !slices.Contains(env, entry) {
			env = append(env, entry)
		}
	}
	if path := Getenv(env, "PATH"); isBare(path) {
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
		env = append(env, "PATH="+loginPath(ctx, env, path))
	}
	return env
}

// Withheld names the variables that [Environment] leaves out only because their
// value holds a password, such as a proxy's URL with credentials.
func Withheld(environ []string) []string {
	return slices.DeleteFunc(allowedNames(environ), func(name string) bool {
		return !secretValue().MatchString(Getenv(environ, name))
	})
}

// IsSecret reports whether a variable's name or value looks like that of a credential.
func IsSecret(name, value string) bool {
	return secretName().MatchString(name) || secretValue().MatchString(value)
}

// Credentials lists those in a variable. Of a URL, only the password is one.
func Credentials(name, value string) (found []string) {
	if secretName().MatchString(name) && scrub.Distinct(value) && !filepath.IsAbs(value) {
		found = append(found, value)
	}
	return append(found, scrub.Credentials(value)...)
}

// Hide has the credentials among those variables kept out of all output.
func Hide(environ, names []string) {
	for _, name := range names {
		for _, credential := range Credentials(name, Getenv(environ, name)) {
			scrub.Hide(name, credential)
		}
	}
}

func allowedNames(environ []string) []string {
	patterns := strings.Fields(recorded)
	var names []string
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if slices.ContainsFunc(patterns, func(pattern string) bool {
			prefix, open := strings.CutSuffix(pattern, "*")
			return name == pattern || open && strings.HasPrefix(name, prefix) && !secretName().MatchString(name)
		}) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

const systemPath = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

func isBare(path string) bool {
	system := filepath.SplitList(systemPath + ":/usr/games:/usr/local/games:/snap/bin:/opt/homebrew/bin")
	return !slices.ContainsFunc(filepath.SplitList(path), func(dir string) bool { return !slices.Contains(system, dir) })
}

// loginPath returns the login shell's PATH, followed by the given one.
func loginPath(ctx context.Context, env []string, path string) string {
	if path == "" {
		path = systemPath
	}
	shell := Getenv(env, "SHELL")
	if shell == "" {
		shell = defaultShell
	}
	// Version managers set PATH in the files of interactive shells, which may also print banners.
	// A shell that fails or hangs prints no PATH, and the given one stands.
	var printed strings.Builder
	_, _ = Run(ctx, Spec{
		Path:    shell,
		Args:    []string{"-i", "-l", "-c", "echo; /usr/bin/env"},
		Dir:     "/",
		Env:     append(slices.Clip(env), "PATH="+path),
		Stdout:  &printed,
		Timeout: 5 * time.Second,
	})
	login := Getenv(strings.Split(printed.String(), "\n"), "PATH")
	var dirs []string
	for _, dir := range filepath.SplitList(login + ":" + path) {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}
