package app

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"keel/engine/app/browser"
)

// front is a preview's one address. It stays the same while what is behind it is rebuilt.
type front struct {
	origin  string
	server  *http.Server
	handler atomic.Pointer[http.HandlerFunc]
	used    atomic.Pointer[time.Time]
}

func newFront() (*front, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	f := &front{origin: "http://" + listener.Addr().String()}
	f.server = &http.Server{Handler: f, ReadHeaderTimeout: 10 * time.Second}
	f.use()
	f.show(nil)
	go f.server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	return f, nil
}

func (f *front) close() { _ = f.server.Close() }

func (f *front) use() { f.used.Store(new(time.Now())) }

func (f *front) lastUse() time.Time { return *f.used.Load() }

func (f *front) show(handler http.HandlerFunc) { f.handler.Store(&handler) }

func wantsPage(r *http.Request) bool { return strings.Contains(r.Header.Get("Accept"), "text/html") }

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Any other name is a foreign site that has pointed its own at this machine.
	if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" && host != "localhost" {
		http.Error(w, "A preview answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
	} else if r.URL.Path == browser.RestPath {
		fmt.Fprint(w, `<!doctype html><link rel="icon" href="data:,">`)
	} else if handler := *f.handler.Load(); handler == nil {
		http.Error(w, "The app is being built, or its build failed.", http.StatusServiceUnavailable)
	} else {
		if wantsPage(r) { // A forgotten tab that polls keeps nothing alive.
			f.use()
		}
		handler(w, r)
	}
}

// files serves a folder, less its hidden files. For an app that routes in the browser, any other page is index.html.
func (f *front) files(root *os.Root, dir string, routes bool) error {
	site, err := fs.Sub(root.FS(), dir)
	if err != nil {
		return err
	}
	f.show(func(w http.ResponseWriter, r *http.Request) {
		name := path.Clean("/" + r.URL.Path)
		choices := []string{name, name + ".html", path.Join(name, "index.html")}
		if routes && wantsPage(r) {
			choices = append(choices, "/index.html")
		}
		w.Header().Set("Cache-Control", "no-store")
		for i, choice := range choices {
			if info, err := fs.Stat(site, choice[1:]); err != nil || !info.Mode().IsRegular() || strings.Contains(choice, "/.") {
				continue
			}
			if i == 2 && !strings.HasSuffix(r.URL.Path, "/") {
				http.Redirect(w, r, name+"/", http.StatusFound) // Its relative links start from the folder.
			} else {
				http.ServeFileFS(w, r, site, choice[1:])
			}
			return
		}
		http.NotFound(w, r)
	})
	return nil
}

// forward passes every request on to the project's own server.
func (f *front) forward(port int) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)})
	proxy.Transport = &http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: serveLimit}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
		http.Error(w, "The app's server does not answer.", http.StatusBadGateway)
	}
	f.show(proxy.ServeHTTP)
}
