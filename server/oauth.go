package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"keel/config"
	"keel/policy"
)

const (
	metadataPath = "/.well-known/oauth-protected-resource"
	issuerTime   = 10 * time.Second
)

// oauth is keel as an OAuth resource server. Nil is none.
type oauth struct {
	config.OAuth
	// ctx has the client for the issuer, and resource is the audience that a token has to name.
	ctx      context.Context
	resource *url.URL

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
}

func newOAuth(ctx context.Context, settings config.HTTP) *oauth {
	if settings.OAuth.Issuer == "" {
		return nil
	}
	resource, _ := url.Parse(settings.URL) // The settings were checked.
	return &oauth{OAuth: settings.OAuth, ctx: oidc.ClientContext(ctx, &http.Client{Timeout: issuerTime}), resource: resource}
}

// publish serves the metadata of RFC 9728 at both places where a client looks for it.
func (o *oauth) publish(routes *http.ServeMux) {
	if o == nil {
		return
	}
	metadata := &oauthex.ProtectedResourceMetadata{
		Resource: o.resource.String(), ResourceName: "keel", AuthorizationServers: []string{o.Issuer},
		ScopesSupported: []string{policy.RoleRead.Scope(), policy.RoleSupervise.Scope()}, BearerMethodsSupported: []string{"header"},
	}
	routes.Handle(metadataPath, auth.ProtectedResourceMetadataHandler(metadata))
	routes.Handle(metadataPath+"/", auth.ProtectedResourceMetadataHandler(metadata))
}

// challenge is what WWW-Authenticate adds, so that a client finds the issuer.
func (o *oauth) challenge() string {
	if o == nil {
		return ""
	}
	at := url.URL{Scheme: o.resource.Scheme, Host: o.resource.Host, Path: metadataPath + strings.TrimSuffix(o.resource.Path, "/")}
	return fmt.Sprintf(", resource_metadata=%q, scope=%q", at.String(), policy.RoleSupervise.Scope())
}

// verify checks a JWT's signature, issuer, audience and time, and reads its scopes.
func (o *oauth) verify(ctx context.Context, raw string) (policy.Caller, error) {
	verifier, err := o.keys()
	if err != nil {
		slog.Error("reach the OAuth issuer", "error", err)
		return policy.Caller{}, err
	}
	var claims struct {
		Scope string `json:"scope"`
	}
	token, err := verifier.Verify(ctx, raw)
	if err == nil {
		err = token.Claims(&claims)
	}
	if ctx.Err() != nil {
		return policy.Caller{}, ctx.Err()
	} else if err != nil || token.Subject == "" {
		return policy.Caller{}, refusal{http.StatusUnauthorized, "invalid_token", fmt.Sprintf("The access token is not one of %s for %s with a subject: %v", o.Issuer, o.resource, err)}
	}
	caller, granted := policy.CallerOf(token.Subject, strings.Fields(claims.Scope))
	if !granted {
		return caller, refusal{http.StatusForbidden, "insufficient_scope", "The access token needs the scope keel:read, keel:supervise or keel:person, and keel:project:NAME or keel:project:*."}
	}
	return caller, nil
}

// keys asks the issuer at the first token, so that keel starts while that is down.
func (o *oauth) keys() (*oidc.IDTokenVerifier, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	checks := &oidc.Config{ClientID: o.resource.String(), SupportedSigningAlgs: []string{
		oidc.RS256, oidc.RS384, oidc.RS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.EdDSA,
	}}
	switch {
	case o.verifier != nil:
	case o.JWKSURL != "":
		o.verifier = oidc.NewVerifier(o.Issuer, oidc.NewRemoteKeySet(o.ctx, o.JWKSURL), checks)
	default:
		provider, err := oidc.NewProvider(o.ctx, o.Issuer)
		if err != nil {
			return nil, err
		}
		o.verifier = provider.Verifier(checks)
	}
	return o.verifier, nil
}
