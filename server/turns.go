package server

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/config"
	"keel/engine"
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
func (t *turnEndpoint) Open(turn engine.Turn) (engine.Door, error) {
	offered, call, err := tools.Served(turn)
	if err != nil {
		return engine.Door{}, err
	}
	door, _, err := t.serve(func() *mcp.Server {
		server := turnServer(offered, calling(call, nil))
		addKit(server, turn.Kit, offered, calling(call, nil))
		return server
	})
	return door, err
}

// Reserve implements [engine.Endpoint].
func (t *turnEndpoint) Reserve(foreseen engine.Turn) (engine.Door, error) {
	listed, _, err := tools.Served(foreseen)
	if err != nil {
		return engine.Door{}, err
	}
	door, server, err := t.serve(func() *mcp.Server {
		return turnServer(listed, calling(tools.Call{}, errors.New("this turn has not begun")))
	})
	door.Admit = func(turn engine.Turn) bool {
		offered, call, err := tools.Served(turn)
		if err != nil || !slices.EqualFunc(listed, offered, func(a, b tools.Tool) bool { return a.Name == b.Name }) {
			return false
		}
		addHandlers(server(), offered, calling(call, nil))
		addKit(server(), turn.Kit, offered, calling(call, nil))
		return true
	}
	return door, err
}

func calling(call tools.Call, refusal error) callMaker {
	return func(context.Context, *mcp.CallToolRequest) (tools.Call, error) { return call, refusal }
}

// serve gives a server its URL and token, and returns the function that makes it once.
func (t *turnEndpoint) serve(build func() *mcp.Server) (engine.Door, func() *mcp.Server, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.listen(); err != nil {
		return engine.Door{}, nil, err
	}
	var server *mcp.Server
	var once sync.Once
	path, opened := "/turns/"+strings.ToLower(rand.Text()), &openTurn{token: rand.Text()}
	opened.mcp = func() *mcp.Server {
		once.Do(func() { server = build() })
		return server
	}
	t.open[path] = opened
	return engine.Door{URL: t.root + path, Token: opened.token, Close: func() {
		t.mu.Lock()
		delete(t.open, path)
		t.mu.Unlock()
		if once.Do(func() {}); server != nil {
			for session := range server.Sessions() {
				go session.Close()
			}
		}
	}}, opened.mcp, nil
}

// SystemMap implements [engine.Endpoint].
func (*turnEndpoint) SystemMap(e *engine.Engine) (string, error) {
	offered, err := tools.Offered(e)
	return tools.SystemMap(offered), err
}

func turnServer(offered []tools.Tool, callOf callMaker) *mcp.Server {
	server := mcp.NewServer(implementation(), &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}, SetCacheable: keepPrivate})
	addTools(server, offered, callOf)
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
