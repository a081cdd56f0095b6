package javascript

import "strings"

// importDeclaration scans every form that starts with the keyword, and returns the last token that it has used up.
func (s *scanner) importDeclaration(i int) int {
	if s.kind(i+1) == quoted {
		s.add(importRef, s.text(i+1))
		return i + 1
	}
	at, kind := i+1, uint8(importRef)
	// In `import type from "x"` the word is a name.
	if named := s.kind(at+1) == ',' || s.is(at+1, "from") && s.kind(at+2) == quoted; !named {
		if s.is(at, "type") || s.is(at, "typeof") {
			at, kind = at+1, typeRef
		} else if s.is(at, "defer") || s.is(at, "source") && s.kind(at+1) == word {
			at++
		}
	}
	var names []string
	if s.kind(at) == word {
		if s.kind(at+1) == '=' && s.is(at+2, "require") && s.kind(at+4) == quoted {
			s.add(kind, s.text(at+4), "*")
			return at + 4
		}
		if names, at = append(names, "default"), at+1; s.kind(at) == ',' {
			at++
		}
	}
	switch s.kind(at) {
	case '*':
		names, at = append(names, "*"), at+3
	case '{':
		// With `import { type A }` the module is still loaded under verbatimModuleSyntax.
		taken, _ := s.bindings(at)
		names, at = append(names, taken...), s.after(at)
	}
	if !s.is(at, "from") || s.kind(at+1) != quoted {
		return i
	}
	s.add(kind, s.text(at+1), names...)
	return at + 1
}

// bindings reads `{ a, type b, c as d }`.
func (s *scanner) bindings(open int) (taken, given []string) {
	for item := range s.items(open) {
		if length := item.to - item.from; length%2 == 0 && length > 0 {
			item.from++
		}
		if item.from < item.to {
			taken, given = append(taken, s.text(item.from)), append(given, s.text(item.to-1))
		}
	}
	return taken, given
}

func (s *scanner) exportDeclaration(i int) int {
	at, kind := i+1, uint8(importRef)
	if s.is(at, "type") && (s.kind(at+1) == '{' || s.kind(at+1) == '*') {
		at, kind = at+1, typeRef
	}
	var taken, given []string
	switch s.kind(at) {
	case '*':
		if taken, given, at = []string{"*"}, []string{"*"}, at+1; s.is(at, "as") {
			given, at = []string{s.text(at + 1)}, at+2
		}
	case '{':
		taken, given = s.bindings(at)
		at = s.after(at)
	default:
		given = s.declaredNames(at)
	}
	s.facts.Exports = append(s.facts.Exports, given...)
	if !s.is(at, "from") || s.kind(at+1) != quoted {
		return i
	}
	s.add(kind, s.text(at+1), taken...)
	return at + 1
}

func (s *scanner) declaredNames(at int) []string {
	for start := at; ; at++ {
		switch string(s.raw(at)) {
		case "default":
			return []string{"default"}
		case "declare", "async", "abstract", "function", "*", "class", "const", "let", "var", "enum", "interface", "type", "namespace", "import":
			if s.kind(at+1) != '=' && s.kind(at+1) != '(' && s.kind(at+1) != ':' {
				continue
			}
		}
		switch {
		case at == start:
			return nil
		case s.kind(at) == '{' || s.kind(at) == '[':
			var names []string
			for item := range s.items(at) {
				if name := item.to - 1; s.kind(name) == word {
					names = append(names, s.text(name))
				}
			}
			return names
		case s.kind(at) == word:
			return []string{s.text(at)}
		}
		return nil
	}
}

// commonExports reads `exports.a =` and `module.exports = { a, b: c }`.
func (s *scanner) commonExports(i int) {
	switch {
	case s.kind(i+1) == '.' && s.kind(i+3) == '=' && s.kind(i+4) != '=':
		s.facts.Exports = append(s.facts.Exports, s.text(i+2))
	case s.is(i-2, "module") && s.kind(i+1) == '=' && s.kind(i+2) == '{':
		s.facts.Exports = append(s.facts.Exports, s.keys(i+2)...)
	}
}

// keys lists the plain keys of an object, and "*" for any other.
func (s *scanner) keys(open int) []string {
	var keys []string
	for item := range s.items(open) {
		if kind := s.kind(item.from); kind == word || kind == quoted {
			keys = append(keys, s.text(item.from))
		} else {
			keys = append(keys, "*")
		}
	}
	return keys
}

// call scans a word that arguments or type arguments follow.
func (s *scanner) call(i int) {
	name, open := s.raw(i), i+1
	if s.kind(open) == '<' {
		if !s.isProperty(i) || !s.is(i-2, "vi") && !s.is(i-2, "jest") && !s.is(i-2, "meta") {
			return
		}
		for open < min(i+64, len(s.list)) && (s.kind(open) != '(' || s.kind(open-1) != '>') {
			open = s.after(open)
		}
		if s.kind(open) != '(' {
			return
		}
	}
	var receiver []byte
	if s.isProperty(i) {
		receiver = s.raw(i - 2)
	}
	switch string(receiver) {
	case "":
		s.functionCall(i, open)
	case "module", "import":
		if string(name) == "require" || string(receiver) == "import" {
			s.load(i, open)
		}
	case "require", "meta":
		s.resolverCall(string(name), open)
	case "jest", "vi", "mock", "td", "quibble":
		s.mockCall(string(name), open)
	}
	s.pathCall(i, open, receiver)
}

func (s *scanner) functionCall(i, open int) {
	switch string(s.raw(i)) {
	case "import", "require":
		// A method or function of that name has a body, or a parameter with a type.
		if defined := s.kind(s.after(open)) == '{' && s.kind(open+1) != quoted || s.is(i-1, "function") ||
			s.kind(open+1) == word && (s.kind(open+2) == ':' || s.kind(open+2) == '?' && s.kind(open+3) == ':'); !defined {
			s.load(i, open)
		}
	case "_require", "__require", "nodeRequire", "requireCjs", "cjsRequire", "__non_webpack_require__", "proxyquire", "rewire", "esmock", "importFresh", "jiti":
		s.load(i, open)
	case "Worker", "SharedWorker":
		s.facts.RunsCode = true
	case "createRequire":
		if next := s.after(open); s.kind(next) == '(' {
			s.load(i, next)
		}
	case s.loader:
		s.load(i, open)
	}
}

// load takes the argument of import() or require().
func (s *scanner) load(i, open int) {
	argument := s.item(open, 0)
	if argument == (span{}) {
		return
	}
	text, kind := s.fold(argument), uint8(importRef)
	// A query that defeats the module cache leaves the file known.
	if file, _, queried := strings.Cut(text, "?"); queried && !strings.Contains(file, unknown) {
		text = file
	}
	if strings.Contains(text, unknown) {
		s.add(computedRef, text[:min(len(text), 1024)])
		return
	}
	if s.is(i-1, "typeof") && s.typed {
		kind = typeRef
	}
	names, before := []string{"*"}, i-1
	if s.is(before, "await") {
		before--
	}
	if next := s.kind(s.after(open)); s.kind(before) == '=' && s.kind(before-1) == '}' && s.kind(s.mate(before-1)) == '{' && next != '.' && next != '(' && next != '[' {
		names = s.keys(s.mate(before - 1))
	}
	s.add(kind, text, names...)
	s.useUp(argument)
}

// useUp keeps a specifier from being taken for a path too.
func (s *scanner) useUp(argument span) {
	if argument.to == argument.from+1 && s.kind(argument.from) == quoted {
		s.list[argument.from].kind = number
	}
}

// resolverCall scans the methods of require and of import.meta.
func (s *scanner) resolverCall(name string, open int) {
	first := s.item(open, 0)
	switch name {
	case "resolve":
		if text := s.fold(first); !strings.Contains(text, unknown) {
			s.add(mentionRef, text)
		} else if isRelative(text) {
			s.add(computedRef, text)
		}
	case "context":
		s.add(globRef, s.fold(first)+"/**")
	case "glob", "globEager":
		if s.kind(first.from) != '[' {
			s.add(globRef, s.fold(first))
			return
		}
		for pattern := range s.items(first.from) {
			if text := s.fold(pattern); !strings.HasPrefix(text, "!") {
				s.add(globRef, text)
			}
		}
	}
}

func (s *scanner) mockCall(name string, open int) {
	switch name {
	case "mock", "doMock", "unmock", "doUnmock", "setMock", "unstable_mockModule", "module", "replace", "replaceEsm", "esm",
		"requireActual", "requireMock", "importActual", "importMock", "createMockFromModule", "genMockFromModule":
		argument := s.item(open, 0)
		if s.is(argument.from, "import") && s.kind(argument.from+1) == '(' {
			s.add(mockRef, s.fold(s.item(argument.from+1, 0)))
		} else if text := s.fold(argument); strings.Contains(text, unknown) {
			s.add(computedRef, text)
		} else {
			s.add(mockRef, text)
			s.useUp(argument)
		}
	case "enableAutomock":
		s.facts.Flags |= mocksEverything
	}
}

// pathCall scans the calls that build paths, open files and start programs.
func (s *scanner) pathCall(i, open int, receiver []byte) {
	builds := false
	switch name := s.raw(i); string(name) {
	case "join", "resolve":
		builds = string(receiver) == "path" || s.usesPathModule && string(receiver) != "Promise" && string(receiver) != "require"
	case "URL":
		builds = s.is(s.item(open, 1).from, "import")
	case "readdir", "readdirSync", "opendir", "opendirSync", "readDir", "readDirSync":
		if text := s.fold(s.item(open, 0)); text != unknown {
			s.literal([]byte(text+"/*"), true)
		}
	case "readFile", "readFileSync", "createReadStream", "existsSync", "stat", "statSync", "access", "accessSync", "open", "openSync",
		"cp", "cpSync", "copy", "copySync", "copyFile", "copyFileSync", "glob", "globSync", "globby", "fg", "readTextFile", "readJson", "readJsonSync":
		if s.facts.ReadsFiles {
			s.bareUntil = max(s.bareUntil, s.item(open, 0).to)
		}
	case "spawn", "spawnSync", "exec", "execSync", "execFile", "execFileSync", "fork", "execa", "execaSync", "execaNode", "x", "Worker", "Command":
		if s.facts.RunsCode {
			s.bareUntil = max(s.bareUntil, s.item(open, 0).to, s.item(open, 1).to)
		}
	case "static", "serveStatic", "chdir":
		s.bareUntil = max(s.bareUntil, s.item(open, 0).to)
	}
	if builds {
		s.literal([]byte(s.evaluator.call(open, 0)), true)
	}
}
