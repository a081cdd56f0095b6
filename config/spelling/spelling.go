// Package spelling finds the name that a mistyped one was meant to be.
package spelling

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name closest to typed, or "" if none is close.
func Nearest(typed string, known []string) string {
	best, least := "", max(2, len(typed)/3)+1
	for _, name := range known {
		distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name))
		if len(typed) >= 4 && strings.Contains(strings.ToLower(name), strings.ToLower(typed)) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return best
}

// Hint ends an error about typed: it offers the nearest name, or else lists the known ones.
func Hint(typed string, known []string) string {
	const most = 30
	switch name := Nearest(typed, known); {
	case name != "":
		return fmt.Sprintf("did you mean %q?", name)
	case len(known) == 0:
		return "there are none"
	case len(known) > most:
		return fmt.Sprintf("known: %s and %d more", strings.Join(known[:most], ", "), len(known)-most)
	default:
		return "known: " + strings.Join(known, ", ")
	}
}
