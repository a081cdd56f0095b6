package extend

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zalando/go-keyring"
	"pgregory.net/rapid"

	"keel/config"
	"keel/policy"
	"keel/store/storetest"
)

func TestTheKeyStaysInTheKeyring(t *testing.T) {
	keyring.MockInit() // It is in memory, and no test here reaches a bus.
	s, desktop := storetest.Open(t), []string{"DBUS_SESSION_BUS_ADDRESS=none"}
	vault := func(secrets config.Secrets) (*Vault, string) {
		home := t.TempDir()
		return NewVault(config.Config{Home: home, Secrets: secrets}, s, desktop), filepath.Join(home, "secrets", "key")
	}
	first, file := vault(config.Secrets{Keyring: true})
	if first.Set(t.Context(), policy.Supervisor, "A", "", "a-value-1") == nil {
		t.Error("a supervisor set a secret")
	} else if err := first.Set(t.Context(), policy.Person, "A", "", "a-value-1"); err != nil {
		t.Fatal(err)
	} else if _, err := os.Stat(file); err == nil {
		t.Error("the key is in a file too")
	}
	key, _ := first.keys.own(t.Context())
	for secrets, readable := range map[config.Secrets]bool{{Keyring: true}: true, {Key: key.text}: true, {}: false} {
		other, _ := vault(secrets)
		if value, err := other.Own(t.Context(), "A"); (value == "a-value-1") != readable || (err == nil) != readable {
			t.Errorf("another home with %+v reads %q, %v", secrets, value, err)
		}
	}

	keyring.MockInitWithError(os.ErrPermission)
	locked, file := vault(config.Secrets{Keyring: true})
	if err := locked.Set(t.Context(), policy.Person, "B", "", "a-value-2"); err != nil {
		t.Fatal(err)
	} else if _, err := os.Stat(file); err != nil {
		t.Error("with no keyring, the key belongs in a file:", err)
	}
	if err := locked.Conceal(t.Context()); err == nil || !strings.Contains(err.Error(), "A cannot be read") || strings.Contains(err.Error(), "B cannot") {
		t.Error("only A should be out of reach:", err)
	}
}

func TestDefuseKeepsNoTokenAndChangesNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		token := rapid.StringMatching(`(sk-|ghp_)?[a-z][0-9][A-Za-z0-9]{18,30}`).Draw(t, "token")
		key := rapid.StringMatching(`[A-Z][A-Z_]{0,40}`).Draw(t, "key")
		given := policy.Extension{
			Name:    rapid.StringMatching(`[a-z0-9][a-z0-9_]{0,31}`).Draw(t, "name"),
			Env:     map[string]string{key: rapid.SampledFrom([]string{"", "Bearer ", `{"a": "`, "https://u:"}).Draw(t, "before") + token, "max_tokens": "4096", "dir": "/srv/data"},
			Headers: map[string]string{key: "Bearer " + token, "accept": "application/json"},
			URL:     "https://mcp.example/v1/" + token + "/mcp?" + key + "=" + token + "&v=2",
			Args:    []string{"-y", "@scope/server@1.2.3", "--from", "git+https://example.com/x@0123456789abcdef0123", "--key-file", "/etc/key.pem"},
		}
		x, secrets, err := Defuse(given)
		again, more, _ := Defuse(x)
		shown := x.Receiver().Shown
		if err != nil || len(secrets) != 4 || len(x.Needs()) != 4 || strings.Contains(shown, token) || len(more) > 0 || again.Receiver() != x.Receiver() {
			t.Fatalf("%v, %q and then %q in %s", err, secrets, more, shown)
		}
		for _, kept := range []string{"4096", "/srv/data", "application/json", "Bearer ${", "https://mcp.example/v1/${", "&v=2"} {
			if !strings.Contains(shown, kept) {
				t.Fatalf("%s is missing from %s", kept, shown)
			}
		}
		given.Args = strings.Fields(fmt.Sprintf(rapid.SampledFrom([]string{"%s", "--key=%s", "--token %s", "redis://:%s@db"}).Draw(t, "args"), token))
		if _, _, err := Defuse(given); err == nil {
			t.Fatalf("%q passed", given.Args)
		}
	})
}

func TestAGuardThatRunsTheWorktreesScriptIsExposed(t *testing.T) {
	for command, want := range map[string]string{
		"./guard.sh": "./guard.sh", `cat | A=1 python3 -u "hooks/guard.py"`: "hooks/guard.py", "true && node guard.js": "guard.js",
		`"$CLAUDE_PROJECT_DIR"/guard.sh`: "", "bash ~/guard.sh; /bin/true": "", "! grep -q x src/a.go": "", "sh -c true": "", "": "",
	} {
		if got := Exposed(policy.Extension{Kind: policy.Hook, Command: command}); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
