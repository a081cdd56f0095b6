package github

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	api "github.com/google/go-github/v93/github"

	"keel/config"
)

const requestTimeout = 20 * time.Second

// Options says how to reach GitHub.
type Options struct {
	// APIURL is the root of the REST API, such as https://HOST/api/v3. Left empty, it follows from the repository's host.
	APIURL string
	// Env is where tokens and gh are looked for. This process's own environment is not.
	Env []string
}

// Client works on one repository.
type Client struct {
	api         *api.Client
	repo        Repository
	tokenSource string
}

// Connect finds the API and a token for it, or returns [ErrNoToken]. It sends nothing, so call it before pushing.
func Connect(ctx context.Context, repo Repository, options Options) (*Client, error) {
	address := cmp.Or(options.APIURL, apiOf(repo.Host))
	u, err := url.Parse(address)
	if err != nil || !config.IsSafeURL(address) {
		return nil, errors.New("the GitHub API URL must be https, with no password in it: set one such as https://HOST/api/v3")
	}
	token, err := findToken(ctx, u, options.APIURL != "", options.Env)
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(api.WithURLs(&address, &address), api.WithAuthToken(token.value),
		api.WithTimeout(requestTimeout), api.WithUserAgent("keel"))
	if err != nil {
		return nil, err
	}
	return &Client{api: client, repo: repo, tokenSource: token.source}, nil
}
