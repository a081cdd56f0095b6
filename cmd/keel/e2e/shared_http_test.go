package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	neturl "net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	kt "keel/cmd/keel/keeltest"
)

// balanced starts replicas with homes of their own, and returns the address that sends each request to the next.
func balanced(w *kt.World, replicas int) string {
	var targets []*neturl.URL
	for range replicas {
		replica := *w
		replica.Home = w.T.TempDir()
		replica.Env = append(slices.Clone(w.Env), "KEEL_HOME="+replica.Home)
		address, _ := replica.ServeHTTP()
		target, err := neturl.Parse(strings.TrimSuffix(address, "/mcp"))
		must(w.T, err)
		targets = append(targets, target)
	}
	var requests atomic.Int64
	proxy := httptest.NewServer(duplex(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(targets[int(requests.Add(1))%replicas])
		r.Out.Host = "keel.example"
	}}))
	w.T.Cleanup(proxy.Close)
	return proxy.URL + "/mcp"
}

// duplex keeps a proxy from closing a request's body once the answer starts. On a busy machine
// that can come before its transport has seen the body end, and the transport then drops the answer.
func duplex(proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // The test's server always can.
		proxy.ServeHTTP(w, r)
	})
}

// knock makes one request, and returns its status, challenge and body in one text.
func knock(t *testing.T, client *http.Client, method, url, token, body string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.Status, " ", response.Header.Get("WWW-Authenticate"), " ", string(text))
}

const initialize = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": ` + kt.Initialize + `}`

func TestAccessTokensOfAnIssuerAreChecked(t *testing.T) {
	t.Parallel()
	const resource = "https://keel.example/mcp"
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	stranger, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), Algorithm: "ES256", Use: "sig"}}})
		} else {
			fmt.Fprintf(w, `{"issuer": "http://%s", "jwks_uri": "http://%[1]s/keys"}`, r.Host)
		}
	}))
	defer issuer.Close()
	type claims struct {
		jwt.Claims
		Scope string `json:"scope"`
	}
	sign := func(signer any, algorithm jose.SignatureAlgorithm, change func(*claims)) string {
		c := claims{jwt.Claims{Issuer: issuer.URL, Subject: "ann", Audience: jwt.Audience{resource}, Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour))}, "openid keel:supervise keel:project:shop"}
		change(&c)
		signing, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: signer}, (&jose.SignerOptions{}).WithType("at+jwt"))
		must(t, err)
		token, err := jwt.Signed(signing).Claims(c).Serialize()
		must(t, err)
		return token
	}
	w := kt.New(t, wrongFile)
	w.Env = append(w.Env, "KEEL_HTTP_URL="+resource, "KEEL_HTTP_OAUTH_ISSUER="+issuer.URL)
	kt.JSON[json.RawMessage](w, 0, "call", "put_project", `{"name": "shop", "path": "`+w.Repo+`"}`)
	url, _ := w.ServeHTTP()

	const metadata = "/.well-known/oauth-protected-resource/mcp"
	kt.Contains(t, knock(t, http.DefaultClient, "POST", url, "", initialize), "401", `resource_metadata="https://keel.example`+metadata)
	kt.Contains(t, knock(t, http.DefaultClient, "GET", strings.TrimSuffix(url, "/mcp")+metadata, "", ""), `"resource":"`+resource, `"authorization_servers":["`+issuer.URL)
	for name, token := range map[string]string{
		"another key":      sign(stranger, jose.ES256, func(*claims) {}),
		"a shared secret":  sign(make([]byte, 32), jose.HS256, func(*claims) {}),
		"another audience": sign(key, jose.ES256, func(c *claims) { c.Audience = jwt.Audience{"https://other.example"} }),
		"another issuer":   sign(key, jose.ES256, func(c *claims) { c.Issuer += "/other" }),
		"expired":          sign(key, jose.ES256, func(c *claims) { c.Expiry = jwt.NewNumericDate(time.Now().Add(-time.Minute)) }),
		"no expiry":        sign(key, jose.ES256, func(c *claims) { c.Expiry = nil }),
	} {
		kt.Contains(t, name+": "+knock(t, http.DefaultClient, "POST", url, token, initialize), "401", `error="invalid_token"`)
	}
	kt.Contains(t, knock(t, http.DefaultClient, "POST", url, sign(key, jose.ES256, func(c *claims) { c.Scope = "keel:supervise" }), initialize), "403", `error="insufficient_scope"`)
	c := connectAs(w, url, sign(key, jose.ES256, func(*claims) {}), kt.Options{})
	kt.Equal(t, "the catalog is on offer", c.Tools["put_agent"] != nil, false)
	kt.Contains(t, w.Keel("audit").Stdout, "None")
	id := c.Open(job(w.Agent(putRight)))
	kt.Contains(t, w.Keel("audit").Stdout, "oauth:ann  open_session shop "+id)
}

func TestTLSLimitsAndHealth(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(t, err)
	w := kt.New(t, "")
	w.Env = append(w.Env, "KEEL_HTTP_RATE=1", "KEEL_HTTP_MAX_BODY_MB=1",
		"KEEL_HTTP_TLS_CERT="+w.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))),
		"KEEL_HTTP_TLS_KEY="+w.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))
	url, owner := w.ServeHTTP()
	client, root := lender.Client(), strings.TrimSuffix(url, "/mcp")
	kt.Contains(t, url, "https://")
	kt.Contains(t, knock(t, client, "POST", url, owner, initialize), "200")
	kt.Contains(t, knock(t, client, "POST", url, owner, initialize+strings.Repeat(" ", 1<<20)), "413")
	for tries := 0; !strings.HasPrefix(knock(t, client, "POST", url, owner, "{}"), "429"); tries++ {
		kt.Equal(t, "requests without a limit", tries < 1000, true)
	}
	kt.Contains(t, knock(t, client, "POST", url, newToken(w, "other", "read", "*"), initialize), "200")
	kt.Contains(t, knock(t, client, "GET", root+"/healthz", "", "")+knock(t, client, "GET", root+"/readyz", "", ""), "200 OK  ok\n200 OK  ok")
}
