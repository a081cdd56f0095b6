package javascript

import "strings"

// settingsIn scans the settings of a test runner or a bundler, written as code or as JSON.
// Any string may name a module that runs before every test, unless its key says otherwise.
func (s *scanner) settingsIn() {
	if !s.manifest {
		s.settingsWithin(span{0, len(s.list)})
		return
	}
	if s.kind(0) != '{' {
		return
	}
	for property := range s.items(0) {
		switch s.text(property.from) {
		case "jest", "vitest", "mocha", "ava", "tap", "babel", "browser":
			s.settingsWithin(span{property.from + 1, property.to})
		case "imports":
			// Deno's import map is a list of aliases. Node's keys start with "#", and have rules of their own.
			if !strings.HasPrefix(s.text(property.from+3), "#") {
				s.aliases(aliasRef, span{property.from + 2, property.to})
			}
		case "_moduleAliases":
			s.aliases(aliasRef, span{property.from + 2, property.to})
		}
	}
}

func (s *scanner) settingsWithin(part span) {
	for i := part.from; i < part.to; i++ {
		kind := s.kind(i)
		if keyed := s.kind(i+1) == ':' || s.kind(i+1) == '=' && kind == word; keyed && (kind == word || kind == quoted) {
			if value := s.expression(i + 2); s.setting(s.text(i), value) {
				i = max(i, value.to-1)
				continue
			}
		}
		switch {
		case s.kind(i+1) == '+' && s.kind(i-1) != '+':
			s.add(mentionRef, s.fold(s.expression(i)))
		case s.is(i, "alias") || s.is(i, "moduleNameMapper") || s.is(i, "resolveId"):
			s.add(aliasRef, unknown, unknown)
		case kind == quoted && !s.is(i-1, "from"):
			s.add(mentionRef, s.text(i))
		case kind == templateOpen:
			s.add(mentionRef, s.template(i, 0))
		case kind == word && s.kind(i+1) == '(':
			if text := s.evaluator.call(i+1, 0); text != unknown {
				s.add(mentionRef, text)
			}
		}
	}
}

// setting takes a key and its value, and says whether it has used the value up.
func (s *scanner) setting(key string, value span) bool {
	switch key {
	case "alias", "aliases":
		s.aliases(aliasRef, value)
	case "moduleNameMapper":
		s.aliases(mapperRef, value)
	case "modulePaths", "moduleDirectories", "modules", "roots", "root", "rootDir":
		s.eachString(moduleRootRef, value)
	case "include", "testMatch", "spec", "files", "spec_files":
		s.eachString(testGlobRef, value)
	case "testRegex":
		s.eachString(testRegexRef, value)
	case "testPathIgnorePatterns":
		s.eachString(ignoreRegexRef, value)
	case "importSource", "jsxImportSource":
		s.eachString(jsxRef, value)
	case "automock":
		if !s.is(value.from, "false") {
			s.facts.Flags |= mocksEverything
		}
	case "exclude", "includeSource", "coverage", "collectCoverageFrom", "coverageThreshold", "coveragePathIgnorePatterns", "transformIgnorePatterns",
		"modulePathIgnorePatterns", "watchPathIgnorePatterns", "watch", "ignore", "only", "dir", "outDir", "build", "optimizeDeps", "entry", "name", "displayName":
	default:
		return false
	}
	return true
}

func (s *scanner) eachString(kind uint8, value span) {
	add := func(item span) {
		if s.kind(item.from) == regex {
			s.add(kind, s.text(item.from))
		} else if text := s.fold(item); text != unknown {
			s.add(kind, text)
		}
	}
	if s.kind(value.from) != '[' {
		add(value)
		return
	}
	for item := range s.items(value.from) {
		add(item)
	}
}

// aliases reads `{ name: target }` and `[{ find: name, replacement: target }]`. Any other is an alias of unknown name.
func (s *scanner) aliases(kind uint8, value span) {
	if bracket := s.kind(value.from); bracket != '{' && bracket != '[' {
		s.add(aliasRef, unknown, unknown)
		return
	}
	for item := range s.items(value.from) {
		if first := s.kind(item.from); first == '{' {
			s.findAndReplace(item.from)
		} else if (first == word || first == quoted) && s.kind(item.from+1) == ':' {
			s.add(kind, s.text(item.from), s.aliasTargets(span{item.from + 2, item.to})...)
		} else {
			s.add(aliasRef, unknown, unknown)
		}
	}
}

func (s *scanner) findAndReplace(open int) {
	find, targets := -1, []string{unknown}
	for property := range s.items(open) {
		switch s.text(property.from) {
		case "find":
			find = property.from + 2
		case "replacement":
			targets = s.aliasTargets(span{property.from + 2, property.to})
		}
	}
	switch s.kind(find) {
	case quoted:
		s.add(aliasRef, s.text(find), targets...)
	case regex:
		// Vite replaces the match alone, where Jest replaces the whole specifier.
		for i := range targets {
			targets[i] += restOfSpecifier
		}
		s.add(mapperRef, s.text(find), targets...)
	default:
		s.add(aliasRef, unknown, unknown)
	}
}

// restOfSpecifier in a mapper's target stands for what follows the match.
const restOfSpecifier = "$'"

func (s *scanner) aliasTargets(value span) []string {
	if s.kind(value.from) != '[' {
		return []string{s.fold(value)}
	}
	var targets []string
	for item := range s.items(value.from) {
		targets = append(targets, s.fold(item))
	}
	return targets
}

// settingsWords scans settings in YAML or TOML, where a string needs no quotes.
func (s *scanner) settingsWords(src []byte) {
	for _, text := range strings.FieldsFunc(string(src), func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'[],=", r) }) {
		s.add(mentionRef, text)
	}
}
