package server

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keel/config"
)

// allowOrigins lets no foreign web page through. The SDK checks the Host header, against DNS rebinding.
func allowOrigins(next http.Handler, settings config.HTTP) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin := r.Header.Get("Origin")
		listed := origin != "" && slices.Contains(settings.Origins, origin)
		if listed {
			shareWith(origin, w.Header(), r)
		}
		own := cmp.Or(settings.URL, map[bool]string{false: "http://", true: "https://"}[r.TLS != nil]+r.Host) + "/"
		switch {
		case origin != "" && !strings.HasPrefix(own, origin+"/") && !listed:
			http.Error(w, "This origin may not call keel. Add it to the setting http.origins.", http.StatusForbidden)
		case listed && r.Method == http.MethodOptions: // A browser asks first, and sends no token then.
			w.WriteHeader(http.StatusNoContent)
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
	header.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, WWW-Authenticate")
	header.Add("Vary", "Origin")
}

func bearerOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// sameToken is false for an empty token.
func sameToken(given, want string) bool {
	return want != "" && subtle.ConstantTimeCompare([]byte(given), []byte(want)) == 1
}

// guard lets a request through only with the one right token.
func guard(next http.Handler, tokenFor func(*http.Request) string) http.Handler {
	return allowOrigins(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sameToken(bearerOf(r), tokenFor(r)) {
			next.ServeHTTP(w, r)
		} else {
			refusal{status: http.StatusUnauthorized, text: sendToken}.write(w, nil)
		}
	}), config.HTTP{})
}

const sendToken = "Send the header Authorization: Bearer TOKEN. keel says at start-up where its own token is, and `keel token create` makes others."

// refusal is an answer to a request that is not let in.
type refusal struct {
	status int
	// code is OAuth's name for the error, if it has one.
	code, text string
}

func (f refusal) Error() string { return f.text }

func (f refusal) write(w http.ResponseWriter, oauth *oauth) {
	if f.status == http.StatusUnauthorized || f.code != "" {
		challenge := `Bearer realm="keel"` + oauth.challenge()
		if f.code != "" {
			challenge += fmt.Sprintf(", error=%q", f.code)
		}
		w.Header().Set("WWW-Authenticate", challenge)
	} else {
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, f.text, f.status)
}

// ownerToken returns the configured token, or the one in keel's home, which it makes on first use.
func (s *Server) ownerToken() (token, source string, err error) {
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
