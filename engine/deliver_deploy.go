package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"keel/config/safefs"
	"keel/config/scrub"
	"keel/engine/app"
	"keel/engine/app/database"
	"keel/engine/app/vercel"
	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/record"
	"keel/store"
	"keel/turn/process"
)

const vercelToken = "VERCEL_TOKEN"

// zip writes the session's whole tree into an archive, and returns its path.
func (e *Engine) zip(ctx context.Context, repo *workspace.Repo, d *Delivered) (string, error) {
	s := d.Session
	export, err := app.Exported(ctx, repo, s.Head.ID, "")
	if err != nil {
		return "", err
	}
	d.LeftOut = export.LeftOut
	archive, err := export.Files.Zip()
	if err != nil {
		return "", err
	}
	path := e.path("sessions", s.ID, fmt.Sprintf("%s-%.12s.zip", s.Project.Name, s.Head.ID))
	return path, safefs.Replace(path, archive)
}

// deploy publishes the session's tables and then its tree. It returns the URL, or else leaves the build's log in d.
func (e *Engine) deploy(ctx context.Context, repo *workspace.Repo, d *Delivered) (string, error) {
	client, err := e.vercel(ctx)
	if err != nil {
		return "", err
	}
	s := d.Session
	export, err := app.Exported(ctx, repo, s.Head.ID, ".vercelignore")
	if err != nil {
		return "", err
	}
	// A site with no build serves every file, and the ledger holds what sessions were told.
	for _, name := range export.Files.Paths() {
		if record.IsLedger(name) {
			delete(export.Files, name)
			export.LeftOut = append(export.LeftOut, name)
		}
	}
	identity := e.appOf(ctx, s.Project, s.Head.ID)
	site := vercel.Site{Name: identity.Slug(), Files: export.Files}
	publish, terms, err := e.publisher(ctx, repo, s, identity)
	if err != nil {
		return "", err
	} else if err := client.Check(ctx, site.Name); err != nil {
		return "", err
	}

	// One app's deploys take turns, or a repeat would not find the first, and an earlier could replace a later.
	lock, err := safefs.Lock(ctx, e.path("run", "deploy-"+site.Name+".lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	counted, err := e.countDeploy(ctx, site.Name, digest([]string{s.Head.Tree, client.URL, client.Team, terms}))
	if err != nil {
		return "", err
	}
	if site.Public, err = publish(); err != nil {
		return "", err
	}
	site.Mark = counted.Mark
	result, err := client.Deploy(ctx, site)
	if err != nil {
		return "", fmt.Errorf("%w. The same call again goes on with this deploy, and does not count twice", err)
	}
	if d.LeftOut, d.BuildLog = export.LeftOut, result.Log; result.URL == "" {
		err = e.Store.Update(ctx, func(tx store.Tx) error { return tx.DeleteDeploy(ctx, counted) })
	}
	return result.URL, err
}

// countDeploy counts a deploy before anything is sent, unless it repeats the app's latest. A cap of 0 stops that too.
func (e *Engine) countDeploy(ctx context.Context, name, content string) (d store.Deploy, err error) {
	limit := e.Config.Apps.Deploys
	err = e.Store.Update(ctx, func(tx store.Tx) (err error) {
		if d, err = tx.Deploy(ctx, name); d.Content == content && limit > 0 || err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		} else if err := tx.Use(ctx, "deploys", time.Now(), 1, int64(limit)); err != nil {
			return err
		}
		d = store.Deploy{App: name, Content: content, Mark: rand.Text()}
		return tx.PutDeploy(ctx, d)
	})
	return d, capped("apps.deploys_per_month", float64(limit), err)
}

// publisher returns what publishes the app's tables and gives its public variables, and the settings that those follow from.
func (e *Engine) publisher(ctx context.Context, repo *workspace.Repo, s policy.Session, identity database.App) (publish func() ([]string, error), terms string, err error) {
	files, err := repo.Files(ctx, s.Head.ID)
	if err != nil {
		return nil, "", err
	}
	text, err := files.ReadFile(app.SchemaFile)
	if errors.Is(err, os.ErrNotExist) {
		return func() ([]string, error) { return nil, nil }, "", nil
	} else if err != nil {
		return nil, "", err
	}
	script, err := database.Parse(string(text))
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", app.SchemaFile, err)
	}
	server, api, err := e.appDatabase(ctx)
	return func() ([]string, error) {
		schema, err := server.Publish(ctx, identity, script)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", app.SchemaFile, err)
		}
		return api.Variables(schema), api.Await(ctx, schema)
	}, api.URL + api.Key, err
}

// vercel takes the caller's token, or else the secret. An address other than Vercel's needs a grant for that.
func (e *Engine) vercel(ctx context.Context) (c vercel.Client, err error) {
	c.URL, c.Team = strings.TrimSuffix(cmp.Or(e.Config.Apps.VercelURL, vercel.DefaultURL), "/"), e.Config.Apps.VercelTeam
	switch c.Token = process.Getenv(e.environ(), vercelToken); {
	case c.Token != "":
	case c.URL == vercel.DefaultURL:
		c.Token, err = e.Vault.Own(ctx, vercelToken)
	default:
		c.Token, err = e.Vault.Value(ctx, vercelToken, policy.NewReceiver("deploys/vercel", c.URL))
	}
	if err != nil {
		return c, fmt.Errorf("a deploy needs the variable or the secret %s: %w", vercelToken, err)
	}
	c.Token = strings.TrimSpace(c.Token)
	scrub.Hide(vercelToken, c.Token)
	return c, nil
}
