package process

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestEnvironment(t *testing.T) {
	kept := strings.Fields(`PATH=/own/bin HOME=/home/u LC_ALL=C NO_PROXY=a,b https_proxy=http://127.0.0.1:3128 GOFLAGS=-mod=mod
		SSH_AUTH_SOCK=/s GIT_AUTHOR_EMAIL=u@example.com DOCKER_HOST=ssh://u@example.com ANTHROPIC_BASE_URL=http://127.0.0.1:1
		CLAUDE_CODE_SKIP_BEDROCK_AUTH=1 NPM_CONFIG_REGISTRY=https://example.com/@scope/`)
	withheld := strings.Fields(`ALL_PROXY=socks5://u:p@example.com GOPROXY=direct,https://token@example.com HTTP_PROXY=u:p@example.com:80
		JAVA_OPTS=-Dhttp.proxyPassword=p PIP_INDEX_URL=https://u:p@example.com/simple`)
	dropped := strings.Fields(`CLAUDECODE=1 CLAUDE_CODE_ENTRYPOINT=cli CLAUDE_CODE_EFFORT_LEVEL=max CODEX_SANDBOX=x CODEX_THREAD_ID=x
		ANTHROPIC_API_KEY=x GITHUB_TOKEN=x NPM_CONFIG__AUTH=x MISE_GITHUB_TOKEN=x GIT_DIR=/x GIT_INDEX_FILE=/x
		KEEL_DATABASE_URL=x npm_config_local_prefix=/x PYTHONPATH=/x`)
	environ := slices.Concat([]string{"HOME=/replaced"}, kept, withheld, dropped)

	slices.Sort(kept)
	if got := Environment(t.Context(), environ); !slices.Equal(got, kept) {
		t.Errorf("got  %q\nwant %q", got, kept)
	}
	if got := strings.Join(Withheld(environ), " "); got != "ALL_PROXY GOPROXY HTTP_PROXY JAVA_OPTS PIP_INDEX_URL" {
		t.Errorf("withheld: %s", got)
	}
}

func TestBarePathComesFromTheLoginShell(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(home+"/.profile", []byte("printf 'a banner'; PATH=/from/profile:$PATH"), 0o600); err != nil {
		t.Fatal(err)
	}
	for shell, found := range map[string]bool{"/bin/sh": true, "/bin/bash": true, "/missing": false} {
		path := Getenv(Environment(t.Context(), []string{"HOME=" + home, "SHELL=" + shell, "PATH=/usr/bin:/bin"}), "PATH")
		if strings.HasPrefix(path, "/from/profile:") != found || !strings.Contains(path, "/usr/bin") {
			t.Errorf("%s: PATH=%s", shell, path)
		}
	}
}
