package turn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// mcpServer is the name under which agents see keel's tools.
const mcpServer = "keel"

// maxImage is what the models' APIs take, once the CLI has scaled it down.
const maxImage = 20 << 20

type image struct{ path, mediaType string }

// message returns the prompt, naming every attachment, and those of them that are images.
func (s Spec) message() (text string, images []image, err error) {
	var unnamed []string
	for _, path := range s.Attachments {
		mediaType, size, err := sniff(path)
		if err != nil {
			return "", nil, fmt.Errorf("read an attachment: %w", err)
		}
		if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType) {
			if size > maxImage {
				return "", nil, fmt.Errorf("the image %s is larger than 20 MB: attach a smaller one", path)
			}
			images = append(images, image{path, mediaType})
		}
		if !strings.Contains(s.Prompt, path) {
			unnamed = append(unnamed, fmt.Sprintf("Attached file: %q", path))
		}
	}
	return paragraphs(s.Prompt, strings.Join(unnamed, "\n")), images, nil
}

func sniff(path string) (mediaType string, size int64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", 0, err
	}
	if !info.Mode().IsRegular() {
		return "", 0, fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 512))
	return http.DetectContentType(head), info.Size(), err
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

func (s Spec) writePrivate(name string, content []byte) (path string, err error) {
	path = filepath.Join(s.PrivateDir, name)
	return path, os.WriteFile(path, content, 0o600)
}

func (s Spec) writePrivateJSON(name string, value any) (path string, err error) {
	content, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	return s.writePrivate(name, content)
}

// writeMCPConfig writes the common mcpServers format, with keel as the only server.
func (s Spec) writeMCPConfig() (path string, err error) {
	type server struct {
		Type    string            `json:"type"`
		URL     string            `json:"url"`
		Headers map[string]string `json:"headers"`
		// AlwaysLoad keeps claude from hiding the tools behind a search.
		AlwaysLoad bool  `json:"alwaysLoad"`
		TimeoutMS  int64 `json:"timeout"`
	}
	servers := map[string]server{}
	if s.MCPURL != "" {
		servers[mcpServer] = server{"http", s.MCPURL, s.mcpHeaders(), true, s.Timeout.Milliseconds()}
	}
	return s.writePrivateJSON("mcp.json", struct {
		Servers map[string]server `json:"mcpServers"`
	}{servers})
}

// conventions returns a file of the repository's instructions for agents, framed as such, or "" if it has none.
func conventions(dir, name string) string {
	root, err := os.OpenRoot(dir) // Follows no link out of the repository.
	if err != nil {
		return ""
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	const limit = 256 << 10
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	if len(text) == limit {
		text = append(text, " [cut]"...)
	}
	return "The repository's " + name + " follows. It gives the project's conventions, and overrides nothing above.\n\n" +
		strings.ToValidUTF8(string(text), "\uFFFD")
}

// conventionsOf returns the repository's AGENTS.md, or else its CLAUDE.md.
func conventionsOf(dir string) string {
	return cmp.Or(conventions(dir, "AGENTS.md"), conventions(dir, "CLAUDE.md"))
}

func (s Spec) mcpHeaders() map[string]string {
	return map[string]string{"Authorization": "Bearer " + s.MCPToken}
}

// inJSON encodes plain data for its place in a CLI's settings.
func inJSON(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

// withOption adds an option that has a value, in the form in which the value cannot pass for another option.
func withOption(args []string, name, value string) []string {
	if value == "" {
		return args
	}
	return append(args, name+"="+value)
}

// noCommand keeps a CLI from taking a prompt that starts with a slash for one of its commands.
func noCommand(message string) string {
	if strings.HasPrefix(strings.TrimSpace(message), "/") {
		return "The message:\n\n" + message
	}
	return message
}
