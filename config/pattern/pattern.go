// Package pattern compiles a regular expression at its first use, so that no start of keel pays for it.
package pattern

import (
	"regexp"
	"sync"
)

// Lazy is [regexp.MustCompile] for a package-level variable.
func Lazy(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
