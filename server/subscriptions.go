package server

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/engine"
	"keel/resources"
	"keel/store"
)

// notifyGap gathers a busy session's events into one notification.
const notifyGap = 25 * time.Millisecond

// subscriptions tells clients when a resource changes, whichever process changed it.
type subscriptions struct {
	ctx    context.Context
	engine *engine.Engine
	view   view
	server *mcp.Server

	mu      sync.Mutex
	watched map[string]*subscription
}

type subscription struct {
	version string
	clients []*mcp.ServerSession
}

// add also takes a resource that does not exist yet.
func (s *subscriptions) add(ctx context.Context, request *mcp.SubscribeRequest) error {
	if err := s.engine.Ready(ctx); err != nil {
		return err
	}
	changed, uri := s.engine.Store.Changed(), request.Params.URI
	version, err := s.version(ctx, uri)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watched == nil {
		s.watched = map[string]*subscription{}
		go s.watch(changed)
	}
	if s.watched[uri] == nil {
		s.watched[uri] = &subscription{version: version}
	}
	s.watched[uri].clients = append(s.watched[uri].clients, request.Session)
	return nil
}

func (s *subscriptions) version(ctx context.Context, uri string) (string, error) {
	e, err := s.view(ctx)
	if err != nil {
		return "", err
	}
	return resources.Version(ctx, e, uri)
}

func (s *subscriptions) remove(_ context.Context, request *mcp.UnsubscribeRequest) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sub := s.watched[request.Params.URI]; sub != nil {
		if i := slices.Index(sub.clients, request.Session); i >= 0 {
			sub.clients = slices.Delete(sub.clients, i, i+1)
		}
	}
	return nil
}

func (s *subscriptions) watch(changed <-chan struct{}) {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-changed:
		}
		<-time.After(notifyGap)
		changed = s.engine.Store.Changed()
		for uri, sub := range s.live() {
			version, err := s.version(s.ctx, uri)
			if version != sub.version && (err == nil || errors.Is(err, store.ErrNotFound)) {
				sub.version = version
				_ = s.server.ResourceUpdated(s.ctx, &mcp.ResourceUpdatedNotificationParams{URI: uri}) // It only logs.
			}
		}
	}
}

// live forgets the clients that left without unsubscribing, and returns what is still watched.
func (s *subscriptions) live() map[string]*subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	connected := slices.Collect(s.server.Sessions())
	maps.DeleteFunc(s.watched, func(_ string, sub *subscription) bool {
		sub.clients = slices.DeleteFunc(sub.clients, func(client *mcp.ServerSession) bool { return !slices.Contains(connected, client) })
		return len(sub.clients) == 0
	})
	return maps.Clone(s.watched)
}
