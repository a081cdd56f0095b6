package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Secret is what can be known of a secret. Its value is the vault's alone.
type Secret struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Source is where its value is, and empty while it is pending.
	Source Source `json:"source,omitempty"`
	Uses   []Use  `json:"uses,omitempty"`
}

// Source says where a secret's value is.
type Source string

// The sources of a value.
const (
	InVault       Source = "vault"
	InEnvironment Source = "environment"
)

// Receiver is something that a secret's value would go to, exactly as it is now.
type Receiver struct {
	// Name is such as extensions/deploy or boards/release.
	Name string `json:"name"`
	// Shown is all that decides what becomes of the value, for the person who grants it.
	Shown  string `json:"shown,omitempty"`
	Digest string `json:"digest"`
}

// NewReceiver binds a receiver's name to what it does. Any change of that lapses its grants.
func NewReceiver(name, shown string) Receiver {
	return Receiver{name, shown, fmt.Sprintf("%.12x", sha256.Sum256([]byte(name+"\x00"+shown)))}
}

// Pin names the receiver as it is now, in a grant by the environment.
func (r Receiver) Pin() string { return r.Name + "@" + r.Digest }

// Recipient is an item of the catalog that is given secrets.
type Recipient interface {
	// Needs names the secrets.
	Needs() []string
	Receiver() Receiver
}

// Use is a receiver that has asked for a secret, as it was when it last did.
type Use struct {
	Receiver
	// Granted is the digest that a person granted the secret to.
	Granted string `json:"granted,omitempty"`
}

// The states of a Use.
const (
	UseGranted   = "granted"
	UseLapsed    = "lapsed"
	UseRequested = "requested"
)

// State says whether the receiver gets the value.
func (u Use) State() string {
	switch u.Granted {
	case u.Digest:
		return UseGranted
	case "":
		return UseRequested
	}
	return UseLapsed
}

// Use returns the entry of the receiver of that name, or nil.
func (s Secret) Use(receiver string) *Use {
	if i := slices.IndexFunc(s.Uses, func(u Use) bool { return u.Name == receiver }); i >= 0 {
		return &s.Uses[i]
	}
	return nil
}

// Want notes that a receiver asks for the secret.
func (s *Secret) Want(r Receiver) {
	if use := s.Use(r.Name); use != nil {
		use.Receiver = r
	} else {
		s.Uses = append(s.Uses, Use{Receiver: r})
	}
}

// Taint remembers a secret in a commit's history, for a process that does not have the value to search for.
type Taint struct {
	Commit string `json:"commit"`
	Leak   string `json:"leak"`
}

// Leaked is the proof of work whose commits hold a secret. No check is run on it.
func Leaked(tree, what string) *Proof {
	detail := what + ". Such work is never delivered. Take the value out of the files, and have the code read it from the environment: keel then takes it out of the branch's history."
	return &Proof{Tree: tree, Evidence: []Evidence{{Check: leakCheck, Tree: tree, Result: Failed, ExitCode: 1, Detail: detail}}}
}

var leakCheck = Check{Name: "no secret is committed"}

func (p *Proof) leaked() bool {
	return p != nil && len(p.Evidence) > 0 && p.Evidence[0].Check == leakCheck
}

// SecretName is the form in which a typed name is stored and looked up. It is also the name of a variable.
func SecretName(typed string) string {
	return strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(typed)), "-", "_")
}

// ValidSecretName refuses what could not name a variable.
func ValidSecretName(name string) error {
	if !isVariable(name) || name != SecretName(name) || len(name) > MaxName {
		return fmt.Errorf("%.80q is not a valid name for a secret: use up to %d capitals, digits and _, such as GITHUB_TOKEN", name, MaxName)
	}
	return nil
}

func isVariable(name string) bool {
	return name != "" && (name[0] < '0' || name[0] > '9') && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
}

// Fill replaces each ${NAME} in text that names a secret. What it puts in is not searched again.
func Fill(text string, value func(name string) string) string {
	var filled strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		filled.WriteString(before)
		if !opened {
			return filled.String()
		}
		if name, _, closed := strings.Cut(rest[:min(len(rest), MaxName+1)], "}"); closed && ValidSecretName(name) == nil {
			filled.WriteString(value(name))
			text = rest[len(name)+1:]
		} else {
			filled.WriteString("${")
			text = rest
		}
	}
}

// Placeholders lists the secrets that texts name as ${NAME}.
func Placeholders(texts ...string) (names []string) {
	for _, text := range texts {
		Fill(text, func(name string) string {
			names = append(names, name)
			return ""
		})
	}
	slices.Sort(names)
	return slices.Compact(names)
}
