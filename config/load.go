package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"keel/config/pattern"
	"keel/config/spelling"
)

// Sets is the annotation of a flag that names the key that it sets.
const Sets = "sets"

// Load reads the settings. A flag beats a variable, which beats the file.
// A flag without [Sets] sets the key of the same name, with dashes for underscores.
func Load(flags *pflag.FlagSet) (Config, error) {
	cfg, v := defaults(), viper.New()
	ci, _ := strconv.ParseBool(os.Getenv("CI"))
	cfg.Ephemeral = ci

	keys := Keys()
	for _, key := range keys {
		v.MustBindEnv(key, Variable(key))
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if key := cmp.Or(cmp.Or(flag.Annotations[Sets]...), strings.ReplaceAll(flag.Name, "-", "_")); flag.Changed && slices.Contains(keys, key) {
			_ = v.BindPFlag(key, flag) // It fails only for a nil flag.
		}
	})
	home, err := homeFolder(v.GetString("home"))
	if err != nil {
		return cfg, err
	}
	file, err := readFile(v, home)
	if err != nil {
		return cfg, err
	}
	if err := errors.Join(unknownKeys(v, file, keys), mistypedVariables(keys)); err != nil {
		return cfg, err
	}
	if err := v.UnmarshalExact(&cfg); err != nil {
		return cfg, fmt.Errorf("bad setting in %s: %w", cmp.Or(file, "the environment"), err)
	}
	cfg.Home, cfg.File = home, file
	return cfg, cfg.check()
}

// Keys lists every setting's key.
func Keys() []string { return keysOf(reflect.TypeFor[Config](), "") }

// Variable names the environment variable that sets key.
func Variable(key string) string {
	return "KEEL_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

func keysOf(t reflect.Type, prefix string) (keys []string) {
	for field := range t.Fields() {
		key := prefix + field.Tag.Get("mapstructure")
		if field.Type.Kind() == reflect.Struct {
			keys = append(keys, keysOf(field.Type, key+".")...)
		} else {
			keys = append(keys, key)
		}
	}
	return keys
}

func homeFolder(given string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "keel"), nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: set KEEL_HOME to the folder for keel's state", err)
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(user, "Library", "Application Support", "keel"), nil
	}
	return filepath.Join(user, ".local", "state", "keel"), nil
}

// readFile returns the path of the file that it read. Only the default file may be missing.
func readFile(v *viper.Viper, home string) (string, error) {
	named := v.GetString("config")
	file, err := filepath.Abs(cmp.Or(named, filepath.Join(home, "config.yaml")))
	if err != nil {
		return "", err
	}
	v.SetConfigFile(file)
	switch err := v.ReadInConfig(); {
	case named == "" && errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("read %s: %w", file, err)
	case v.InConfig("home"):
		return "", fmt.Errorf("%s cannot set home: use KEEL_HOME or --home", file)
	}
	return file, nil
}

func unknownKeys(v *viper.Viper, file string, keys []string) error {
	var errs []error
	for _, key := range v.AllKeys() {
		isSection := slices.ContainsFunc(keys, func(k string) bool { return strings.HasPrefix(k, key+".") })
		if !slices.Contains(keys, key) && !isSection {
			errs = append(errs, fmt.Errorf("unknown key %q in %s: %s", key, file, spelling.Hint(key, keys)))
		}
	}
	return errors.Join(errs...)
}

// mistypedVariables refuses only near misses, since other programs use KEEL_ names too.
func mistypedVariables(keys []string) error {
	var known []string
	for _, key := range keys {
		known = append(known, strings.TrimPrefix(Variable(key), "KEEL_"))
	}
	var errs []error
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(name, "KEEL_")
		if !ours || len(rest) < 6 || slices.Contains(known, rest) || strings.HasPrefix(name, SecretPrefix) || strings.HasPrefix(name, GrantPrefix) {
			continue
		}
		if meant := spelling.Nearest(rest, known); meant != "" {
			errs = append(errs, fmt.Errorf("unknown variable %s: did you mean KEEL_%s?", name, meant))
		}
	}
	return errors.Join(errs...)
}

// Level is the level of keel's log.
func (c Config) Level() (level slog.Level, err error) {
	err = level.UnmarshalText([]byte(c.LogLevel))
	return level, err
}

func (c Config) check() error {
	var errs []error
	need := func(ok bool, key, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("setting %s (%s) must be %s", key, Variable(key), want))
		}
	}
	_, err := c.Level()
	need(err == nil, "log_level", "debug, info, warn or error")
	need(slices.Contains([]string{"", "claude", "codex", "gemini", "opencode", "copilot", "api"}, c.Provider), "default_provider", "claude, codex, gemini, opencode, copilot or api")
	need(slices.Contains([]string{"", "login", "api_key"}, c.Auth), "auth", "login or api_key")
	need(c.Limits.BudgetUSD > 0 && c.Limits.BudgetUSD <= 1e6, "limits.budget_usd", "above 0 and at most 1000000")
	need(c.Limits.Turns > 0, "limits.turns", "at least 1")
	need(c.Limits.Tokens > 0, "limits.tokens", "at least 1")
	need(c.Limits.Repairs >= 0, "limits.repairs", "0 or more")
	need(c.CallTime == 0 || c.CallTime >= time.Millisecond, "call_time", "a duration with its unit, such as 10s")
	need(c.IngestMaxPages >= 0, "ingest_max_pages", "1 or more")
	need(c.MaxTests >= 0, "max_tests", "1 or more, or 0 for no cap")
	need(c.MaxSeconds >= 0, "max_seconds", "1 or more, or 0 for no cap")
	need(c.Limits.SessionTurns > 0, "limits.parallel_per_session", "at least 1")
	need(c.Limits.ProjectTurns > 0, "limits.parallel_per_project", "at least 1")
	need(c.Limits.ProviderTurns > 0, "limits.parallel_per_provider", "at least 1")
	need(c.Preview.Max > 0, "preview.max", "at least 1")
	need(c.Preview.Idle >= time.Millisecond, "preview.idle", "a duration with its unit, such as 90s or 10m")
	for _, host := range c.Preview.AllowHosts {
		name := strings.TrimPrefix(strings.ToLower(host), "*.")
		need(name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-:[]") == "", "preview.allow_hosts", fmt.Sprintf("a list such as api.example.com, *.example.com or localhost:3001, with no scheme or path as in %q", host))
	}
	need(c.Worker.Concurrency > 0 && c.Worker.Concurrency <= 10_000, "worker.concurrency", "from 1 to 10000")
	need(c.Worker.Spares >= 0 && c.Worker.Spares <= 1000, "worker.spares", "from 0 to 1000")
	for key, d := range map[string]time.Duration{
		"limits.turn_timeout": c.Limits.TurnTimeout, "limits.silence": c.Limits.Silence, "limits.check_timeout": c.Limits.CheckTimeout,
		"limits.backoff": c.Limits.Backoff, "worker.idle": c.Worker.Idle, "worker.drain": c.Worker.Drain, "worker.lease": c.Worker.Lease,
	} {
		need(d >= time.Millisecond, key, "a duration with its unit, such as 90s or 10m")
	}
	for _, path := range slices.Concat(c.Confinement.Writable, c.Confinement.Hidden) {
		need(filepath.IsAbs(strings.TrimPrefix(path, "~")), "confinement.writable", fmt.Sprintf("like confinement.hidden a list of paths that start with / or ~/, which %q does not", path))
	}
	for _, name := range c.PassEnv {
		// A provider's key would be billed in place of the login that the session names.
		upper := strings.ToUpper(name)
		need(name != "" && !strings.ContainsAny(name, "=* ") && !strings.HasPrefix(upper, "KEEL_") && !keyWord().MatchString(upper),
			"pass_env", fmt.Sprintf("a list of variables' whole names, with no key, token or KEEL_ setting, unlike %q: put a key that tests need in a file of the project's copy list", name))
	}
	c.checkUpkeep(need)
	need(c.Apps.Deploys >= 0, "apps.deploys_per_month", "0 or more")
	need(c.Apps.PreviewHours >= 0 && c.Apps.PreviewHours <= 1e6, "apps.preview_hours_per_month", "from 0 to 1000000")
	for key, address := range map[string]string{"apps.api_url": c.Apps.APIURL, "apps.vercel_url": c.Apps.VercelURL} {
		need(address == "" || IsSafeURL(address), key, "an https URL with no password, or an http one on loopback")
	}
	c.HTTP.check(need)
	for _, p := range c.Prices {
		need(p.Model != "" && min(p.Input, p.Output, p.CacheRead, p.CacheWrite) >= 0, "prices", "a list of {model, input, output, cache_read, cache_write}, none below 0")
	}
	return errors.Join(errs...)
}

// keyWord passes over longer words, as in KEYCLOAK_URL.
var keyWord = pattern.Lazy(`(KEY|TOKEN)S?([^A-Z]|$)`)
