// Package scrub keeps secrets out of all that keel stores, prints or sends.
//
// What a process has once held it must hide everywhere, its log included, so there is one
// list for the process, and it only grows. A secret is found as it is, in base64 at any
// alignment and in hex, and each of those also under URL or JSON escaping.
package scrub

import (
	"slices"
	"sync"
	"sync/atomic"
)

// MinLength is the length of the shortest value that can be told from ordinary text.
const MinLength = 8

var (
	hidden atomic.Pointer[list]
	adding sync.Mutex
)

// Hide adds a value to the list. Where it occurs, "[secret NAME]" will stand.
func Hide(name, value string) {
	adding.Lock()
	defer adding.Unlock()
	hidden.Store(hidden.Load().with(name, value))
}

// Active reports whether there is anything to hide.
func Active() bool { return hidden.Load() != nil }

// Text returns text without secrets.
func Text(text string) string { return hidden.Load().replace(text) }

// Bytes returns data without secrets.
func Bytes(data []byte) []byte {
	if !Active() {
		return data
	}
	return []byte(Text(string(data)))
}

// Found names the secrets that data holds.
func Found(data []byte) (names []string) {
	if !Active() {
		return nil
	}
	spans, _ := hidden.Load().find(string(data))
	for _, s := range spans {
		if !slices.Contains(names, s.name) {
			names = append(names, s.name)
		}
	}
	return names
}

// Error returns an error with the same chain, and no secret in its message.
func Error(err error) error {
	if err == nil || !Active() {
		return err
	}
	return scrubbed{err}
}

type scrubbed struct{ error }

func (s scrubbed) Error() string { return Text(s.error.Error()) }
func (s scrubbed) Unwrap() error { return s.error }
