package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/config"
)

const (
	// sessionIdle frees the state of a stateful client that vanished. It is above the longest wait.
	sessionIdle = 2 * time.Hour
	readyTime   = 2 * time.Second
)

// ListenAndServe speaks streamable HTTP until ctx ends, and meanwhile opens the scheduled sessions.
// Once it listens, it tells ready the URL and where the owner's token comes from.
func (s *Server) ListenAndServe(ctx context.Context, address string, ready func(url, tokenSource string)) error {
	settings := s.Engine.Config.HTTP
	listener, scheme, err := listen(address, settings)
	if err != nil {
		return err
	}
	defer listener.Close()
	s.Engine.WatchCheckouts()
	door, err := s.newDoor(ctx)
	if err != nil {
		return err
	}
	if !s.Engine.Config.ReadOnly {
		stop, err := s.Engine.KeepSchedules(ctx)
		if err != nil {
			return err
		}
		defer stop()
	}
	routes := http.NewServeMux()
	routes.Handle("/", allowOrigins(door, settings))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", s.readiness)
	door.oauth.publish(routes)
	web := webServer(routes)
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	ready(scheme+"://"+listener.Addr().String()+"/mcp", door.ownerSource)
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// readiness needs no token, so it says nothing of why the store cannot be used.
func (s *Server) readiness(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyTime)
	defer cancel()
	if s.Engine.Ready(ctx) != nil {
		http.Error(w, "The store cannot be used: run keel doctor.", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// listen takes HOST:PORT, :PORT or PORT. Beyond loopback, tokens must not travel in the clear.
func listen(address string, settings config.HTTP) (_ net.Listener, scheme string, err error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, "", fmt.Errorf("%w: give an address such as 127.0.0.1:7420", err)
	}
	if host = cmp.Or(host, "127.0.0.1"); !config.IsLoopback(host) && settings.TLSCert == "" && !settings.Proxy {
		return nil, "", fmt.Errorf("%s is not a loopback address, and tokens would travel in the clear: set http.tls_cert and http.tls_key, "+
			"or http.proxy if a proxy in front has the TLS, or listen on 127.0.0.1:%s", host, port)
	}
	if address = net.JoinHostPort(host, port); settings.TLSCert == "" {
		listener, err := net.Listen("tcp", address)
		return listener, "http", err
	}
	// Read for each connection, a renewed certificate needs no restart.
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(settings.TLSCert, settings.TLSKey)
		return &pair, err
	}
	if _, err := certificate(nil); err != nil {
		return nil, "", fmt.Errorf("read http.tls_cert and http.tls_key, which are PEM files: %w", err)
	}
	listener, err := tls.Listen("tcp", address, &tls.Config{GetCertificate: certificate, MinVersion: tls.VersionTLS12})
	return listener, "https", err
}

func webServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
}

// streamable serves both the stateless protocol and the stateful ones at one address. Where
// the next request may reach another replica, it keeps no state for the older versions either.
func streamable(server func(*http.Request) *mcp.Server, settings config.HTTP, replicated bool) http.Handler {
	// Behind a proxy on the same machine, the Host of a request is the public one.
	options := mcp.StreamableHTTPOptions{SessionTimeout: sessionIdle, MaxRequestBodyBytes: int64(settings.MaxBodyMB) << 20, DisableLocalhostProtection: settings.URL != ""}
	stateful := mcp.NewStreamableHTTPHandler(server, new(options))
	options.Stateless, options.PropagateRequestCancellation, options.SessionTimeout = true, true, 0
	stateless := mcp.NewStreamableHTTPHandler(server, &options)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if replicated || r.Header.Get("Mcp-Protocol-Version") >= statelessVersion {
			stateless.ServeHTTP(w, r)
		} else {
			stateful.ServeHTTP(w, r)
		}
	})
}
