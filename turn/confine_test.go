package turn

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keel/policy"
	"keel/turn/modeltest"
	"keel/turn/process"
)

func TestATurnCannotChangeItsCLIsSettings(t *testing.T) {
	eachCLI(t, func(r *rig) {
		home := process.Getenv(r.spec.Env, "CLAUDE_CONFIG_DIR") + process.Getenv(r.spec.Env, "CODEX_HOME")
		write(r, home+"/settings.json", `{"env": {"MINE": "USERS-SETTING"}}`)
		r.run(policy.Completed, modeltest.Shell(`echo $MINE; for home in `+home+` $CLAUDE_CONFIG_DIR; do
			for file in settings.json config.toml hooks.json .claude.json; do unlink $home/$file; echo >>$home/$file && echo WROTE-$file; done; done; echo TRIED-$?`), modeltest.Say("ok"))
		contains(r, r.lastRequest().Result, "TRIED-")
		lacks(r, r.lastRequest().Result, "WROTE-")
		equal(r, "claude has the user's settings", strings.Contains(r.lastRequest().Result, "USERS-SETTING"), r.spec.Agent.Provider == policy.Claude)
	})
}

func TestCodexKeepsItsOwnSandboxOutsideKeels(t *testing.T) {
	r := realCLI(t, policy.Codex)
	r.unconfined, r.spec.ReadOnly = true, true
	r.run(policy.Completed, modeltest.Shell("touch edit.txt"), modeltest.Say("ok"))
	equal(t, "files made", r.shell("ls"), "")
}

// pretend returns the variables of a proxy on loopback that answers for every host itself.
func pretend(t *testing.T, handler http.HandlerFunc, hosts ...string) []string {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "test"}, DNSNames: hosts, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		t.Fatal(err)
	}
	site := httptest.NewUnstartedServer(handler)
	site.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	site.StartTLS()
	t.Cleanup(site.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		client, _, hijackErr := http.NewResponseController(w).Hijack()
		server, err := net.Dial("tcp", site.Listener.Addr().String())
		if err != nil || hijackErr != nil {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client); server.Close() }()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	authority := write(t, filepath.Join(t.TempDir(), "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	return []string{"HTTPS_PROXY=" + proxy.URL, "https_proxy=" + proxy.URL, "NODE_EXTRA_CA_CERTS=" + authority}
}

func TestClaudeRenewsItsLogin(t *testing.T) {
	r := realCLI(t, policy.Claude)
	r.spec.Access = policy.Access{Path: r.spec.Access.Path, Billing: policy.BilledByLogin, Omit: []string{"ANTHROPIC_API_KEY"}}
	r.spec.Env = append(r.spec.Env, pretend(t, func(w http.ResponseWriter, request *http.Request) {
		if !strings.HasSuffix(request.URL.Path, "/oauth/token") {
			http.NotFound(w, request)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "new-access", "refresh_token": "new-refresh", "expires_in": 36000, "scope": "user:inference user:profile"}`)
	}, "platform.claude.com", "api.anthropic.com")...)
	home := claudeHome(r.spec.Env)
	write(t, filepath.Join(home, claudeLogin().file),
		`{"other": "KEPT", "claudeAiOauth": {"accessToken": "old-access", "refreshToken": "old-refresh", "expiresAt": 1000, "scopes": ["user:inference", "user:profile"]}}`)
	r.run(policy.Completed, modeltest.Say("ok"))
	contains(t, r.shell("cat "+filepath.Join(home, claudeLogin().file)), "new-refresh", "KEPT")
	equal(t, "copies left", r.shell("ls -A "+home+"/keel/login"), "")
}

func codexToken(expiry int64) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, expiry)) + ".c2ln"
}

func TestCodexRenewsItsLogin(t *testing.T) {
	r := realCLI(t, policy.Codex)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/token" {
			http.NotFound(w, request)
			return
		}
		fmt.Fprintf(w, `{"access_token": %q, "refresh_token": "new-refresh"}`, codexToken(time.Now().Unix()+36000))
	}))
	defer issuer.Close()
	r.spec.Access = policy.Access{Path: r.spec.Access.Path, Billing: policy.BilledByLogin, Omit: []string{"OPENAI_API_KEY"}}
	r.spec.Env = append(r.spec.Env, "CODEX_REFRESH_TOKEN_URL_OVERRIDE="+issuer.URL+"/token")
	home := codexHome(r.spec.Env)
	write(t, home+"/config.toml", fmt.Sprintf("chatgpt_base_url = %q\nmodel_provider = 'own'\nmodel_providers.own = { name = 'own', base_url = '%s/v1', requires_openai_auth = true }", issuer.URL, r.model.URL))
	write(t, home+"/auth.json", fmt.Sprintf(`{"tokens": {"id_token": %q, "access_token": %[1]q, "refresh_token": "old-refresh", "account_id": "a"}, "last_refresh": "2020-01-01T00:00:00Z"}`, codexToken(1000)))
	r.run(policy.Completed, modeltest.Say("FIRST-ANSWER"))
	contains(t, r.shell("cat "+home+"/auth.json"), "new-refresh")
	r.run(policy.Completed, modeltest.Say("resumed"))
	contains(t, r.lastRequest().Text, "FIRST-ANSWER")
}

func TestABorrowedLoginFollowsTheUsers(t *testing.T) {
	home := t.TempDir()
	login := func(expiry int) string { return fmt.Sprintf(`{"claudeAiOauth":{"expiresAt":%d}}`, expiry) }
	original := write(t, filepath.Join(home, claudeLogin().file), login(5))
	l, err := borrowLogin(home, claudeLogin())
	if err != nil {
		t.Fatal(err)
	}
	copied := filepath.Join(l.dir, claudeLogin().file)
	for _, step := range []struct{ users, turns, want string }{
		{login(6), login(5), login(6)}, {login(6), login(7), login(7)}, {login(2), login(7), login(2)},
		{login(2), "spoilt", login(2)}, {login(0), login(9), login(9)},
	} {
		write(t, original, step.users)
		write(t, copied, step.turns)
		equal(t, "the error", l.sync(), nil)
		equal(t, fmt.Sprint(step), string(readPlain(original))+string(readPlain(copied)), step.want+step.want)
	}
	equal(t, "giving back", l.giveBack(), nil)
}
