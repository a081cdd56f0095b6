package turn

import (
	"encoding/json"
	"slices"
	"strings"

	"keel/config/pattern"
	"keel/policy"
)

var (
	fenceLine   = pattern.Lazy("^(`{3,}|~{3,})\\s*([^`]*)$")
	outcomeLine = pattern.Lazy(`^(\w+)\s*:\s*(.*)$`)
	outcomeKey  = pattern.Lazy(`(?i)^(status|summary|files|question|options|artifacts|verdict|next)$`)
)

// ParseOutcome returns the last keel-outcome block of text that has a known
// status, or nil. A block that is not closed counts only at the end of the text,
// and one that is quoted inside a longer fence does not count.
func ParseOutcome(text string) *policy.Outcome {
	var (
		last  *policy.Outcome
		fence string
		// block holds the lines of the open fence, if that is an outcome.
		block []string
	)
	closeFence := func() {
		if outcome := parseBlock(block); outcome != nil {
			last = outcome
		}
		fence, block = "", nil
	}
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		line = strings.TrimSpace(line)
		match := fenceLine().FindStringSubmatch(line)
		switch {
		case match == nil, !strings.HasPrefix(match[1], fence):
			if block != nil {
				block = append(block, line)
			}
		case strings.EqualFold(match[2], "keel-outcome"): // Also ends a fence that the agent left open.
			closeFence()
			fence, block = match[1], []string{}
		case fence == "":
			fence = match[1]
		case match[2] == "":
			closeFence()
		}
	}
	closeFence()
	return last
}

// parseBlock reads a JSON object, or "key: value" lines, of which any other line continues the value before it.
func parseBlock(lines []string) *policy.Outcome {
	if text := strings.TrimSpace(strings.Join(lines, "\n")); strings.HasPrefix(text, "{") {
		var outcome policy.Outcome
		if err := json.Unmarshal([]byte(text), &outcome); err != nil {
			return &policy.Outcome{Unreadable: err.Error()}
		}
		return withKnownStatus(outcome)
	}
	values, key := map[string][]string{}, ""
	for _, line := range lines {
		inProse := key == "summary" || key == "question"
		if match := outcomeLine().FindStringSubmatch(line); match != nil && (!inProse || outcomeKey().MatchString(match[1])) {
			key, line = strings.ToLower(match[1]), match[2]
			values[key] = nil
		}
		if line != "" {
			values[key] = append(values[key], line)
		}
	}
	if len(values["status"]) == 0 {
		return nil
	}
	options := values["options"]
	if len(options) == 1 {
		options = strings.Split(options[0], ",")
	}
	return withKnownStatus(policy.Outcome{
		Status:   policy.OutcomeStatus(strings.Trim(values["status"][0], "\"'`")),
		Verdict:  strings.Join(values["verdict"], " "),
		Summary:  strings.Join(values["summary"], "\n"),
		Files:    items(strings.Split(strings.Join(values["files"], ","), ",")),
		Question: strings.Join(values["question"], "\n"),
		Options:  items(options),
	})
}

func withKnownStatus(o policy.Outcome) *policy.Outcome {
	o.Status, o.Verdict = policy.OutcomeStatus(strings.ToLower(string(o.Status))), strings.ToUpper(o.Verdict)
	if !slices.Contains([]policy.OutcomeStatus{
		policy.OutcomeDone, policy.OutcomeInProgress, policy.OutcomeNeedsUser,
		policy.OutcomeNeedsPermission, policy.OutcomeBlocked, policy.OutcomeFailed,
	}, o.Status) {
		return nil
	}
	return &o
}

func items(parts []string) []string {
	var list []string
	for _, part := range parts {
		if item := strings.TrimPrefix(strings.TrimSpace(part), "- "); item != "" {
			list = append(list, item)
		}
	}
	return list
}
