package resources

import (
	"cmp"
	"context"
	"strings"

	"keel/policy"
)

func extensionResources() []Resource {
	return []Resource{
		{"keel://extensions", "extensions", JSON, "Script tools, hooks and integrations.", readShelf(extensionLine)},
		{"keel://extensions/{extension}", "extension", JSON, "One script tool, hook or integration.", readItem[policy.Extension]("extension")},
		{"keel://secrets", "secrets", JSON, "The secrets' names, and who is granted each. Never a value.", readSecrets},
	}
}

func extensionLine(x policy.Extension) string {
	kind := strings.TrimSpace(string(x.Event) + " " + string(x.Kind))
	if x.Disabled {
		kind = "disabled " + kind
	} else if x.Global {
		kind = "global " + kind
	}
	return kind + ": " + cmp.Or(x.Description, x.URL, x.Command, x.Tool, x.Code)
}

// SecretLine is what a list shows of a secret.
type SecretLine struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// State is pending, or where the value is.
	State string    `json:"state"`
	Uses  []UseLine `json:"uses,omitempty"`
}

// UseLine is a receiver that asks for a secret.
type UseLine struct {
	Receiver string `json:"receiver"`
	State    string `json:"state"`
	// Pin grants it in CI.
	Pin string `json:"pin"`
}

// SecretLines describes secrets.
func SecretLines(secrets ...policy.Secret) []SecretLine {
	lines := make([]SecretLine, len(secrets))
	for i, s := range secrets {
		lines[i] = SecretLine{Name: s.Name, Description: s.Description, State: cmp.Or(string(s.Source), "pending")}
		for _, use := range s.Uses {
			lines[i].Uses = append(lines[i].Uses, UseLine{use.Name, use.State(), use.Pin()})
		}
	}
	return lines
}

func readSecrets(ctx context.Context, r request) (Page, error) {
	secrets, err := r.Secrets(ctx)
	if err != nil {
		return Page{}, err
	}
	return listed(r.Query, SecretLines(secrets...))
}
