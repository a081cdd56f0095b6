package modeltest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// Request is what a CLI sent to the model.
type Request struct {
	Header http.Header
	Body   []byte
	Model  string
	// Tools names the tools on offer. Those of MCP servers read mcp__SERVER__TOOL for both CLIs.
	Tools []string
	// Text is all the text: instructions, messages and tool results, in order.
	Text string
	// Last is the text after the model's last answer: a tool's result, or a new prompt.
	Last string
	// Result is the result of the latest tool call alone.
	Result string
	Images int
}

// part is a message, a content block or a tool of either API.
type part struct {
	Type    string `json:"type"`
	Role    string `json:"role"`
	Name    string `json:"name"`
	Text    string `json:"text"`
	Content parts  `json:"content"`
	Output  parts  `json:"output"`
	Tools   parts  `json:"tools"`
}

// parts is a list, for which both APIs also accept a string.
type parts []part

func (p *parts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*p = parts{{}}
		return json.Unmarshal(data, &(*p)[0].Text)
	}
	return json.Unmarshal(data, (*[]part)(p))
}

func parseRequest(header http.Header, body []byte) (Request, error) {
	var wire struct {
		Model                                        string
		Instructions, System, Messages, Input, Tools parts
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	request := Request{Header: header, Body: body, Model: wire.Model, Tools: toolNames(wire.Tools)}
	var texts []string
	answered := 0
	for _, item := range slices.Concat(wire.Instructions, wire.System, wire.Messages, wire.Input) {
		request.Tools = append(request.Tools, toolNames(item.Tools)...)
		texts = append(texts, request.read(item)...)
		if item.Role == "assistant" || strings.HasSuffix(item.Type, "_call") {
			answered = len(texts)
		}
	}
	request.Text, request.Last = strings.Join(texts, "\n"), strings.Join(texts[answered:], "\n")
	return request, nil
}

// read returns a part's texts, and notes its images and tool results.
func (r *Request) read(p part) (texts []string) {
	if p.Text != "" {
		texts = append(texts, p.Text)
	}
	for _, inner := range slices.Concat(p.Content, p.Output) {
		texts = append(texts, r.read(inner)...)
	}
	switch {
	case p.Type == "image", p.Type == "input_image":
		r.Images++
	case p.Type == "tool_result", strings.HasSuffix(p.Type, "_call_output"):
		r.Result = strings.Join(texts, "\n")
	}
	return texts
}

func toolNames(tools parts) (names []string) {
	for _, tool := range tools {
		if tool.Type != "namespace" {
			names = append(names, tool.Name)
		}
		for _, name := range toolNames(tool.Tools) {
			names = append(names, strings.TrimPrefix(tool.Name+"__"+name, "functions__"))
		}
	}
	return names
}
