package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	maxBodyBytes = 32 << 20
	// sessionIdle frees the state of a stateful client that vanished. It is above the longest wait.
	sessionIdle = 2 * time.Hour
)

// ListenAndServe speaks streamable HTTP on a loopback address until ctx ends.
// Once it listens, it tells ready the URL and where the token comes from.
func (s *Server) ListenAndServe(ctx context.Context, address string, ready func(url, tokenSource string)) error {
	supervisor, err := s.supervisor(ctx)
	if err != nil {
		return err
	}
	token, source, err := s.token()
	if err != nil {
		return err
	}
	listener, err := listenOnLoopback(address)
	if err != nil {
		return err
	}
	handler := streamable(func(*http.Request) *mcp.Server { return supervisor })
	web := webServer(guard(handler, s.Engine.Config.HTTP.Origins, func(*http.Request) string { return token }))
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	ready("http://"+listener.Addr().String()+"/mcp", source)
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// listenOnLoopback takes HOST:PORT, :PORT or PORT.
func listenOnLoopback(address string) (net.Listener, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%w: give an address such as 127.0.0.1:7420", err)
	}
	if host = cmp.Or(host, "127.0.0.1"); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address, and keel has no TLS: listen on 127.0.0.1:%s, behind a tunnel or a proxy", host, port)
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func webServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
}

// streamable serves both the stateless protocol and the stateful ones at one address.
func streamable(server func(*http.Request) *mcp.Server) http.Handler {
	stateless := mcp.NewStreamableHTTPHandler(server, &mcp.StreamableHTTPOptions{Stateless: true, MaxRequestBodyBytes: maxBodyBytes, PropagateRequestCancellation: true})
	stateful := mcp.NewStreamableHTTPHandler(server, &mcp.StreamableHTTPOptions{SessionTimeout: sessionIdle, MaxRequestBodyBytes: maxBodyBytes})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= statelessVersion {
			stateless.ServeHTTP(w, r)
		} else {
			stateful.ServeHTTP(w, r)
		}
	})
}

// guard lets a request through only with the right token, and from no foreign web page.
// An empty token lets nothing through. The SDK checks the Host header, against DNS rebinding.
func guard(next http.Handler, origins []string, tokenFor func(*http.Request) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin, want := r.Header.Get("Origin"), tokenFor(r)
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		listed := origin != "" && slices.Contains(origins, origin)
		if listed {
			shareWith(origin, w.Header(), r)
		}
		switch {
		case origin != "" && origin != "http://"+r.Host && !listed:
			http.Error(w, "This origin may not call keel. Add it to the setting http.origins.", http.StatusForbidden)
		case listed && r.Method == http.MethodOptions: // A browser asks first, and sends no token then.
			w.WriteHeader(http.StatusNoContent)
		case want == "" || !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(given), []byte(want)) != 1:
			w.Header().Set("WWW-Authenticate", `Bearer realm="keel"`)
			http.Error(w, "Send the header Authorization: Bearer TOKEN. keel says at start-up where its token is.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// shareWith sets the headers without which a browser would keep a page from calling keel.
func shareWith(origin string, header http.Header, r *http.Request) {
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Expose-Headers", "Mcp-Session-Id")
	header.Add("Vary", "Origin")
}

// token returns the configured token, or the one in keel's home, which it makes on first use.
func (s *Server) token() (token, source string, err error) {
	cfg := s.Engine.Config
	if cfg.HTTP.Token != "" {
		return cfg.HTTP.Token, "the setting http.token", nil
	}
	path := filepath.Join(cfg.Home, "http-token")
	if err := createOnce(path, rand.Text()+"\n"); err != nil {
		return "", "", err
	}
	data, err := os.ReadFile(path)
	if token = strings.TrimSpace(string(data)); token == "" && err == nil {
		err = fmt.Errorf("%s is empty: delete it, and keel makes a new token", path)
	}
	return token, path, err
}

// createOnce writes a private file whole, unless it exists, even if two processes try at once.
func createOnce(path, content string) error {
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(draft, []byte(content), 0o600)); err != nil {
		return err
	}
	if err := os.Link(draft, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
