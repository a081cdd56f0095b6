package config

import (
	"net/url"
	"os"
	"slices"
	"time"

	"keel/config/scrub"
)

// Notify says whom keel tells when a decision waits or a session ends.
type Notify struct {
	// Command is run by sh, with the notice on its stdin.
	Command string `mapstructure:"command"`
	// Webhook is posted the notice. Such a URL is often a credential, so it is never stored or shown.
	Webhook string `mapstructure:"webhook"`
	// Events narrows what is told to decision or ended.
	Events  []string      `mapstructure:"events"`
	Timeout time.Duration `mapstructure:"timeout"`
}

// Retention is how many days keel gc leaves things alone after their last use.
type Retention struct {
	SessionDays int `mapstructure:"session_days"`
	CacheDays   int `mapstructure:"cache_days"`
}

// Withhold takes the settings that may hold a credential out of the environment, so that
// no child inherits them, and has them scrubbed. A worker is handed them by name.
func (c Config) Withhold() {
	for key, value := range map[string]string{"database_url": c.DatabaseURL, "notify.webhook": c.Notify.Webhook} {
		_ = os.Unsetenv(Variable(key)) // It fails on no system that keel runs on.
		for _, credential := range scrub.Credentials(value) {
			scrub.Hide(Variable(key), credential)
		}
	}
}

func (c Config) checkUpkeep(need func(ok bool, key, want string)) {
	hasScheme := func(address string, schemes ...string) bool {
		parsed, err := url.Parse(address)
		return address == "" || err == nil && parsed.Opaque == "" && slices.Contains(schemes, parsed.Scheme)
	}
	need(hasScheme(c.DatabaseURL, "postgres", "postgresql"), "database_url", "like postgres://USER:PASSWORD@HOST:5432/DATABASE with the password percent-encoded, or empty for SQLite")
	need(hasScheme(c.Notify.Webhook, "http", "https"), "notify.webhook", "an http or https URL")
	need(!slices.ContainsFunc(c.Notify.Events, func(e string) bool { return e != "decision" && e != "ended" }), "notify.events", "a list of decision and ended")
	need(c.Notify.Timeout >= time.Millisecond, "notify.timeout", "a duration with its unit, such as 10s")
	need(c.Retention.SessionDays >= 0 && c.Retention.SessionDays <= 36500, "retention.session_days", "from 0 to 36500")
	need(c.Retention.CacheDays >= 0 && c.Retention.CacheDays <= 36500, "retention.cache_days", "from 0 to 36500")
}
