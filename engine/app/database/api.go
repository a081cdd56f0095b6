package database

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// API is where apps reach their tables. Both values are public: they are built into each page.
type API struct{ URL, Key string }

// Valid refuses a key that would give every visitor all the data.
func (a API) Valid() error {
	var token struct{ Role string }
	if parts := strings.Split(a.Key, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &token)
	}
	if token.Role != "anon" && !strings.HasPrefix(a.Key, "sb_publishable_") {
		return fmt.Errorf("%w: apps.anon_key is built into each page, and this is not a public key: give the anon or the publishable one", ErrUnavailable)
	}
	return nil
}

// Variables are what an app needs to reach a schema.
func (a API) Variables(schema Schema) []string {
	return []string{"VITE_SUPABASE_URL=" + a.URL, "VITE_SUPABASE_ANON_KEY=" + a.Key, "VITE_SUPABASE_SCHEMA=" + schema.Name}
}

// Await returns once the API serves a schema, which takes it a moment after each change.
func (a API) Await(ctx context.Context, schema Schema) error {
	if len(schema.Tables) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	address := strings.TrimSuffix(a.URL, "/") + "/rest/v1/" + url.PathEscape(schema.Tables[len(schema.Tables)-1]) + "?limit=0"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return fmt.Errorf("%w: apps.api_url: %w", ErrUnavailable, err)
	}
	request.Header.Set("Apikey", a.Key)
	request.Header.Set("Accept-Profile", schema.Name)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return fmt.Errorf("%w: its API does not answer: %w: check apps.api_url", ErrUnavailable, err)
		}
		response.Body.Close()
		switch response.StatusCode {
		case http.StatusOK:
			return nil
		case http.StatusNotAcceptable, http.StatusNotFound, http.StatusServiceUnavailable:
			if deadline, _ := ctx.Deadline(); time.Until(deadline) > 2*time.Second {
				<-time.After(pause)
				continue
			}
		}
		return fmt.Errorf("%w: its API answers %s for the schema %s: check that apps.api_url and apps.anon_key belong to this database", ErrUnavailable, response.Status, schema.Name)
	}
}
