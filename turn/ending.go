package turn

import (
	"fmt"
	"strconv"
	"strings"

	"keel/config/pattern"
	"keel/policy"
	"keel/turn/chat"
)

// An ending is a policy.Ending with its cause.
type ending struct {
	kind   policy.Ending
	detail string
}

// explain sets what a program said between what it means and the user's next step.
func (r *record) explain(kind policy.Ending, said string) ending {
	name := string(r.spec.Agent.Provider)
	meaning, next := "failed", ""
	switch kind {
	case policy.NotInstalled:
		meaning, next = "could not be started", fmt.Sprintf("Install it, or set providers.%s.path.", name)
	case policy.NotLoggedIn:
		meaning, next = "is not logged in", fmt.Sprintf("Run `%s` in a terminal.", clis(r.spec.Agent)[r.spec.Agent.Provider].login)
		if r.spec.Access.Billing == policy.BilledByKey {
			meaning, next = "was refused", "Check the API key and its account."
		}
	case policy.RateLimited:
		meaning = "is rate-limited"
	case policy.Overloaded:
		meaning = "got no answer from its service"
	case policy.ContextFull:
		meaning = "filled the model's context"
	case policy.StaleConversation:
		meaning = "no longer has the conversation"
	case policy.OverBudget:
		meaning = "spent what was left of the budget"
	}
	if r.spec.Agent.Provider == policy.API {
		if name = r.spec.Agent.Model + " at " + r.spec.Agent.Endpoint; kind == policy.NotLoggedIn {
			meaning, next = "was refused", "Check the agent's key, and that key's account."
		}
	}
	if r.spec.Agent.Provider == policy.Custom {
		name = "the agent's command"
		if kind == policy.NotInstalled {
			next = "Install its program and go on, or open a new session with another command."
		}
	}
	said = r.clip(strings.TrimSpace(said), 2*maxDetail)
	return ending{kind, strings.TrimSpace(fmt.Sprintf("%s %s (%s). %s", name, meaning, said, next))}
}

var quotedStatus = pattern.Lazy(`(?i)(?:status|code|http)\W{0,6}([45]\d\d)\b`)

// endingOfWords classifies a failure by a CLI's wording, which may also hold the HTTP status if that is given as 0.
func endingOfWords(status int, said string) policy.Ending {
	if match := quotedStatus().FindStringSubmatch(said); match != nil && status == 0 {
		status, _ = strconv.Atoi(match[1])
	}
	switch kind := chat.EndingOf(status, said); {
	case kind != policy.Crashed:
		return kind
	case chat.Mentions(said, "contextoverflow", "prompt as too long"):
		return policy.ContextFull
	case chat.Mentions(said, "resource_exhausted", "quota", "rate limit", "exhausted your"):
		return policy.RateLimited
	case chat.Mentions(said, "providerautherror", "unauthenticated", "api key is missing"):
		return policy.NotLoggedIn
	case status == 0 && chat.Mentions(said, "overloaded", "high demand", "unavailable", "fetch failed", "connect", "timed out", "socket", "network"):
		return policy.Overloaded
	}
	return policy.Crashed
}
