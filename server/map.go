package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/config"
	"keel/policy"
	"keel/resources"
	"keel/tools"
)

// appsExtension is the name of MCP Apps among a server's capabilities.
const appsExtension = "io.modelcontextprotocol/ui"

// appMeta is what MCP Apps reads under _meta.ui. With no csp there, a client lets the page reach nothing.
type appMeta struct {
	ResourceURI   string `json:"resourceUri,omitempty"`
	PrefersBorder bool   `json:"prefersBorder,omitempty"`
}

func addMap(server *mcp.Server) {
	meta := mcp.Meta{"ui": appMeta{PrefersBorder: true}}
	server.AddResource(&mcp.Resource{
		Meta: meta, URI: resources.MapURI, Name: "map", MIMEType: resources.App, Description: "A live page of the sessions, for clients that show MCP Apps.",
	}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Meta: meta, URI: resources.MapURI, MIMEType: resources.App, Text: resources.Map().HTML}}}, nil
	})
}

// mapMeta has a client show the map beside a tool's result. Each call gets a map of its own, so wait has none.
func mapMeta(tool tools.Tool) mcp.Meta {
	if tool.Name != "open_session" && tool.Name != "status" {
		return nil
	}
	return mcp.Meta{"ui": appMeta{ResourceURI: resources.MapURI}}
}

// ServeMap serves the map, and an MCP endpoint for it, on loopback until ctx ends. Its calls count as by's.
// It gives show a link that works once, and a new one whenever that has been used.
func (s *Server) ServeMap(ctx context.Context, port int, session string, by policy.Actor, show func(link string)) error {
	caller := policy.Caller{Name: policy.Owner, Role: policy.RoleSupervise, Projects: []string{policy.AllProjects}}
	if by == policy.Person {
		caller.Role = policy.RolePerson
	}
	supervisor, err := s.supervisor(ctx, caller)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w: give another --port, or none for a free one", err)
	}
	entrance := &mapEntrance{Token: rand.Text(), ReadOnly: s.Engine.Config.ReadOnly, show: func(key string) {
		// A browser sends no fragment, so the key is in no request line.
		fragment := url.Values{"key": {key}}
		if session != "" {
			fragment.Set("session", session)
		}
		show("http://" + listener.Addr().String() + "/#" + fragment.Encode())
	}}
	endpoint := streamable(func(*http.Request) *mcp.Server { return supervisor }, config.HTTP{MaxBodyMB: s.Engine.Config.HTTP.MaxBodyMB}, false)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", serveMapPage)
	routes.Handle("POST /enter", allowOrigins(entrance, config.HTTP{}))
	routes.Handle("/mcp", guard(endpoint, func(*http.Request) string { return entrance.Token }))
	web := webServer(routes)
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	entrance.renew()
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func serveMapPage(w http.ResponseWriter, _ *http.Request) {
	page := resources.Map()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", page.Policy+"; frame-ancestors 'none'; require-trusted-types-for 'script'")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, page.HTML) // The browser may have gone.
}

// mapEntrance trades a link's key for the token. A link stays in the browser's history,
// where an agent could read it, so its key is void by then.
type mapEntrance struct {
	Token    string `json:"token"`
	ReadOnly bool   `json:"read_only"`

	show func(key string)
	mu   sync.Mutex
	key  string
}

func (m *mapEntrance) renew() {
	m.key = rand.Text()
	m.show(m.key)
}

func (m *mapEntrance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !sameToken(bearerOf(r), m.key) {
		refusal{status: http.StatusUnauthorized, text: "A link works once. Open the newest one that keel map has printed."}.write(w, nil)
		return
	}
	m.renew()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(m) // The browser may have gone.
}
