package config

import (
	"net"
	"net/url"
)

// HTTP guards the HTTP transport.
type HTTP struct {
	// Token is the owner's bearer token. Left empty, keel makes one and keeps it under Home.
	Token string `mapstructure:"token"`
	// Origins are the web origins, beside keel's own, whose pages may call it.
	Origins []string `mapstructure:"origins"`
	// URL is the MCP endpoint as clients know it.
	URL     string `mapstructure:"url"`
	TLSCert string `mapstructure:"tls_cert"`
	TLSKey  string `mapstructure:"tls_key"`
	// Proxy declares that a proxy in front has the TLS, and Sticky that it keeps a client on one replica.
	Proxy  bool `mapstructure:"proxy"`
	Sticky bool `mapstructure:"sticky"`
	// MaxBodyMB bounds a request, and Rate the requests that one caller makes in a second.
	MaxBodyMB int     `mapstructure:"max_body_mb"`
	Rate      float64 `mapstructure:"rate"`
	OAuth     OAuth   `mapstructure:"oauth"`
}

// OAuth names the authorization server whose access tokens keel takes.
type OAuth struct {
	Issuer string `mapstructure:"issuer"`
	// JWKSURL is needed only where the issuer has no OpenID discovery document.
	JWKSURL string `mapstructure:"jwks_url"`
}

// IsLoopback reports whether a host is this machine, to itself alone.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (h HTTP) check(need func(ok bool, key, want string)) {
	for key, address := range map[string]string{"http.url": h.URL, "http.oauth.issuer": h.OAuth.Issuer, "http.oauth.jwks_url": h.OAuth.JWKSURL} {
		need(address == "" || IsSafeURL(address), key, "an https URL with no password, or an http one on loopback")
	}
	need(h.URL != "" || !h.Proxy && h.OAuth.Issuer == "", "http.url", "the address that clients use, such as https://keel.example/mcp, since http.proxy or http.oauth.issuer is set")
	need(h.OAuth.JWKSURL == "" || h.OAuth.Issuer != "", "http.oauth.issuer", "set with http.oauth.jwks_url")
	need((h.TLSCert == "") == (h.TLSKey == ""), "http.tls_cert", "set together with http.tls_key")
	need(h.MaxBodyMB > 0 && h.MaxBodyMB <= 1024, "http.max_body_mb", "from 1 to 1024")
	need(h.Rate >= 1, "http.rate", "at least 1 request a second")
}

// IsSafeURL reports whether a credential may be sent to an address, which must hold none itself.
func IsSafeURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && u.User == nil &&
		(u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname()))
}
