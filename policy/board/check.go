package board

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/config/spelling"
	"keel/policy"
)

// The limits of a board.
const (
	MaxBytes   = 256 << 10
	maxFields  = 50
	maxActions = 30
	maxSteps   = 20
	maxTimeout = 600
)

// Validate implements [policy.Item].
func (b Board) Validate() error {
	switch {
	case len(b.Actions) == 0:
		return errors.New("a board needs actions, each with a label and steps")
	case len(b.Fields) > maxFields || len(b.Actions) > maxActions || len(b.Receiver().Shown) > MaxBytes:
		return fmt.Errorf("a board has at most %d fields, %d actions and %d KB: split it", maxFields, maxActions, MaxBytes>>10)
	case policy.Visible(b.Receiver().Shown) != b.Receiver().Shown:
		return errors.New("the board holds invisible characters, which a person could not review: remove them")
	}
	fields := scope{}
	for _, f := range b.Fields {
		if err := cmp.Or(fields.add(f.Key, cmp.Or(f.Kind, Text)), f.validate()); err != nil {
			return fmt.Errorf("field %q: %w", f.Key, err)
		}
	}
	for i, a := range b.Actions {
		if a.Label != policy.Headline(a.Label, 100) || a.Label == "" || slices.ContainsFunc(b.Actions[:i], func(other Action) bool { return strings.EqualFold(other.Label, a.Label) }) {
			return fmt.Errorf("action %d needs a short label that no other has", i+1)
		} else if len(a.Steps) == 0 || len(a.Steps) > maxSteps {
			return fmt.Errorf("action %q needs 1 to %d steps", a.Label, maxSteps)
		}
		known := maps.Clone(fields)
		for j, step := range a.Steps {
			if err := step.validate(known); err != nil {
				return fmt.Errorf("action %q, step %d: %w", a.Label, j+1, err)
			}
		}
	}
	return policy.ValidName(b.Name)
}

// scope holds the kind of each key that a step may name.
type scope map[string]string

func (s scope) add(key, kind string) error {
	if !slices.Equal(keysIn("{{"+key+"}}"), []string{key}) || len(key) > policy.MaxName {
		return errors.New("a key is a letter and then letters, digits, _ and -")
	} else if s[key] != "" {
		return fmt.Errorf("the key %q is taken", key)
	}
	s[key] = kind
	return nil
}

// beyond returns the first key in the templates that is of none of the kinds, or "".
func (s scope) beyond(kinds []string, templates ...string) string {
	for _, key := range keysIn(templates...) {
		if !slices.Contains(kinds, s[key]) {
			return key
		}
	}
	return ""
}

func (f Field) validate() error {
	kinds := []string{Text, Multiline, Number, Boolean, Choice, JSON, Secret}
	switch {
	case !slices.Contains(kinds, cmp.Or(f.Kind, Text)):
		return fmt.Errorf("kind is one of %s", strings.Join(kinds, ", "))
	case (f.Kind == Choice) != (len(f.Options) > 0):
		return errors.New("options go with the kind choice, which needs them")
	case (f.Kind == Secret) != (f.Secret != "") || f.Kind == Secret && f.Default != "":
		return errors.New("the kind secret needs secret, the name of one, and has no default. No other kind names a secret")
	case f.Kind == Secret:
		return policy.ValidSecretName(f.Secret)
	case f.Default != "":
		_, err := f.Take(f.Default)
		return err
	}
	return nil
}

func (s Step) validate(known scope) error {
	secret := false
	for _, key := range s.Keys() {
		if known[key] == "" {
			return fmt.Errorf("{{%s}} is neither a field nor an earlier capture: %s", key, spelling.Hint(key, slices.Sorted(maps.Keys(known))))
		}
		secret = secret || known[key] == Secret
	}
	var err error
	switch request, command := s.Method+s.URL+s.Body != "" || len(s.Headers) > 0, s.Command+s.Stdin != "" || len(s.Args)+len(s.Env) > 0; {
	case request == command || s.URL+s.Command == "":
		err = errors.New("a step is either a request (url, method, headers, body) or a command (command, args, env, stdin)")
	case s.TimeoutS < 0 || s.TimeoutS > maxTimeout:
		err = fmt.Errorf("timeout_s is from 1 to %d", maxTimeout)
	case len(s.Captures) > maxFields:
		err = fmt.Errorf("a step has at most %d captures", maxFields)
	case request:
		err = s.validRequest(known)
	default:
		err = s.validCommand(known, secret)
	}
	for _, c := range s.Captures {
		if c.From != FromOutput && (c.Path == "" || c.From != FromJSON && (c.From != FromHeader || s.URL == "")) {
			err = cmp.Or(err, fmt.Errorf("capture %q: from is output, json with a path such as items.0.id, or for a request header with its name as the path", c.As))
		}
		err = cmp.Or(err, known.add(c.As, Text))
	}
	return err
}

func (s Step) validRequest(known scope) error {
	origin, _ := SplitURL(s.URL)
	if key := known.beyond([]string{Choice}, origin); key != "" {
		return fmt.Errorf("{{%s}} could send the request to any host: write the host out, or make the field a choice of hosts", key)
	} else if !strings.HasPrefix(origin, "{{") && !strings.HasPrefix(origin, "http://") && !strings.HasPrefix(origin, "https://") || strings.ContainsAny(origin, `@\`) {
		return errors.New("url must be http:// or https:// and a plain host: put credentials in headers")
	} else if methods := "GET HEAD POST PUT PATCH DELETE OPTIONS"; s.Method != "" && !slices.Contains(strings.Fields(methods), strings.ToUpper(s.Method)) {
		return fmt.Errorf("method is one of %s", methods)
	}
	for name, template := range s.Headers {
		routes := slices.Contains([]string{"host", "content-type", "forwarded", "x-forwarded-host"}, strings.ToLower(name))
		if len(keysIn(name)) > 0 || routes && known.beyond([]string{Choice}, template) != "" {
			return fmt.Errorf("the header %s says where the request goes or how it is read, so no free text may fill it", name)
		}
	}
	return nil
}

var (
	interpreter = pattern.Lazy(`^((ba|da|z|k|fi|a)?sh|python[\d.]*|node(js)?|deno|bun|perl|ruby|php|lua|pwsh|osascript|psql|mysql)$`)
	// codeOption is an interpreter's option whose value is a program.
	codeOption = pattern.Lazy(`^(-[a-z]{0,3}[ceEpr]|--eval|--print|--command|--execute|-Command|eval)$`)
	// steering is a variable that picks code to load, or a host to talk to.
	steering   = pattern.Lazy(`(?i)^(LD_|DYLD_|GIT_|PYTHON|NODE_|PERL|RUBY|BASH|ENV$|HOME$|IFS$|PS4$)|(PATH|PROXY|OPTIONS|OPTS)$`)
	addressing = pattern.Lazy(`(?i)(URL|URI|HOST|HOSTNAME|ENDPOINT|ADDR|SERVER)$`)
)

func (s Step) validCommand(known scope, secret bool) error {
	closed, open := []string{Choice, Number, Boolean}, []string{Choice, Number, Boolean, Text, Multiline, JSON}
	if len(keysIn(s.Command)) > 0 || !strings.Contains(s.Command, "/") && strings.ContainsAny(s.Command, " \t\n") {
		return errors.New("command is the fixed name of one program, and no shell reads it: put the rest in args")
	} else if key := known.beyond(open, s.Args...); key != "" {
		return fmt.Errorf("any process can read a command line, so the secret {{%s}} cannot be in args: pass it in env or stdin", key)
	} else if key := known.beyond([]string{Choice, Boolean}, s.Args...); secret && key != "" {
		return fmt.Errorf("this command gets a secret, and {{%s}} in args could steer it to another host: pass the field in env or stdin, or make it a choice", key)
	}
	words := append([]string{s.Command}, s.Args...)
	if at := slices.IndexFunc(words, func(word string) bool { return interpreter().MatchString(path.Base(word)) }); at >= 0 {
		rest := words[at+1:]
		// An interpreter's program is its first operand, or the value of an option. With neither, it is stdin.
		code := []string{s.Stdin}
		if end := slices.IndexFunc(rest, func(word string) bool { return !strings.HasPrefix(word, "-") }); end >= 0 {
			code = slices.Clone(rest[:end+1])
		} else {
			code = append(code, rest...)
		}
		for i := 1; i < len(rest); i++ {
			if codeOption().MatchString(rest[i-1]) {
				code = append(code, rest[i])
			}
		}
		if key := known.beyond(closed, code...); key != "" {
			return fmt.Errorf("%s would run {{%s}} as code: pass the field in env, or as an argument after the program", words[at], key)
		}
	}
	for name, template := range s.Env {
		if name == "" || strings.ContainsAny(name, "={ ") {
			return fmt.Errorf("env: %q cannot name a variable", name)
		} else if key := known.beyond([]string{Choice, Secret}, template); key != "" && (steering().MatchString(name) || secret && addressing().MatchString(name)) {
			return fmt.Errorf("the variable %s picks code or a host, so {{%s}} cannot fill it: make the field a choice", name, key)
		}
	}
	return nil
}

// maxValue bounds what a field is given.
const maxValue = 64 << 10

// Value is what a key stands for in one run.
type Value struct {
	Text string
	// Literal says that Text is JSON, which goes into a JSON body as it is. Any other text becomes a string.
	Literal bool
	// Chosen says that the board itself lists the text.
	Chosen bool
}

// Take checks what a field is given.
func (f Field) Take(text string) (Value, error) {
	trimmed := strings.TrimSpace(text)
	switch {
	case f.Kind == Secret:
		return Value{}, fmt.Errorf("keel fills it from the secret %s: leave it out", f.Secret)
	case len(text) > maxValue || strings.ContainsRune(text, 0):
		return Value{}, fmt.Errorf("it takes up to %d KB of text, with no NUL", maxValue>>10)
	case trimmed == "" && (f.Required || f.Kind == Choice):
		return Value{}, fmt.Errorf("it is required. %s", cmp.Or(strings.Join(f.Options, ", "), f.Hint, f.Label))
	case f.Kind == Choice && !slices.Contains(f.Options, trimmed):
		return Value{}, fmt.Errorf("%.80q is not one of its options: %s", text, strings.Join(f.Options, ", "))
	case f.Kind == Choice:
		return Value{Text: trimmed, Chosen: true}, nil
	case f.Kind == Boolean && !slices.Contains([]string{"", "true", "false"}, strings.ToLower(trimmed)):
		return Value{}, fmt.Errorf("%.80q is neither true nor false", text)
	case f.Kind == Boolean:
		return Value{Text: cmp.Or(strings.ToLower(trimmed), "false"), Literal: true}, nil
	case f.Kind == Number && trimmed != "" && (json.Unmarshal([]byte(trimmed), new(float64)) != nil || trimmed == "null"):
		return Value{}, fmt.Errorf("%.80q is not a number such as 12.5", text)
	case f.Kind == JSON && trimmed != "" && !json.Valid([]byte(trimmed)):
		return Value{}, fmt.Errorf("%.80q is not JSON", text)
	case f.Kind == Number || f.Kind == JSON:
		return Value{Text: trimmed, Literal: true}, nil
	case f.Kind != Multiline && strings.ContainsAny(text, "\r\n"):
		return Value{}, errors.New("it takes one line")
	}
	return Value{Text: text}, nil
}

// Values checks what is given for an action. It returns the values of the fields that the action
// uses, and apart from them the names of its secrets, by key.
func (b Board) Values(a Action, given map[string]string) (values map[string]Value, secrets map[string]string, err error) {
	var used, keys []string
	for _, step := range a.Steps {
		used = append(used, step.Keys()...)
	}
	values, secrets = map[string]Value{}, map[string]string{}
	for _, f := range b.Fields {
		text, isGiven := given[f.Key]
		if keys = append(keys, f.Key); !isGiven {
			text = f.Default
		}
		if !isGiven && !slices.Contains(used, f.Key) {
			continue
		} else if !isGiven && f.Kind == Secret {
			secrets[f.Key] = f.Secret
		} else if values[f.Key], err = f.Take(text); err != nil {
			return nil, nil, fmt.Errorf("field %s: %w", f.Key, err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(keys, key) {
			return nil, nil, fmt.Errorf("board %s has no field %.80q: %s", b.Name, key, spelling.Hint(key[:min(len(key), 80)], keys))
		}
	}
	return values, secrets, nil
}
