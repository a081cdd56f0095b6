package github

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseRemoteReadsEveryForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Repository{
			Host:  rapid.SampledFrom([]string{"github.com", "shop.ghe.com", "git.example.com", "alias"}).Draw(t, "host"),
			Owner: rapid.StringMatching(`[A-Za-z0-9][\w-]{0,8}`).Draw(t, "owner"),
			Name:  rapid.StringMatching(`\.?[\w-]{1,6}(\.js|\.github\.io)?`).Draw(t, "name"),
		}
		form := rapid.SampledFrom([]string{
			"https://%s/", "https://user:secret@%s:443/", "http://%s/", "git://%s/", "ssh://git@%s/", "ssh://git@%s:2222/", "git@%s:", "git@%s:/", "%s:",
		}).Draw(t, "form")
		host := rapid.SampledFrom([]string{want.Host, strings.ToUpper(want.Host)}).Draw(t, "spelling")
		remote := fmt.Sprintf(form, host) + want.Owner + "/" + want.Name + rapid.SampledFrom([]string{"", "/", ".git", ".git/"}).Draw(t, "end")
		if got, err := ParseRemote(remote); got != want {
			t.Fatalf("%s: got %v, %v", remote, got, err)
		}
	})
}

func TestAPIOfARemote(t *testing.T) {
	for remote, want := range map[string]string{
		"ssh://git@ssh.github.com:443/o/r":  "https://api.github.com",
		"https://www.github.com/o/r":        "https://api.github.com",
		"shop@shop.ghe.com:o/r.git":         "https://api.shop.ghe.com",
		"https://git.example.com:8443/o/r":  "https://git.example.com:8443/api/v3",
		"https://github.com.example/o/r":    "https://github.com.example/api/v3",
		"https://github.com@other.test/o/r": "https://other.test/api/v3",
	} {
		if repo, err := ParseRemote(remote); apiOf(repo.Host) != want {
			t.Errorf("%s: got %s, %v", remote, apiOf(repo.Host), err)
		}
	}
	for _, remote := range []string{"", "/srv/r.git", "../o/r", "file:///o/r", "https://u:secret@host/group/sub/r", "https://host/o/..", "https://u:secret@%/o/r"} {
		if _, err := ParseRemote(remote); !errors.Is(err, ErrNotGitHub) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", remote, err)
		}
	}
}

// tokenFor only chooses a token. It sends nothing.
func tokenFor(t *testing.T, address string, chosen bool, env ...string) string {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	found, err := findToken(t.Context(), u, chosen, env)
	if err != nil && !errors.Is(err, ErrNoToken) {
		t.Fatal(err)
	}
	return found.value
}

func TestATokenGoesOnlyToItsHost(t *testing.T) {
	const (
		public, server = "https://api.github.com", "https://git.example.com/api/v3"
		both           = "GH_TOKEN=public GH_ENTERPRISE_TOKEN=enterprise"
		workflow       = "GITHUB_TOKEN=job GITHUB_SERVER_URL=https://git.example.com"
	)
	for _, c := range []struct {
		api       string
		chosen    bool
		env, want string
	}{
		{public, false, both + " GITHUB_TOKEN=second", "public"},
		{public, false, "GH_TOKEN= GITHUB_TOKEN=second", "second"},
		{public, true, "GH_ENTERPRISE_TOKEN=enterprise GH_HOST=github.com", ""},
		{"https://api.shop.ghe.com", false, both, "public"},
		{server, false, both, ""},
		{server, false, both + " GH_HOST=other.example.com", ""},
		{server, false, both + " GH_HOST=Git.Example.com", "enterprise"},
		{server, true, both, "enterprise"},
		{server, true, "GH_TOKEN=public", ""},
		{server, false, workflow, "job"},
		{public, false, workflow, ""},
		{"https://localhost/api/v3", false, both, ""},
	} {
		if got := tokenFor(t, c.api, c.chosen, strings.Fields(c.env)...); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTokenFromGh(t *testing.T) {
	gh, err := exec.LookPath("gh")
	if err != nil {
		t.Skip("gh is not on PATH")
	}
	home := t.TempDir()
	for name, content := range map[string]string{"config.yml": `version: "1"`, "hosts.yml": "git.example.com:\n  oauth_token: stored\n  user: test\n"} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env := []string{"PATH=" + filepath.Dir(gh), "HOME=" + home, "GH_CONFIG_DIR=" + home, "GH_NO_UPDATE_NOTIFIER=1", "GH_TELEMETRY=0", "GH_ENTERPRISE_TOKEN=unbound"}
	for host, want := range map[string]string{"git.example.com": "stored", "other.example.com": ""} {
		if got := tokenFor(t, apiOf(host), false, env...); got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
}
