package extend

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/config/scrub"
	"keel/policy"
	"keel/turn/chat"
	"keel/turn/process"
)

// serverLife bounds a server whose turn should somehow never end.
const serverLife = 7 * 24 * time.Hour

// overStdio starts a server, which lives until end is called or ctx ends.
func (s Site) overStdio(ctx context.Context, x policy.Extension) (_ mcp.Transport, end func() string, err error) {
	l, err := s.prepare(ctx, x)
	if err != nil {
		return nil, nil, err
	}
	stdin, requests, err := os.Pipe()
	replies, stdout, otherErr := os.Pipe()
	if err := errors.Join(err, otherErr); err != nil {
		l.close()
		return nil, nil, err
	}
	stderr := &process.Excerpt{Limit: maxStderr / 2}
	scrubbed := scrub.NewWriter(stderr)
	// Results are scrubbed once they are decoded.
	l.Path, l.Args, l.Timeout, l.Raw = x.Command, x.Args, serverLife, true
	l.Stdin, l.Stdout, l.Stderr = stdin, &messagesOnly{to: stdout}, scrubbed

	ctx, stop := context.WithCancel(ctx)
	lastWords := make(chan string, 1)
	go func() {
		exit, err := process.Run(ctx, l.Spec)
		_ = errors.Join(scrubbed.Flush(), stdin.Close(), stdout.Close())
		l.close()
		if err == nil {
			err = fmt.Errorf("%s exited with status %d", x.Command, exit.Code)
		} else if ctx.Err() != nil {
			lastWords <- shown(stderr)
			return
		}
		lastWords <- strings.TrimSpace(err.Error() + "\n" + shown(stderr))
	}()
	return &mcp.IOTransport{Reader: replies, Writer: requests, MaxLineLength: maxMessage}, sync.OnceValue(func() string {
		stop()
		_ = errors.Join(replies.Close(), requests.Close()) // Output that nobody reads would hold the run up.
		return <-lastWords
	}), nil
}

// messagesOnly drops the lines that are no JSON object. Many servers print a banner or a log there, and other clients bear it.
type messagesOnly struct {
	to              io.Writer
	within, message bool
}

func (m *messagesOnly) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if !m.within {
			m.message = piece[0] == '{'
		}
		if m.within = piece[len(piece)-1] != '\n'; m.message {
			if _, err := m.to.Write(piece); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (s Site) overHTTP(ctx context.Context, x policy.Extension) (_ mcp.Transport, end func() string, err error) {
	values, err := s.Vault.Values(ctx, x)
	if err != nil {
		return nil, nil, err
	}
	address, err := url.Parse(policy.Fill(x.URL, func(name string) string {
		return strings.ReplaceAll(url.QueryEscape(values[name]), "+", "%20")
	}))
	if err != nil {
		return nil, nil, err
	}
	base, err := chat.Transport(s.Env)
	if err != nil {
		return nil, nil, err
	}
	sender := credentialed{base, address, http.Header{}}
	for name, value := range x.Headers {
		sender.header.Set(name, policy.Fill(value, func(name string) string { return values[name] }))
	}
	transport := &mcp.StreamableClientTransport{
		Endpoint: address.String(), HTTPClient: &http.Client{Transport: sender}, DisableStandaloneSSE: true, MaxEventSize: maxMessage,
	}
	return transport, func() string { base.CloseIdleConnections(); return "" }, nil
}

// credentialed adds an integration's headers. It lets no redirect take them, or a call's arguments, elsewhere.
type credentialed struct {
	base    http.RoundTripper
	address *url.URL
	header  http.Header
}

func (c credentialed) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != c.address.Scheme || r.URL.Host != c.address.Host {
		return nil, fmt.Errorf("it redirects to %s://%s, which keel does not follow: set url to that address", r.URL.Scheme, r.URL.Host)
	}
	r = r.Clone(r.Context())
	maps.Copy(r.Header, c.header)
	response, err := c.base.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessage)
	}
	return response, err
}
