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
	// Tools names the tools on offer. For claude and codex, those of MCP servers read mcp__SERVER__TOOL.
	Tools []string
	// Text is all the text: instructions, messages and tool results, in order.
	Text string
	// Last is the text after the model's last answer: a tool's result, or a new prompt.
	Last string
	// Result is the result of the latest tool call alone.
	Result string
	Images int
}

// part is a message, a content block or a tool of any of the APIs.
type part struct {
	Type    string `json:"type"`
	Role    string `json:"role"`
	Name    string `json:"name"`
	Text    string `json:"text"`
	Content parts  `json:"content"`
	Output  parts  `json:"output"`
	Tools   parts  `json:"tools"`
	// Function is a tool of Chat Completions, and the rest are Google's.
	Function struct{ Name string } `json:"function"`
	Parts    parts                 `json:"parts"`
	Declared parts                 `json:"functionDeclarations"`
	Image    *struct{}             `json:"inlineData"`
	Answer   *struct {
		Response struct{ Output, Error string }
	} `json:"functionResponse"`
}

// parts is a list, for which the APIs also accept a string.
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
		Model                                                  string
		Instructions, System, Messages, Input, Contents, Tools parts
		SystemInstruction                                      part
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	request := Request{Header: header, Body: body, Model: wire.Model, Tools: toolNames(wire.Tools)}
	var texts []string
	answered := 0
	for _, item := range slices.Concat(wire.Instructions, wire.System, parts{wire.SystemInstruction}, wire.Messages, wire.Input, wire.Contents) {
		request.Tools = append(request.Tools, toolNames(item.Tools)...)
		texts = append(texts, request.read(item)...)
		if item.Role == "assistant" || item.Role == "model" || strings.HasSuffix(item.Type, "_call") {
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
	if p.Answer != nil {
		texts = append(texts, p.Answer.Response.Output+p.Answer.Response.Error)
	}
	for _, inner := range slices.Concat(p.Content, p.Output, p.Parts) {
		texts = append(texts, r.read(inner)...)
	}
	switch {
	case p.Type == "image", p.Type == "input_image", p.Type == "image_url", p.Image != nil:
		r.Images++
	case p.Type == "tool_result", p.Role == "tool", p.Answer != nil, strings.HasSuffix(p.Type, "_call_output"):
		r.Result = strings.Join(texts, "\n")
	}
	return texts
}

func toolNames(tools parts) (names []string) {
	for _, tool := range tools {
		if name := tool.Name + tool.Function.Name; tool.Type != "namespace" && name != "" {
			names = append(names, name)
		}
		names = append(names, toolNames(tool.Declared)...)
		for _, name := range toolNames(tool.Tools) {
			names = append(names, strings.TrimPrefix(tool.Name+"__"+name, "functions__"))
		}
	}
	return names
}
