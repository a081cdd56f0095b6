package server

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/config"
	"keel/engine"
	"keel/engine/extend"
	"keel/tools"
)

// turnEndpoint serves each running turn its own tools, on loopback. The turn's URL
// and token say whose tools they are, so no argument can name another session.
type turnEndpoint struct {
	server *Server

	mu   sync.Mutex
	web  *http.Server
	root string
	open map[string]*openTurn
}

type openTurn struct {
	token string
	// mcp is made at the turn's first request, off the path to its spawn.
	mcp func() *mcp.Server
}

// Open implements [engine.Endpoint].
func (t *turnEndpoint) Open(turn engine.Turn) (url, token string, closeTurn func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.listen(); err != nil {
		return "", "", nil, err
	}
	offered, call, err := tools.Served(turn)
	if err != nil {
		return "", "", nil, err
	}
	var server *mcp.Server
	var once sync.Once
	path, opened := "/turns/"+strings.ToLower(rand.Text()), &openTurn{token: rand.Text()}
	opened.mcp = func() *mcp.Server {
		once.Do(func() { server = turnServer(offered, call, turn.Kit) })
		return server
	}
	t.open[path] = opened
	return t.root + path, opened.token, func() {
		t.mu.Lock()
		delete(t.open, path)
		t.mu.Unlock()
		if once.Do(func() {}); server != nil {
			for session := range server.Sessions() {
				go session.Close()
			}
		}
	}, nil
}

// SystemMap implements [engine.Endpoint].
func (*turnEndpoint) SystemMap(e *engine.Engine) (string, error) {
	offered, err := tools.Offered(e)
	return tools.SystemMap(offered), err
}

func turnServer(offered []tools.Tool, call tools.Call, kit *extend.Kit) *mcp.Server {
	server := mcp.NewServer(implementation(), &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}, SetCacheable: keepPrivate})
	callOf := func(context.Context, *mcp.CallToolRequest) (tools.Call, error) { return call, nil }
	addTools(server, offered, callOf)
	addKit(server, kit, offered, callOf)
	return server
}

func (t *turnEndpoint) listen() error {
	if t.web != nil {
		return nil
	}
	listener, _, err := listen(":0", config.HTTP{})
	if err != nil {
		return err
	}
	handler := streamable(func(r *http.Request) *mcp.Server { return t.find(r).mcp() }, config.HTTP{MaxBodyMB: t.server.Engine.Config.HTTP.MaxBodyMB}, false)
	t.web = webServer(guard(handler, func(r *http.Request) string { return t.find(r).token }))
	t.root, t.open = "http://"+listener.Addr().String(), map[string]*openTurn{}
	go t.web.Serve(listener) //nolint:errcheck // It ends when it is closed.
	return nil
}

// find returns the request's turn, or one with no token and no server.
func (t *turnEndpoint) find(r *http.Request) *openTurn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if turn := t.open[r.URL.Path]; turn != nil {
		return turn
	}
	return &openTurn{mcp: func() *mcp.Server { return nil }}
}

func (t *turnEndpoint) close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.web == nil {
		return nil
	}
	return t.web.Close()
}
