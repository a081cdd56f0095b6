package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keel/config/scrub"
	"keel/engine/app"
	"keel/engine/app/database"
	"keel/engine/extend"
	"keel/policy"
	"keel/store"
)

// appDatabaseSecret holds the URL of the apps' database, where no setting does.
const appDatabaseSecret = "APPS_DATABASE_URL"

// appOf names a project's app by its first commit too, so that a move keeps its data and a namesake gets none of it.
func (e *Engine) appOf(ctx context.Context, project policy.Project, head string) database.App {
	identity := database.App{Name: project.Name, Origin: project.Path}
	if repo, err := e.repos.Open(ctx, project.Path, e.env()); err == nil {
		if first, err := repo.Git(ctx, "rev-list", "--first-parent", "--max-parents=0", head, "--"); err == nil {
			identity.Origin = strings.TrimSpace(string(first))
		}
	}
	return identity
}

// appDatabase says all that is missing at once.
func (e *Engine) appDatabase(ctx context.Context) (server database.Server, api database.API, err error) {
	c := e.Config.Apps
	server.URL, api = c.DatabaseURL, database.API{URL: c.APIURL, Key: c.AnonKey}
	if server.URL == "" {
		if server.URL, err = e.Vault.Own(ctx, appDatabaseSecret); err != nil && !errors.Is(err, extend.ErrUnavailable) {
			return server, api, fmt.Errorf("%w: %w", database.ErrUnavailable, err)
		}
	}
	for _, password := range scrub.Credentials(server.URL) {
		scrub.Hide(appDatabaseSecret, password)
	}
	var missing []string
	for setting, value := range map[string]string{"apps.database_url (or the secret " + appDatabaseSecret + ")": server.URL, "apps.api_url": api.URL, "apps.anon_key": api.Key} {
		if value == "" {
			missing = append(missing, setting)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		return server, api, fmt.Errorf("%w: %s needs one, and these settings are missing: %s. An app without that file needs none", database.ErrUnavailable, app.SchemaFile, strings.Join(missing, ", "))
	}
	return server, api, api.Valid()
}

// draftBackend gives a preview tables of its own.
func (e *Engine) draftBackend(ctx context.Context, root, preview, schemaFile string) (public []string, err error) {
	defer func() {
		if errors.Is(err, database.ErrUnavailable) {
			err = fmt.Errorf("%w: %w", app.ErrUnavailable, err)
		}
	}()
	script, err := database.Parse(schemaFile)
	if err != nil {
		return nil, err
	}
	var project policy.Project
	if err = e.Ready(ctx); err == nil {
		project, err = e.knownProject(ctx, root)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", database.ErrUnavailable, err)
	}
	server, api, err := e.appDatabase(ctx)
	if err != nil {
		return nil, err
	}
	schema, err := server.Draft(ctx, e.appOf(ctx, project, "HEAD"), preview, script)
	if err != nil {
		return nil, err
	}
	return api.Variables(schema), api.Await(ctx, schema)
}

// meterPreview counts a preview's time. Whatever keeps it from counting stops the preview too.
func (e *Engine) meterPreview(ctx context.Context, length time.Duration) error {
	if err := e.Ready(ctx); err != nil {
		return fmt.Errorf("its time cannot be counted: %w", err)
	}
	hours := e.Config.Apps.PreviewHours
	return capped("apps.preview_hours_per_month", hours, e.Store.Step(ctx, func(tx store.Tx) error {
		return tx.Use(ctx, "preview seconds", time.Now(), int64(length.Seconds()), int64(hours*3600))
	}))
}

func capped(setting string, limit float64, err error) error {
	if errors.Is(err, store.ErrCapped) {
		return fmt.Errorf("%w: %s is %g. Ask the user to raise it, or wait for the next month (UTC)", err, setting, limit)
	}
	return err
}
