package extend

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/config/scrub"
	"keel/policy"
	"keel/turn/process"
)

var (
	// tokenRun is a stretch that may be random, if it mixes letters and digits.
	tokenRun = pattern.Lazy(`[A-Za-z0-9]{16,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	scheme   = pattern.Lazy(`(?i)^(bearer|basic|token|apikey) +`)
	// spoken is a credential within a longer text.
	spoken = pattern.Lazy(`(?i)\b(bearer|basic) +[\w.~+/=-]{8,}`)
)

func looksRandom(text string) bool {
	return slices.ContainsFunc(tokenRun().FindAllString(text, -1), func(run string) bool {
		return strings.ContainsAny(run, "0123456789") && strings.Trim(run, "0123456789") != ""
	})
}

// isCredential judges a value by itself and by what it is called. A value in doubt is taken for one.
func isCredential(name, value string) bool {
	if len(policy.Placeholders(value)) > 0 {
		name, value = "", policy.Fill(value, func(string) string { return "" })
	}
	name = strings.ToLower(name)
	named := process.IsSecret(name, "") || strings.Contains(name, "auth") || strings.Contains(name, "cookie") || strings.HasSuffix(name, "_pat")
	switch {
	case value == "", filepath.IsAbs(value) && !named, filepath.IsAbs(value) && !looksRandom(value):
		return false
	case strings.Contains(name, "passw"), len(scrub.Credentials(value)) > 0, spoken().MatchString(value), looksRandom(value):
		return true
	}
	return named && len(value) >= scrub.MinLength && !strings.Contains(value, "://")
}

var errInCommandLine = errors.New("its command line holds a credential, which any process could read: pass that in env, as ${NAME}")

// Defuse returns an extension with a secret's name in place of each credential that was written into
// its settings, and those names. The values are dropped, since only a person gives a secret its value.
func Defuse(x policy.Extension) (_ policy.Extension, secrets []string, err error) {
	for i, arg := range x.Args {
		flag, value, joined := strings.Cut(arg, "=")
		if !joined || !strings.HasPrefix(flag, "-") {
			flag, value = "", arg
			if i > 0 && strings.HasPrefix(x.Args[i-1], "-") && !strings.HasPrefix(arg, "-") {
				flag = x.Args[i-1]
			}
		}
		// A package's address may well hold the hash of a commit.
		if isCredential(flag, value) && (!strings.Contains(value, "/") || process.IsSecret(flag, value)) {
			return x, nil, errInCommandLine
		}
	}
	if spoken().MatchString(x.Command) {
		return x, nil, errInCommandLine
	}
	placeholder := func(key string) string {
		own, key := strings.Trim(policy.SecretName(policy.Slug(x.Name, 25)), "_"), policy.SecretName(policy.Slug(key, 25))
		name := own + "_" + strings.TrimPrefix(key, own+"_")
		if name[0] <= '9' {
			name = "_" + name
		}
		for slices.Contains(secrets, name) {
			name += "_"
		}
		secrets = append(secrets, name)
		return "${" + name + "}"
	}
	x.Env, x.Headers = maps.Clone(x.Env), maps.Clone(x.Headers)
	for _, name := range slices.Sorted(maps.Keys(x.Env)) {
		if isCredential(name, x.Env[name]) {
			x.Env[name] = placeholder(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(x.Headers)) {
		if value := x.Headers[name]; isCredential(name, value) {
			x.Headers[name] = scheme().FindString(value) + placeholder(name)
		}
	}
	x.URL = defuseURL(x.URL, placeholder)
	return x, secrets, nil
}

func defuseURL(address string, placeholder func(key string) string) string {
	path, query, _ := strings.Cut(address, "?")
	segments, pairs := strings.Split(path, "/"), strings.Split(query, "&")
	for i := len("://"); i < len(segments); i++ { // The scheme and the host come first.
		if isCredential("", segments[i]) {
			segments[i] = placeholder("path")
		}
	}
	for i, pair := range pairs {
		if key, value, _ := strings.Cut(pair, "="); isCredential(key, value) {
			pairs[i] = key + "=" + placeholder(key)
		}
	}
	return strings.TrimSuffix(strings.Join(segments, "/")+"?"+strings.Join(pairs, "&"), "?")
}
