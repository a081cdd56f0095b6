// Package github opens draft pull requests and publishes check runs, on github.com and GitHub Enterprise.
//
// A token goes only to the host that it is for. Pushing the branch is for
// package workspace, and what a pull request says is for package engine.
package github

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"keel/config/pattern"
)

const publicHost = "github.com"

// ErrNotGitHub is a remote whose URL cannot be that of a GitHub repository.
var ErrNotGitHub = errors.New("the remote is not a GitHub repository")

// Repository is a repository on a GitHub host.
type Repository struct {
	// Host may include the port of the web server.
	Host, Owner, Name string
}

func (r Repository) String() string { return r.Host + "/" + r.Owner + "/" + r.Name }

var (
	scpLike      = pattern.Lazy(`^([^/:]+):/?([^/].*)$`)
	ownerAndName = pattern.Lazy(`^/([\w-][\w.-]*)/(\.*[\w-][\w.-]*?)(?:\.git)?/*$`)
)

// ParseRemote reads a remote's URL in any of git's forms. Its errors never repeat the URL, which may hold a password.
func ParseRemote(remoteURL string) (Repository, error) {
	refusal := fmt.Errorf("%w: its URL must look like https://HOST/OWNER/NAME or git@HOST:OWNER/NAME; deliver a branch or a patch instead", ErrNotGitHub)
	u, err := url.Parse(scpLike().ReplaceAllString(strings.TrimSpace(remoteURL), "ssh://$1/$2"))
	if err != nil {
		return Repository{}, refusal
	}
	host, path := strings.ToLower(u.Hostname()), ownerAndName().FindStringSubmatch(u.Path)
	if host == "" || path == nil || u.Scheme == "file" {
		return Repository{}, refusal
	}
	switch {
	case host == "ssh."+publicHost, host == "www."+publicHost:
		host = publicHost
	case u.Scheme == "https":
		host = webHost(u)
	}
	return Repository{Host: host, Owner: path[1], Name: path[2]}, nil
}

func webHost(u *url.URL) string { return strings.TrimSuffix(strings.ToLower(u.Host), ":443") }

// runByGitHub tells github.com and Enterprise Cloud's own domains from a server that someone else runs.
func runByGitHub(host string) bool { return host == publicHost || strings.HasSuffix(host, ".ghe.com") }

// apiOf returns the address of a host's REST API.
func apiOf(host string) string {
	if runByGitHub(host) {
		return "https://api." + host
	}
	return "https://" + host + "/api/v3"
}

// hostOf is the reverse of apiOf.
func hostOf(api *url.URL) string {
	if host, ok := strings.CutPrefix(webHost(api), "api."); ok && runByGitHub(host) {
		return host
	}
	return webHost(api)
}
