package plain

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"keel/policy"
)

// The limits of the Agent Skills format, in characters.
const (
	maxDescription   = 1024
	maxCompatibility = 500
)

// globalKey marks a global skill in metadata, which is where the format lets a tool add fields.
const globalKey = "keel-global"

// split cuts Markdown after its front matter, in which each line keeps its number.
func split(text string) (front, body string, err error) {
	read, opened := 0, false
	for line := range strings.Lines(text) {
		switch fence := strings.TrimRight(line, " \t\n") == "---"; {
		case fence && opened:
			return text[:read], tidy(text[read+len(line):]), nil
		case fence:
			opened = true
		case !opened && strings.TrimSpace(line) != "":
			return "", tidy(text), nil
		}
		read += len(line)
	}
	if opened {
		return "", "", errors.New("its front matter does not end: add a line of --- after the fields")
	}
	return "", "", nil
}

// tidy drops the blank lines around a text, and keeps the indent of its first line.
func tidy(text string) string {
	text = strings.TrimRight(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), " \t\n")
	return text[strings.LastIndexByte(text[:len(text)-len(strings.TrimLeft(text, " \t\n"))], '\n')+1:]
}

func join(front, body string) string {
	if body = tidy(body); front == "" && body != "" && !strings.HasPrefix(body, "---") && !strings.HasPrefix(body, "\ufeff") {
		return body + "\n"
	}
	return strings.TrimRight("---\n"+front+"---\n\n"+body, "\n") + "\n"
}

// take removes a key from a mapping, and returns its value, or an empty node.
func take(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if value := mapping.Content[i+1]; strings.EqualFold(mapping.Content[i].Value, key) {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
			return cmp.Or(value.Alias, value)
		}
	}
	return &yaml.Node{}
}

// readSkill reads a SKILL.md. It refuses what leaves the skill unclear, and notes any other break of the format.
func readSkill(folder, text string) (g policy.Guidance, notes []string, err error) {
	g.Kind = policy.Skill
	front, body, err := split(text)
	if err != nil {
		return g, nil, err
	}
	fields, err := parseYAML(front)
	if err != nil {
		return g, nil, err
	}
	name, description, metadata := take(fields, "name").Value, take(fields, "description"), take(fields, "metadata")
	g.Name, g.Description, g.Text = policy.Name(name), strings.TrimSpace(description.Value), body
	switch {
	case name == "" || g.Description == "" || description.Tag == "!!null":
		return g, nil, errors.New("a skill starts with name and description, each a text, between two lines of ---")
	case folder != "" && g.Name != policy.Name(folder):
		return g, nil, fmt.Errorf("its name is %.80q and its folder's %q: make them the same", name, folder)
	}
	note := func(broken bool, what string) {
		if broken {
			notes = append(notes, fmt.Sprintf("Skill %s breaks the Agent Skills format, so other tools may refuse it: %s.", g.Name, what))
		}
	}
	note(name != g.Name || strings.Contains(name, "_"), "a name has only small letters, digits and -")
	note(utf8.RuneCountInString(g.Description) > maxDescription, fmt.Sprintf("a description has at most %d characters", maxDescription))
	for pair := range slices.Chunk(fields.Content, 2) {
		note(pair[0].Value == "compatibility" && utf8.RuneCountInString(pair[1].Value) > maxCompatibility, fmt.Sprintf("compatibility has at most %d characters", maxCompatibility))
		note(!slices.Contains([]string{"license", "compatibility", "allowed-tools"}, pair[0].Value), fmt.Sprintf("it has no field %.40q", pair[0].Value))
	}
	if metadata.Kind == yaml.MappingNode {
		g.Global = strings.EqualFold(take(metadata, globalKey).Value, "true")
		note(slices.ContainsFunc(metadata.Content, func(n *yaml.Node) bool { return n.Kind != yaml.ScalarNode }), "metadata maps names to texts")
	} else if metadata.Value != "" || len(metadata.Content) > 0 {
		return g, nil, fmt.Errorf("line %d: metadata must be indented lines of \"name: value\"", metadata.Line)
	}
	if len(metadata.Content) > 0 {
		fields.Content = append(fields.Content, textNode("metadata"), metadata)
	}
	// Through JSON, the rest loses its comments and anchors, and so reads the same the next time.
	g.Front, err = toYAML(json.RawMessage(jsonOf(fields)))
	return g, notes, err
}

func writeSkill(g policy.Guidance) (string, error) {
	fields, err := parseYAML(g.Front)
	if err != nil {
		return "", err
	}
	metadata := take(fields, "metadata")
	if metadata.Kind = yaml.MappingNode; g.Global {
		metadata.Content = append(metadata.Content, textNode(globalKey), textNode("true"))
	}
	if len(metadata.Content) > 0 {
		fields.Content = append(fields.Content, textNode("metadata"), metadata)
	}
	description := cmp.Or(strings.TrimSpace(g.Description), policy.Headline(strings.TrimLeft(tidy(g.Text), "# "), 200), g.Name)
	fields.Content = append([]*yaml.Node{textNode("name"), textNode(g.Name), textNode("description"), textNode(description)}, fields.Content...)
	front, err := emit(fields)
	return join(front, g.Text), err
}
