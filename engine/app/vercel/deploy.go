package vercel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"keel/config/scrub"
	"keel/engine/check/report"
	"keel/engine/extend/bundle"
	"keel/policy"
)

const (
	// buildLimit is a little more than Vercel gives a build.
	buildLimit = 50 * time.Minute
	logBytes   = 8000
	// markKey is the entry of a deployment's metadata by which keel finds it again.
	markKey = "keelDeploy"
)

// Site is what to deploy.
type Site struct {
	// Name is that of the project at Vercel.
	Name  string
	Files bundle.Files
	// Public are variables for the build, as NAME=VALUE.
	Public []string
	// Mark tells this deploy from all others. If Vercel already has it, no second one is made.
	Mark string
}

// Result is a deployment that has ended. It has a URL, or else a Log.
type Result struct{ URL, Log string }

type project struct {
	ID        string `json:"id,omitempty"`
	Name      string `json:"name"`
	Framework string `json:"framework,omitempty"`
}

// Check tries the token, and changes nothing.
func (c Client) Check(ctx context.Context, name string) error {
	_, err := c.project(ctx, name)
	return err
}

// project has no ID if there is none.
func (c Client) project(ctx context.Context, name string) (p project, err error) {
	if err = c.call(ctx, get("/v9/projects/"+url.PathEscape(name), nil), &p); status(err) == http.StatusNotFound {
		return p, nil
	}
	return p, err
}

// Deploy puts a site into production, and waits until it is served or has failed.
func (c Client) Deploy(ctx context.Context, site Site) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, buildLimit)
	defer cancel()
	p, err := c.project(ctx, site.Name)
	if err == nil && p.ID == "" {
		create := post("/v1/projects", nil, project{Name: site.Name, Framework: site.framework()})
		create.once = true
		err = c.call(ctx, create, &p)
	}
	if err != nil {
		return Result{}, err
	}
	var earlier struct{ Deployments []struct{ UID string } }
	if err := c.call(ctx, get("/v6/deployments", url.Values{"projectId": {p.ID}, "meta-" + markKey: {site.Mark}, "limit": {"1"}}), &earlier); err != nil {
		return Result{}, err
	} else if len(earlier.Deployments) > 0 {
		return c.await(ctx, earlier.Deployments[0].UID)
	}
	if err := c.setVariables(ctx, p, site.Public); err != nil {
		return Result{}, err
	}
	id, err := c.create(ctx, p, site)
	if err != nil {
		return Result{}, err
	}
	return c.await(ctx, id)
}

// framework is "" where Vercel should find out.
func (s Site) framework() string {
	if slices.ContainsFunc(s.Files.Paths(), func(name string) bool { return strings.HasPrefix(name, "vite.config.") }) && s.Files["index.html"].Data != nil {
		return "vite"
	}
	return ""
}

func (c Client) setVariables(ctx context.Context, p project, variables []string) error {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		record := struct {
			Type   string   `json:"type"`
			Key    string   `json:"key"`
			Value  string   `json:"value"`
			Target []string `json:"target"`
		}{"plain", name, value, []string{"production"}}
		var answer struct{ Failed []struct{ Error Error } }
		if err := c.call(ctx, post("/v10/projects/"+url.PathEscape(p.ID)+"/env", url.Values{"upsert": {"true"}}, record), &answer); err != nil {
			return fmt.Errorf("set %s: %w", name, err)
		} else if len(answer.Failed) > 0 {
			return fmt.Errorf("set %s at Vercel: %s", name, policy.Headline(answer.Failed[0].Error.Message, 500))
		}
	}
	return nil
}

type file struct {
	File string `json:"file"`
	SHA  string `json:"sha"`
	Size int    `json:"size"`
	Mode int    `json:"mode"`
}

type rewrite struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

// create names the files by their digests, and uploads those that Vercel lacks.
func (c Client) create(ctx context.Context, p project, site Site) (id string, err error) {
	order := struct {
		Version  int               `json:"version"`
		Name     string            `json:"name"`
		Project  string            `json:"project"`
		Target   string            `json:"target"`
		Meta     map[string]string `json:"meta"`
		Files    []file            `json:"files"`
		Rewrites []rewrite         `json:"rewrites,omitempty"`
	}{Version: 2, Name: site.Name, Project: p.ID, Target: "production", Meta: map[string]string{markKey: site.Mark}}
	// An app's own routes should survive a reload, as they do in a preview.
	if _, configured := site.Files["vercel.json"]; !configured && site.framework() != "" {
		order.Rewrites = []rewrite{{"/(.*)", "/index.html"}}
	}
	contents := map[string][]byte{}
	for _, name := range site.Files.Paths() {
		data := site.Files[name].Data
		f := file{name, fmt.Sprintf("%x", sha1.Sum(data)), len(data), 0o100644}
		if site.Files[name].Executable {
			f.Mode = 0o100755
		}
		order.Files, contents[f.SHA] = append(order.Files, f), data
	}
	create := post("/v13/deployments", url.Values{"forceNew": {"1"}, "withCache": {"1"}, "skipAutoDetectionConfirmation": {"1"}}, order)
	create.once = true
	var made deployment
	err = c.call(ctx, create, &made)
	if refused, ok := errors.AsType[*Error](err); ok && refused.Code == "missing_files" {
		if err = c.upload(ctx, refused.Missing, contents); err == nil {
			err = c.call(ctx, create, &made)
		}
	}
	return made.ID, err
}

func (c Client) upload(ctx context.Context, digests []string, contents map[string][]byte) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, digest := range digests {
		data := contents[digest]
		header := http.Header{"Content-Type": {"application/octet-stream"}, "X-Now-Digest": {digest}, "X-Now-Size": {strconv.Itoa(len(data))}}
		group.Go(func() error {
			return c.call(ctx, request{method: http.MethodPost, path: "/v2/files", header: header, body: data}, nil)
		})
	}
	return group.Wait()
}

type deployment struct {
	ID, URL, ReadyState, ErrorMessage string
	Alias                             []string
	// AliasAssigned is a time, or a boolean.
	AliasAssigned json.RawMessage
	AliasError    *struct{ Message string }
	Checks        map[string]struct{ State string }
}

func (d deployment) served() bool {
	return d.ReadyState == "READY" && !slices.Contains([]string{"", "null", "false", "0"}, string(d.AliasAssigned))
}

// failure says why it will never be served, or is "".
func (d deployment) failure() string {
	switch {
	case d.AliasError != nil:
		return "Its address could not be assigned: " + d.AliasError.Message
	case d.Checks["deployment-alias"].State == "failed":
		return "The checks that Vercel runs on it failed."
	case strings.HasSuffix(d.ReadyState, "ERROR"), d.ReadyState == "CANCELED", d.ReadyState == "BLOCKED":
		return cmp.Or(d.ErrorMessage, "It ended as "+d.ReadyState+".")
	}
	return ""
}

func (c Client) await(ctx context.Context, id string) (Result, error) {
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 3*time.Second) {
		var d deployment
		err := c.call(ctx, get("/v13/deployments/"+url.PathEscape(id), nil), &d)
		switch {
		case err != nil:
		case d.failure() != "":
			return Result{Log: strings.TrimSpace(c.log(ctx, id) + "\n" + policy.Headline(d.failure(), 500))}, nil
		case d.served() && len(d.Alias) > 0:
			// The deployment's own address, like the longer aliases, is behind Vercel's login.
			return Result{URL: "https://" + slices.MinFunc(d.Alias, func(a, b string) int { return len(a) - len(b) })}, nil
		case d.served():
			return Result{URL: "https://" + d.URL}, nil
		default:
			err = pause(ctx, wait)
		}
		if err != nil {
			return Result{}, fmt.Errorf("wait for the deployment %s: %w", id, err)
		}
	}
}

// log returns the end of what the build printed.
func (c Client) log(ctx context.Context, id string) string {
	events, err := c.send(ctx, get("/v3/now/deployments/"+url.PathEscape(id)+"/events", url.Values{"direction": {"forward"}, "format": {"lines"}}))
	if err != nil {
		return "The build's log could not be read: " + err.Error()
	}
	var log strings.Builder
	for line := range bytes.Lines(events) {
		var event struct{ Text string }
		if json.Unmarshal(line, &event) == nil && event.Text != "" {
			log.WriteString(strings.TrimRight(event.Text, "\n") + "\n")
		}
	}
	return policy.Clip(policy.Visible(scrub.Text(report.Uncoloured(strings.TrimSpace(log.String())))), logBytes)
}
