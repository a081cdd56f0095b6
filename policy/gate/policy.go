// Package gate decides whether a change may be merged: it reads keel.policy.json,
// and turns the facts about a change into a verdict with its reasons.
//
// Gathering the facts is for package check.
package gate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"keel/config/spelling"
)

// File is the policy's name at the top of a repository.
const File = "keel.policy.json"

// Policy is the content of keel.policy.json.
type Policy struct {
	Schema  string  `json:"$schema,omitempty"`
	Version float64 `json:"version"`
	// RequireSimPass, when false, only warns of tests that fail or cannot run.
	RequireSimPass         bool              `json:"requireSimPass"`
	MaxBlastRadius         *float64          `json:"maxBlastRadius"`
	ForbidUncoveredChanges bool              `json:"forbidUncoveredChanges"`
	ForbidTruncatedSim     bool              `json:"forbidTruncatedSim"`
	ForbidWeakenedChecks   bool              `json:"forbidWeakenedChecks"`
	ProtectedPaths         []ProtectedPath   `json:"protectedPaths"`
	ForbiddenImports       []ForbiddenImport `json:"forbiddenImports"`
	RequireDecisionReview  bool              `json:"requireDecisionReview"`
	WarnOnForeignCode      bool              `json:"warnOnForeignCode"`
	Upgrades               Upgrades          `json:"upgrades"`
}

// ProtectedPath names files that no change may touch.
type ProtectedPath struct {
	Glob   Glob   `json:"glob"`
	Reason string `json:"reason"`
}

// ForbiddenImport keeps the files of From from importing those of To.
type ForbiddenImport struct {
	From   Glob   `json:"from"`
	To     Glob   `json:"to"`
	Reason string `json:"reason"`
}

// Upgrades governs dependency upgrades.
type Upgrades struct {
	AutoMergeOnGreen bool     `json:"autoMergeOnGreen"`
	AlwaysReview     []Glob   `json:"alwaysReview"`
	Pinned           []Pinned `json:"pinned"`
}

// Pinned is a package that is never upgraded.
type Pinned struct {
	Package string `json:"package"`
	Reason  string `json:"reason"`
}

// Default is the policy of a repository that has no file.
func Default() Policy {
	return Policy{Version: 1, RequireSimPass: true, ForbidTruncatedSim: true, ForbidWeakenedChecks: true}
}

// Parse reads a policy. A key that it does not know is an error, since a rule with a typo guards nothing.
func Parse(data []byte) (Policy, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	p := Default()
	p.Version = 0
	err := json.Unmarshal(data, &p)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d is not JSON: %w", bytes.Count(data[:syntax.Offset], []byte("\n"))+1, err)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s must be %s, not %s", cmp.Or(wrong.Field, "the whole file"), kindName(wrong.Type), wrong.Value)
	}
	if err == nil {
		err = knownKeys(data, reflect.TypeFor[Policy](), "")
	}
	if err == nil {
		err = p.validate()
	}
	if err != nil {
		return Policy{}, fmt.Errorf("%s: %w", File, err)
	}
	return p, nil
}

func kindName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return kindName(t.Elem())
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "a list"
	case reflect.Struct:
		return "an object"
	}
	return "a number"
}

// knownKeys checks JSON that is known to fit t.
func knownKeys(data []byte, t reflect.Type, at string) error {
	var errs []error
	switch t.Kind() {
	case reflect.Slice:
		var items []json.RawMessage
		_ = json.Unmarshal(data, &items)
		for i, item := range items {
			errs = append(errs, knownKeys(item, t.Elem(), fmt.Sprintf("%s[%d].", strings.TrimSuffix(at, "."), i)))
		}
	case reflect.Struct:
		var object map[string]json.RawMessage
		_ = json.Unmarshal(data, &object)
		fields := map[string]reflect.Type{}
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			fields[name] = field.Type
		}
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if field, ok := fields[key]; ok {
				errs = append(errs, knownKeys(object[key], field, at+key+"."))
			} else {
				errs = append(errs, fmt.Errorf("unknown key %q: %s", at+key, spelling.Hint(key, slices.Sorted(maps.Keys(fields)))))
			}
		}
	}
	return errors.Join(errs...)
}

func (p Policy) validate() error {
	switch {
	case p.Version != 1:
		return errors.New(`it must say "version": 1`)
	case p.MaxBlastRadius != nil && *p.MaxBlastRadius < 0:
		return errors.New("maxBlastRadius must be 0 or more, or null for no limit")
	case slices.ContainsFunc(p.ProtectedPaths, func(r ProtectedPath) bool { return r.Glob == "" }):
		return errors.New("each of protectedPaths needs a glob")
	case slices.ContainsFunc(p.ForbiddenImports, func(r ForbiddenImport) bool { return r.From == "" || r.To == "" }):
		return errors.New("each of forbiddenImports needs a from and a to")
	case slices.ContainsFunc(p.Upgrades.Pinned, func(r Pinned) bool { return r.Package == "" || r.Reason == "" }):
		return errors.New("each of upgrades.pinned needs a package and a reason")
	}
	return nil
}

// Glob matches whole paths: * within a segment, ** across segments.
type Glob string

// UnmarshalText takes a leading / or ./ for the top, and a trailing / for all that a
// folder holds, as .gitignore does. Left as they are, such globs would guard nothing.
func (g *Glob) UnmarshalText(text []byte) error {
	glob := strings.TrimPrefix(strings.TrimPrefix(string(text), "./"), "/")
	if strings.HasSuffix(glob, "/") {
		glob += "**"
	}
	*g = Glob(glob)
	return nil
}
