package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"keel/config/pattern"
)

// A form is one spelling of a secret.
type form struct {
	name, text string
	// wraps says that line breaks may stand anywhere in it, as encoders put them.
	wraps bool
}

// A list holds the forms of all secrets. It never changes once it is made, and nil is empty.
type list struct {
	byFirst [256][]form
	// pairs has a bit for each two bytes that a match can start with.
	pairs [1 << 10]uint64
}

func (l *list) with(name, value string) *list {
	for _, part := range parts(value) {
		if len(part) < MinLength || l.has(part) {
			continue
		}
		grown := new(list)
		if l != nil {
			*grown = *l
		}
		for _, f := range formsOf(name, part) {
			grown.add(f)
		}
		l = grown
	}
	return l
}

func (l *list) has(text string) bool {
	return l != nil && slices.ContainsFunc(l.byFirst[text[0]], func(f form) bool { return f.text == text })
}

func (l *list) add(f form) {
	if l.has(f.text) {
		return
	}
	first := f.text[0]
	l.byFirst[first] = append(slices.Clip(l.byFirst[first]), f)
	for _, second := range []byte{f.text[1], '%', '+', '\\', '\r', '\n'} {
		pair := uint16(first)<<8 | uint16(second)
		l.pairs[pair>>6] |= 1 << (pair & 63)
	}
}

func formsOf(name, value string) []form {
	quoted, _ := json.Marshal(value) // For JSON within JSON.
	digits := hex.EncodeToString([]byte(value))
	forms := []form{{name, value, false}, {name, string(quoted[1 : len(quoted)-1]), false}, {name, digits, true}, {name, strings.ToUpper(digits), true}}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for before := range 3 {
			// The characters at either end also depend on the bytes around the value.
			whole := encoding.EncodeToString(append(make([]byte, before), value...))
			forms = append(forms, form{name, whole[(before*8+5)/6 : (before+len(value))*8/6], true})
		}
	}
	return forms
}

var (
	userPart = pattern.Lazy(`(?:://|^)([^/\s:@]*)(?::([^/\s]+))?@`)
	option   = pattern.Lazy(`(?i)(?:passw\w*|token|secret|key)=([^\s&;]+)`)
)

// parts lists a value, and those pieces of it that give it away alone: a URL's password, a key's lines.
func parts(value string) []string {
	all := []string{value}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= 3*MinLength && !strings.ContainsAny(line, " \t") {
			all = append(all, line)
		}
	}
	return append(all, Credentials(value)...)
}

// Credentials lists the passwords in a URL or in options, in the forms in which programs print them.
func Credentials(value string) (found []string) {
	keep := func(password string) {
		if plain, err := url.PathUnescape(password); err == nil {
			password = plain
		}
		if Distinct(password) {
			found = append(found, password)
		}
	}
	for _, match := range userPart().FindAllStringSubmatch(value, -1) {
		user, password := match[1], match[2]
		if password == "" && strings.HasPrefix(match[0], "://") && len(user) >= 3*MinLength {
			keep(user) // A token in the user's place.
		} else if password != "" && password != user {
			pair, err := url.PathUnescape(user + ":" + password)
			if err != nil {
				pair = user + ":" + password
			}
			found = append(found, pair)
			keep(password)
		}
	}
	for _, match := range option().FindAllStringSubmatch(value, -1) {
		found = append(found, match[0])
		keep(match[1])
	}
	return found
}

// Distinct reports whether a value is unlike a word or a placeholder, such as "password" or "not-needed",
// which could not be hidden without hiding ordinary text.
func Distinct(value string) bool {
	word := len(value) < 12 && strings.Trim(value, "abcdefghijklmnopqrstuvwxyz-_") == ""
	return len(value) >= MinLength && !word
}
