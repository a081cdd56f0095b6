// Package chat is a client of OpenAI-compatible endpoints: streamed completions,
// answers that are checked against a schema, and embeddings.
//
// It waits out short limits and outages, counts every request's tokens and
// cost, and says by an [*Error] why a request failed for good.
package chat

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"keel/policy"
	"keel/turn/process"
)

const (
	// requestLimit leaves time for a long answer of a local model.
	requestLimit = 30 * time.Minute
	maxResponse  = 64 << 20
	// A limit that lifts later than longestWait is the caller's to wait for.
	longestWait = 30 * time.Second
	firstWait   = 500 * time.Millisecond
	// blindTries is how often a request is sent if the service names no wait, and toldTries if it does.
	blindTries, toldTries = 3, 6
)

// Client asks one model. It serves one caller at a time.
type Client struct {
	Endpoint
	Model, Effort string
	// Prices, by model, take precedence over the service's own figure.
	Prices map[string]policy.Price
	// Spent is the usage of all requests so far.
	Spent policy.Usage
	// OnData hears that the service has sent something, OnSpend the new Spent, and OnRetry why a request is sent again.
	OnData  func()
	OnSpend func(policy.Usage)
	OnRetry func(why string)

	key string
	web *http.Client
	// formats are the ways to ask for JSON that the service has not refused.
	formats []string
}

// New returns a client of the agent's endpoint and model. key is the value that the
// endpoint's Key names, and env the environment whose proxy and CA file apply.
func New(agent policy.Agent, key string, env []string) (*Client, error) {
	endpoint, err := Resolve(agent)
	if err != nil {
		return nil, err
	}
	if key = strings.TrimSpace(key); endpoint.Key != "" && key == "" {
		return nil, &Error{Ending: policy.NotLoggedIn, Message: fmt.Sprintf("%s needs the key %s: set that variable where keel starts, or run `keel secret set %[2]s`", endpoint.Name, endpoint.Key)}
	}
	transport, err := Transport(env)
	return &Client{
		Endpoint: endpoint, Model: agent.Model, Effort: agent.Effort, key: key, formats: []string{"json_schema", "json_object", ""},
		OnData: func() {}, OnSpend: func(policy.Usage) {}, OnRetry: func(string) {},
		// A redirect would take the project's code to an address that the user never gave.
		web: &http.Client{Transport: transport, Timeout: requestLimit, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}, err
}

// Transport sends requests through the proxy, and with the certificates, that a session's environment names.
func Transport(env []string) (*http.Transport, error) {
	either := func(name string) string {
		if value := process.Getenv(env, name); value != "" {
			return value
		}
		return process.Getenv(env, strings.ToLower(name))
	}
	proxy := (&httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}).ProxyFunc()
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxy(r.URL) }
	if file := process.Getenv(env, "SSL_CERT_FILE"); file != "" && file != os.Getenv("SSL_CERT_FILE") {
		roots, poolErr := x509.SystemCertPool()
		certificates, err := os.ReadFile(file)
		if err := errors.Join(poolErr, err); err != nil {
			return nil, fmt.Errorf("read SSL_CERT_FILE: %w", err)
		}
		roots.AppendCertsFromPEM(certificates)
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return transport, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.web.CloseIdleConnections() }

// post sends a request until read has taken its answer, or there is no use in trying again.
func (c *Client) post(ctx context.Context, path string, request any, read func(io.Reader) error) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		err := c.postOnce(ctx, path, body, read)
		if err == nil {
			return nil
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		failure, told := errors.AsType[*Error](err)
		if !told {
			failure = &Error{Ending: policy.Overloaded, Message: err.Error()}
			if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
				failure.Ending = policy.Crashed
			}
		}
		if c.key != "" { // Some services quote a key that they refuse.
			failure.Message = strings.ReplaceAll(failure.Message, c.key, "[secret]")
		}
		failure.Message = policy.Clip(failure.Message, 2000)
		wait, tries := firstWait<<(try-1), blindTries
		if !failure.RetryAt.IsZero() {
			wait, tries = max(0, time.Until(failure.RetryAt)), toldTries
		}
		if failure.Ending != policy.RateLimited && failure.Ending != policy.Overloaded || try >= tries || wait > longestWait {
			return failure
		}
		c.OnRetry(fmt.Sprintf("keel sends a request to %s again in %s (%s)", c.Name, wait.Round(100*time.Millisecond), failure))
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Client) postOnce(ctx context.Context, path string, body []byte, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "keel")
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	response, err := c.web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
		return refusal(response.StatusCode, response.Header, said)
	}
	return read(io.LimitReader(response.Body, maxResponse))
}

// tokens is the usage that a service reports.
type tokens struct {
	Prompt     int64 `json:"prompt_tokens"`
	Completion int64 `json:"completion_tokens"`
	Total      int64 `json:"total_tokens"`
	Details    struct {
		Cached  int64 `json:"cached_tokens"`
		Written int64 `json:"cache_write_tokens"`
	} `json:"prompt_tokens_details"`
	// CacheHit is DeepSeek's name for the cached tokens.
	CacheHit int64 `json:"prompt_cache_hit_tokens"`
	// Cost is OpenRouter's, in USD. With the user's own key at the maker, it leaves out what the maker bills.
	Cost   *float64 `json:"cost"`
	OwnKey bool     `json:"is_byok"`
}

// spend books one request. guess stands in for a service that counts nothing, so that budgets still hold.
func (c *Client) spend(reported tokens, guess policy.Usage) {
	cached := max(reported.Details.Cached, reported.CacheHit)
	usage := policy.Usage{
		InputTokens: max(0, reported.Prompt-cached-reported.Details.Written), CacheReadTokens: cached, CacheWriteTokens: reported.Details.Written,
		// Gemini counts its thinking in the total alone.
		OutputTokens: max(0, reported.Completion, reported.Total-reported.Prompt),
	}
	guessed := usage == policy.Usage{}
	if guessed {
		usage = guess
	}
	switch usage = usage.Priced(c.Prices, c.Model); {
	case c.Free && usage.CostUSD == 0:
		usage.Unpriced = false
	case guessed:
		usage.Unpriced = true
	case usage.Unpriced && reported.Cost != nil:
		usage.CostUSD, usage.Unpriced = max(0, *reported.Cost), reported.OwnKey
	}
	c.Spent = c.Spent.Plus(usage)
	c.OnSpend(c.Spent)
}

// embedBatch is the most texts that Gemini takes in one request. The others take more.
const embedBatch = 100

// Embed returns a vector for each text, in order.
func (c *Client) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	for start := 0; start < len(texts); start += embedBatch {
		batch := texts[start:min(start+embedBatch, len(texts))]
		var answer struct {
			Data []struct {
				Index     int       `json:"index"`
				Embedding []float32 `json:"embedding"`
			} `json:"data"`
			Usage tokens `json:"usage"`
		}
		request := struct {
			Model string   `json:"model"`
			Input []string `json:"input"`
		}{c.Model, batch}
		if err := c.post(ctx, "/embeddings", request, func(body io.Reader) error { return json.NewDecoder(body).Decode(&answer) }); err != nil {
			return nil, err
		}
		c.spend(answer.Usage, policy.Usage{InputTokens: int64(Tokens(strings.Join(batch, "")))})
		for _, item := range answer.Data {
			if item.Index >= 0 && item.Index < len(batch) {
				vectors[start+item.Index] = item.Embedding
			}
		}
	}
	for i, vector := range vectors {
		if len(vector) == 0 || len(vector) != len(vectors[0]) {
			return nil, fmt.Errorf("%s gave no usable embedding for text %d of %d: is %s an embedding model?", c.Name, i+1, len(texts), c.Model)
		}
	}
	return vectors, nil
}
