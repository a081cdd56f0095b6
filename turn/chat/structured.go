package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"keel/policy"
)

// structuredTries is how often the model is asked for an answer that can be used.
const structuredTries = 3

// Structured asks for one answer of type T, whose fields may be described by `jsonschema:"..."` tags.
// The last message has to be the user's. An answer that is cut off, does not fit
// the schema or fails vet, which may be nil, is refused with the reason and asked for again.
func Structured[T any](ctx context.Context, c *Client, messages []Message, vet func(T) error) (answer T, err error) {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		return answer, err
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return answer, err
	}
	encoded, err := json.Marshal(schema)
	if err != nil {
		return answer, err
	}
	// Not every service shows the model the schema, or holds it to one.
	messages = slices.Clone(messages)
	last := &messages[len(messages)-1]
	question := last.Text + "\n\nAnswer with one JSON object and nothing else. It has to fit this JSON Schema:\n" + string(encoded)
	last.Text = question

	for try := 1; ; try++ {
		reply, err := c.completeJSON(ctx, messages, encoded)
		if err != nil {
			return answer, err
		}
		answer, flaw := decode[T](reply, resolved)
		if flaw == nil && vet != nil {
			flaw = vet(answer)
		}
		if flaw == nil {
			return answer, nil
		}
		why := policy.Clip(flaw.Error(), 500)
		if try == structuredTries {
			return *new(T), &Error{Ending: policy.Crashed, Message: fmt.Sprintf("none of the model's %d answers could be used. The last was refused because %s", try, why)}
		}
		c.OnRetry("keel refused the model's answer and asks again, because " + why)
		// The refused answer is not sent back, since it may be as large as the window.
		last.Text = question + "\n\nAn earlier answer of yours was refused, and nothing of it was used, because " + why + "\nGive the whole answer again."
	}
}

// completeJSON asks in the strictest way that the service takes.
func (c *Client) completeJSON(ctx context.Context, messages []Message, schema json.RawMessage) (Reply, error) {
	for {
		shape := format{Type: c.formats[0]}
		if shape.Type == "json_schema" {
			shape.Schema.Name, shape.Schema.Schema = "answer", schema
		}
		reply, err := c.complete(ctx, messages, nil, shape)
		failure, failed := errors.AsType[*Error](err)
		if !failed || failure.Ending != policy.Crashed || len(c.formats) == 1 || !Mentions(failure.Message, "response_format", "response format", "json", "schema", "structured") {
			return reply, err
		}
		c.formats = c.formats[1:]
	}
}

func decode[T any](reply Reply, schema *jsonschema.Resolved) (answer T, err error) {
	if reply.CutOff {
		return answer, errors.New("it was cut off at the limit of output: make it shorter")
	}
	// Models that nothing holds to JSON think aloud first, or put it in a code block.
	text := strings.TrimSpace(reply.Text)
	if strings.HasPrefix(text, "<think>") {
		_, text, _ = strings.Cut(text, "</think>")
	}
	text = text[max(0, strings.IndexByte(text, '{')):]
	var object json.RawMessage
	var value any
	if err := json.NewDecoder(strings.NewReader(text)).Decode(&object); err != nil {
		return answer, fmt.Errorf("it is no complete JSON object: %w", err)
	}
	_ = json.Unmarshal(object, &value) // It has just been read as JSON.
	if err := schema.Validate(value); err != nil {
		return answer, fmt.Errorf("it does not fit the schema: %w", err)
	}
	err = json.Unmarshal(object, &answer)
	return answer, err
}
