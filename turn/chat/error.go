package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"keel/policy"
)

// Error is a request that has failed for good.
type Error struct {
	Ending policy.Ending
	// Status is the HTTP status, or 0 where none came.
	Status  int
	Message string
	// RetryAt is when the service said to try again.
	RetryAt time.Time
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return e.Message
	}
	return fmt.Sprintf("HTTP %d: %s", e.Status, e.Message)
}

// RefusesTools reports whether the request failed because the model has no tool calling.
func (e *Error) RefusesTools() bool {
	return Mentions(e.Message, "does not support tools", "support tool use", "tool calling` is not supported", "tool calling is not supported",
		"function calling is not enabled", "does not support function calling", "tools param requires", "enable-auto-tool-choice")
}

// Mentions reports whether text holds any of the phrases, which are in lower case.
func Mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

// EndingOf classifies the HTTP status, and the words, with which a model's API refused a request.
func EndingOf(status int, said string) policy.Ending {
	switch {
	case Mentions(said, "insufficient_quota", "api key not valid", "api_key_invalid", "valid api key"):
		return policy.NotLoggedIn
	case status == http.StatusTooManyRequests:
		return policy.RateLimited
	case status == http.StatusUnauthorized, status == http.StatusPaymentRequired, status == http.StatusForbidden:
		return policy.NotLoggedIn
	case status == http.StatusRequestEntityTooLarge, Mentions(said, "context_length_exceeded", "context length", "context window", "context size",
		"prompt is too long", "exceeds the maximum number of tokens", "reduce the length"):
		return policy.ContextFull
	case status == http.StatusRequestTimeout, status == groqBusy, status >= http.StatusInternalServerError:
		return policy.Overloaded
	}
	return policy.Crashed
}

const groqBusy = 498

// fault is the error member of an answer, which some servers make a plain string.
type fault struct {
	Message string `json:"message"`
	// Code is a word or an HTTP status.
	Code     json.RawMessage `json:"code"`
	Metadata struct {
		// Raw is what the service behind OpenRouter said.
		Raw string `json:"raw"`
	} `json:"metadata"`
	Details []struct {
		RetryDelay string `json:"retryDelay"`
	} `json:"details"`
}

func readFault(status int, member json.RawMessage) *Error {
	var f fault
	if json.Unmarshal(member, &f.Message) != nil {
		_ = json.Unmarshal(member, &f) // Whatever has the expected shape is read.
	}
	code := strings.Trim(string(f.Code), `"`)
	if number, err := strconv.Atoi(code); err == nil && status == 0 {
		status = number
	}
	failure := &Error{Status: status, Message: strings.TrimSpace(cmp.Or(f.Message, string(member)) + " " + f.Metadata.Raw)}
	if _, err := strconv.Atoi(code); err != nil && code != "" && code != "null" {
		failure.Message += " [" + code + "]"
	}
	// An error in the middle of a stream that names no status is the server's own.
	if failure.Ending = EndingOf(cmp.Or(status, http.StatusBadGateway), failure.Message); failure.RefusesTools() {
		failure.Ending = policy.Crashed
	}
	for _, detail := range f.Details {
		if wait, err := time.ParseDuration(detail.RetryDelay); err == nil {
			failure.RetryAt = time.Now().Add(wait)
		}
	}
	return failure
}

func refusal(status int, header http.Header, body []byte) *Error {
	var answer struct {
		Error json.RawMessage `json:"error"`
	}
	// Gemini sends a list of one.
	if json.Unmarshal(bytes.Trim(body, "[] \r\n"), &answer) != nil || answer.Error == nil {
		answer.Error = bytes.ToValidUTF8(body, nil)
	}
	failure := readFault(status, answer.Error)
	if to := header.Get("Location"); to != "" {
		failure.Message = fmt.Sprintf("the endpoint redirects to %s, and keel follows no redirect", to)
	}
	after := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(after, 64); err == nil && seconds >= 0 {
		const month = 31 * 24 * 60 * 60
		failure.RetryAt = time.Now().Add(time.Duration(min(seconds, month) * float64(time.Second)))
	} else if at, err := http.ParseTime(after); err == nil {
		failure.RetryAt = at
	}
	return failure
}
