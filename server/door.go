package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/time/rate"

	"keel/engine"
	"keel/policy"
	"keel/store"
	"keel/tools"
)

const (
	// recheckEvery bounds how long a request or a stream outlives its token.
	recheckEvery = time.Second
	// burstSeconds is how many seconds' worth of requests a caller may make at once.
	burstSeconds = 10
)

// door finds who an HTTP request is from, and passes it to that caller's own MCP server.
// No session, subscription or task is shared between callers, since no server is.
type door struct {
	server             *Server
	ctx                context.Context
	owner, ownerSource string
	oauth              *oauth

	mu    sync.Mutex
	rooms map[string]*room
}

type room struct {
	http.Handler
	limiter *rate.Limiter
	// idle closes the room when nobody has come for as long as a session may idle.
	idle *time.Timer
}

func (s *Server) newDoor(ctx context.Context) (d *door, err error) {
	if _, err := tools.Offered(s.Engine); err != nil {
		return nil, err
	} else if err := s.Engine.Ready(ctx); err != nil {
		return nil, err
	}
	d = &door{server: s, ctx: ctx, oauth: newOAuth(ctx, s.Engine.Config.HTTP), rooms: map[string]*room{}}
	d.owner, d.ownerSource, err = s.ownerToken()
	return d, err
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := bearerOf(r)
	caller, err := d.identify(r.Context(), token)
	var entered *room
	if err == nil {
		entered, err = d.roomOf(r.Context(), caller)
	}
	if err == nil && !entered.limiter.Allow() {
		err = refusal{status: http.StatusTooManyRequests, text: fmt.Sprintf("This token may make %g requests a second (the setting http.rate): use wait rather than asking again and again.", entered.limiter.Limit())}
	}
	if err != nil {
		refused, known := errors.AsType[refusal](err)
		if !known {
			refused = refusal{status: http.StatusServiceUnavailable, text: "keel cannot check tokens just now: try again."}
		}
		refused.write(w, d.oauth)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer time.AfterFunc(recheckEvery, func() { d.recheck(ctx, token, entered, cancel) }).Stop()
	entered.ServeHTTP(w, r.WithContext(ctx))
}

// recheck ends a long request once its token is revoked or has expired.
func (d *door) recheck(ctx context.Context, token string, entered *room, end func()) {
	for tick := time.Tick(recheckEvery); ; {
		_, err := d.identify(ctx, token)
		if _, refused := errors.AsType[refusal](err); refused {
			end()
		}
		entered.idle.Reset(sessionIdle)
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func (d *door) identify(ctx context.Context, token string) (policy.Caller, error) {
	switch {
	case sameToken(token, d.owner):
		return policy.Caller{Name: policy.Owner}, nil
	case strings.HasPrefix(token, engine.TokenPrefix):
		caller, err := d.server.Engine.Authenticate(ctx, token)
		if errors.Is(err, store.ErrNotFound) {
			err = refusal{http.StatusUnauthorized, "invalid_token", "This token is unknown, revoked or expired: ask for a new one."}
		}
		return caller, err
	case token != "" && d.oauth != nil:
		return d.oauth.verify(ctx, token)
	}
	return policy.Caller{}, refusal{status: http.StatusUnauthorized, text: sendToken}
}

func (d *door) roomOf(ctx context.Context, caller policy.Caller) (*room, error) {
	key := caller.Key()
	d.mu.Lock()
	defer d.mu.Unlock()
	if known := d.rooms[key]; known != nil {
		known.idle.Reset(sessionIdle)
		return known, nil
	}
	cfg := d.server.Engine.Config
	life, end := context.WithCancel(d.ctx)
	server, err := d.server.supervisor(life, caller)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		end()
		return nil, err
	}
	replicated := cfg.DatabaseURL != "" && cfg.HTTP.Proxy && !cfg.HTTP.Sticky
	d.rooms[key] = &room{
		Handler: streamable(func(*http.Request) *mcp.Server { return server }, cfg.HTTP, replicated),
		limiter: rate.NewLimiter(rate.Limit(cfg.HTTP.Rate), int(cfg.HTTP.Rate*burstSeconds)),
		idle: time.AfterFunc(sessionIdle, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			delete(d.rooms, key)
			end()
		}),
	}
	return d.rooms[key], nil
}
