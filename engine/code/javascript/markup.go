package javascript

import (
	"bytes"
	"strings"
)

// markup scans a Vue, Svelte or Astro component, or a page.
func (s *scanner) markup(src []byte) {
	if rest, ok := bytes.CutPrefix(bytes.TrimSpace(src), []byte("---")); ok {
		var frontMatter []byte
		frontMatter, src, _ = bytes.Cut(rest, []byte("\n---"))
		s.script(frontMatter, false)
	}
	for {
		open := bytes.IndexByte(src, '<')
		if open < 0 {
			s.inlineLoads(src)
			return
		}
		s.inlineLoads(src[:open])
		if src = src[open+1:]; len(src) == 0 || src[0]|0x20-'a' >= 26 {
			continue // What a comment holds is scanned too, which costs a needless edge at worst.
		}
		tag := src[:tagEnd(src)]
		src = src[len(tag):]
		name := bytes.ToLower(tag[:max(bytes.IndexAny(tag, " \t\r\n>"), 0)])
		s.tag(string(name), tag)
		if embeds := string(name) == "script" || string(name) == "style"; !embeds || bytes.HasSuffix(tag, []byte("/>")) {
			continue
		}
		var body []byte
		body, src, _ = bytes.Cut(src, append([]byte("</"), tag[:len(name)]...))
		if language := attribute(tag, "lang"); string(name) == "style" {
			s.style(body)
		} else {
			s.script(body, language != "ts")
		}
	}
}

// tagEnd finds the end of a tag, past any ">" in a quoted value, as in generic="T extends A<B>".
func tagEnd(src []byte) int {
	for i := 0; i < len(src); i++ {
		switch c := src[i]; {
		case c == '>':
			return i + 1
		case c == '<':
			return i
		case (c == '"' || c == '\'') && src[i-1] == '=':
			i += bytes.IndexByte(src[i+1:min(i+2048, len(src))], c) + 1
		}
	}
	return len(src)
}

func (s *scanner) tag(name string, tag []byte) {
	s.inlineLoads(tag)
	for _, key := range []string{"src", "href"} {
		switch value := attribute(tag, key); {
		case value == "" || strings.ContainsAny(value, ":{#") || key == "href" && name == "a":
		case isRelative(value) && (name == "script" || name == "style" || name == "template"):
			s.add(importRef, value, "*")
		default:
			s.add(mentionRef, value)
		}
	}
}

// inlineLoads finds import() and require() in a template's expressions.
func (s *scanner) inlineLoads(text []byte) {
	for _, call := range []string{"import(", "require("} {
		for rest := text; ; {
			at := bytes.Index(rest, []byte(call))
			if at < 0 {
				break
			}
			rest = rest[at:]
			end := bytes.IndexByte(rest, ')') + 1
			if end == 0 {
				break
			}
			s.lex(rest[:end], false)
			rest = rest[end:]
		}
	}
}

// attribute is the value of name="value" in a tag, or empty.
func attribute(tag []byte, name string) string {
	for {
		before, after, found := bytes.Cut(tag, []byte(name))
		if !found {
			return ""
		}
		tag = after
		value, assigned := bytes.CutPrefix(bytes.TrimSpace(after), []byte("="))
		if value = bytes.TrimSpace(value); !assigned || len(value) == 0 || len(before) == 0 || before[len(before)-1] > ' ' {
			continue
		}
		if value[0] == '"' || value[0] == '\'' {
			value, _, _ = bytes.Cut(value[1:], value[:1])
		} else if end := bytes.IndexAny(value, " \t\r\n>"); end >= 0 {
			value = value[:end]
		}
		return string(value)
	}
}

// style scans CSS, Sass, Less or Stylus.
func (s *scanner) style(src []byte) {
	importing := false
	for i := 0; i < len(src); i++ {
		switch c, rest := src[i], src[i+1:]; {
		case c == '/' && bytes.HasPrefix(rest, []byte("*")):
			comment, _, _ := bytes.Cut(rest[1:], []byte("*/"))
			i += len(comment) + 3
		case c == ';' || c == '{':
			importing = false
		case c == '@':
			name := rest[:len(rest)-len(bytes.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz"))]
			switch string(name) {
			case "import", "use", "forward", "require", "reference", "config", "plugin":
				importing = true
			}
			// The indented syntaxes need no quotes.
			if target := bytes.TrimLeft(rest[len(name):], " "); importing && len(target) > 0 && (target[0] == '.' || isWordByte(target[0])) {
				if end := bytes.IndexAny(target, " \r\n;("); end < 0 {
					s.addStyle(target)
				} else if target[end] != '(' {
					s.addStyle(target[:end])
				}
			}
		case c == '"' || c == '\'':
			end := bytes.IndexAny(rest, string(c)+"\n")
			if end < 0 {
				return
			}
			if importing || bytes.HasSuffix(src[:i], []byte("from ")) {
				s.addStyle(rest[:end])
			}
			i += end + 1
		case c == '(' && bytes.HasSuffix(src[:i], []byte("url")):
			target, _, _ := bytes.Cut(rest, []byte(")"))
			s.addStyle(bytes.Trim(target, " \t\r\n\"'"))
			i += len(target) + 1
		}
	}
}

func (s *scanner) addStyle(target []byte) {
	if len(target) > 0 && target[0] != '#' && !bytes.ContainsAny(target, ":{") {
		s.add(styleRef, string(target))
	}
}
