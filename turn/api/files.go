package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"keel/policy"
	"keel/turn/chat"
)

const (
	readingBrief = "You have no tools and can run nothing. The project's files come with the latest message, as data."
	writingBrief = readingBrief + " You change them by answering with JSON, which takes the place of the keel-outcome block."
	// looks is how often the model may be shown other files in one turn.
	looks = 4
	// schemaTokens is kept free for the schema, and for the reason of a refusal.
	schemaTokens = 450
)

// A change is the answer of a model with no tool calling.
type change struct {
	Files    []File   `json:"files" jsonschema:"Each new or changed file, whole, by its path from the project's root."`
	Summary  string   `json:"summary"`
	Delete   []string `json:"delete,omitempty"`
	Read     []string `json:"read,omitempty" jsonschema:"Files not shown that you must see first. Nothing else is then applied."`
	Question string   `json:"question,omitempty" jsonschema:"Only if the user has to settle something."`
}

// exchangeFiles is the turn of a model with no tool calling: it is shown files, and answers with files.
func (t *Turn) exchangeFiles(ctx context.Context) error {
	h := t.History
	if h.Prompt+1 < len(h.Messages) { // The service refused tools in the middle of a turn.
		h.Messages = h.Messages[:h.Prompt+1]
	}
	h.Messages = slices.DeleteFunc(h.Messages, func(m chat.Message) bool { return m.Role == chat.Result || m.Calls != nil })
	h.Prompt = len(h.Messages) - 1

	var wanted []string
	for look := 1; ; {
		messages, shown, err := t.withFiles(ctx, wanted)
		if err != nil {
			return err
		}
		var answer change
		if t.ReadOnly {
			var reply chat.Reply
			if reply, err = t.Client.Complete(ctx, messages, nil); reply.CutOff {
				err = errors.New("the answer was cut off at the model's limit of output")
			}
			answer.Summary = reply.Text
		} else {
			answer, err = chat.Structured(ctx, t.Client, messages, func(c change) error { return t.vet(ctx, c) })
		}
		if t.adapt(err, chat.Size(messages...)) {
			continue
		} else if err != nil {
			return err
		}
		unseen := t.unseen(answer, shown)
		if unseen == nil {
			return t.apply(ctx, answer)
		} else if look++; look > looks || !slices.ContainsFunc(unseen, func(path string) bool { return !slices.Contains(wanted, path) }) {
			return &chat.Error{Ending: policy.ContextFull, Message: fmt.Sprintf(
				"the model needs %s, which keel cannot show it in a window of %d tokens", policy.List(unseen, 5), t.window())}
		}
		t.Host.Notice("keel shows the model " + policy.List(unseen, 10) + ", and asks again")
		wanted = append(unseen, wanted...)
	}
}

// withFiles returns the conversation with as many files before its last message as fit, and names those.
func (t *Turn) withFiles(ctx context.Context, wanted []string) (messages []chat.Message, shown map[string]bool, err error) {
	system, room := t.system(readingBrief), t.room()
	if !t.ReadOnly {
		// The answer holds whole files, so it needs more of the window than usual.
		system, room = t.system(writingBrief), room*5/6-schemaTokens
	}
	if messages, err = t.fit(system, min(room, max(room/2, chat.Size(system)+leastRoom))); err != nil {
		return nil, nil, err
	}
	paths, err := t.paths(ctx)
	if err != nil {
		return nil, nil, err
	}
	room -= chat.Size(messages...) + leastText
	listBytes := min(room/4*chat.BytesPerToken, len(strings.Join(paths, "\n")))
	room -= listBytes / chat.BytesPerToken

	var text strings.Builder
	var others []string
	shown = map[string]bool{}
	for _, file := range t.ranked(slices.Concat(t.Attachments, paths), wanted) {
		if file.rank < unwanted && file.size/chat.BytesPerToken < room {
			content, err := t.text(file.path)
			input, _ := json.Marshal(readIn{Path: file.path})
			entry := fmt.Sprintf("File %q:\n%s\n\n", file.path, fenced(content))
			if err == nil && chat.Tokens(entry) <= room && t.Host.Permit(ctx, "read_file", input) == nil {
				room, shown[file.path] = room-chat.Tokens(entry), true
				text.WriteString(entry)
				continue
			}
		}
		others = append(others, file.path)
	}
	if others != nil {
		slices.Sort(others)
		fmt.Fprintf(&text, "Files not shown:\n%s\n\n", policy.Fenced(policy.Clip(strings.Join(others, "\n"), listBytes)))
	}
	last := &messages[len(messages)-1]
	last.Text = cmp.Or(text.String(), "The project has no files yet.\n\n") + last.Text
	return messages, shown, nil
}

// fenced keeps every character, unlike [policy.Fenced], since the model writes the file back.
func fenced(content string) string {
	fence := "```"
	for strings.Contains(content, fence) {
		fence += fence
	}
	return fence + "text\n" + strings.TrimSuffix(content, "\n") + "\n" + fence
}

// The ranks of a file's claim to be shown.
const (
	asked = iota
	mentioned
	ordinary
	unwanted
)

type rankedFile struct {
	path       string
	rank, size int
}

// ranked puts first the files that the model asked for, then those that the prompt names, then the small ones.
func (t *Turn) ranked(paths, wanted []string) (files []rankedFile) {
	words := map[string]bool{}
	for word := range strings.FieldsFuncSeq(t.Prompt.Text, func(r rune) bool { return strings.ContainsRune(" \t\r\n/:,;?()[]'\"`", r) }) {
		words[strings.TrimRight(word, ".!")] = true
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(append(paths, wanted...)))) {
		file, name := rankedFile{path: path, rank: ordinary}, filepath.Base(path)
		if info, err := t.root.Stat(path); err == nil {
			file.size = int(info.Size())
		}
		switch {
		case slices.Contains(wanted, path):
			file.rank = asked
		case strings.HasPrefix(name, ".env"), strings.HasSuffix(name, ".lock"), strings.Contains(name, "-lock."), name == "go.sum":
			file.rank = unwanted
		case words[name], slices.Contains(t.Attachments, path):
			file.rank = mentioned
		}
		files = append(files, file)
	}
	slices.SortStableFunc(files, func(a, b rankedFile) int { return cmp.Or(a.rank-b.rank, a.size-b.size) })
	return files
}

// vet refuses a change of which any part could not be applied, and makes its paths local.
func (t *Turn) vet(ctx context.Context, c change) (err error) {
	var paths []*string
	for i := range c.Files {
		paths = append(paths, &c.Files[i].Path)
	}
	for i := range c.Delete {
		paths = append(paths, &c.Delete[i])
	}
	taken := map[string]bool{}
	for _, path := range paths {
		if *path, err = t.local(*path); err != nil {
			return err
		}
		if info, err := t.root.Lstat(*path); err == nil && !info.Mode().IsRegular() || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%q cannot be a file", *path)
		} else if taken[*path] {
			return fmt.Errorf("%q is given twice", *path)
		}
		taken[*path] = true
	}
	for _, path := range paths {
		for dir := filepath.Dir(*path); dir != "."; dir = filepath.Dir(dir) {
			if taken[dir] {
				return fmt.Errorf("%q is given both as a file and as a folder", dir)
			}
		}
	}
	for _, use := range c.uses() {
		if err := t.Host.Permit(ctx, use.Tool, use.Input); err != nil {
			return fmt.Errorf("%s may not be changed: %w", use.Subject, err)
		}
	}
	return nil
}

// uses gives a change as the tool calls that it stands for, which hooks and the log then see.
func (c change) uses() (uses []Use) {
	add := func(tool string, file File) {
		input, _ := json.Marshal(file)
		uses = append(uses, Use{ID: fmt.Sprint("file-", len(uses)), Tool: tool, Subject: file.Path, Input: input, Permitted: true})
	}
	for _, file := range c.Files {
		add("write_file", file)
	}
	for _, path := range c.Delete {
		add("delete_file", File{Path: path})
	}
	return uses
}

// unseen names the files that the model asks for, or would replace without having seen them.
func (t *Turn) unseen(c change, shown map[string]bool) (paths []string) {
	for _, file := range c.Files {
		c.Read = append(c.Read, file.Path)
	}
	for _, path := range c.Read {
		if name, err := t.local(path); err == nil && !shown[name] {
			if info, err := t.root.Stat(name); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
				paths = append(paths, name)
			}
		}
	}
	return paths
}

func (t *Turn) apply(ctx context.Context, c change) error {
	outcome := policy.Outcome{Status: policy.OutcomeDone, Summary: c.Summary}
	for i, file := range c.Files {
		before, _ := t.text(file.Path) // A new file has no line ends to keep.
		c.Files[i].Content, outcome.Files = endLinesAs(before, file.Content), append(outcome.Files, file.Path)
	}
	if err := t.store(c.Files...); err != nil {
		return err
	}
	for _, path := range c.Delete {
		if err := t.root.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, use := range c.uses() {
		t.Host.Do(ctx, use, func() (string, error) { return "Saved.", nil })
	}

	answer := c.Summary
	if !t.ReadOnly {
		if strings.TrimSpace(c.Question) != "" {
			outcome.Status, outcome.Question = policy.OutcomeNeedsUser, c.Question
		}
		block, _ := json.Marshal(outcome)
		// The summary stands only inside the block, where no fence of its own can hide the outcome.
		answer = fmt.Sprintf("%s\n\n```keel-outcome\n%s\n```", strings.TrimLeft(policy.Headline(c.Summary, 200), "`~"), block)
	}
	t.Host.Say(answer)
	t.History.add(chat.Message{Role: chat.Assistant, Text: strings.TrimSpace(c.Summary + "\n" + c.Question)})
	return t.History.Save()
}
