package planfile

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"keel/policy"
)

// SealName is the path of a task's seal.
func SealName(task string) string { return "logs/agent/checker_task" + task + ".txt" }

// Seal is the checker's verdict on a task, bound to the files that it saw.
type Seal struct {
	Task      string     `json:"task"`
	Date      time.Time  `json:"date"`
	Mode      string     `json:"mode"`
	Artifacts []Artifact `json:"artifacts"`
	Checks    string     `json:"checks"`
	// Verdict is KEEP or DROP.
	Verdict   string `json:"verdict"`
	Rationale string `json:"rationale"`
}

// Artifact is a file, by its path in the repository.
type Artifact struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// Digest is the SHA256 of an artifact with that content.
func Digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// Sealed binds what a checker declared to the files that it saw. The verdict is keel's, computed from its checks.
func Sealed(task string, at time.Time, mode string, files map[string][]byte, o policy.Outcome) Seal {
	s := Seal{Task: task, Date: at, Mode: mode, Verdict: policy.Drop, Rationale: o.Summary}
	if o.Keeps() {
		s.Verdict = policy.Keep
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		s.Artifacts = append(s.Artifacts, Artifact{name, Digest(files[name])})
	}
	votes := cmp.Or(o.Checks, new(policy.Votes))
	for i, vote := range []policy.Vote{votes.Accurate, votes.Current, votes.References} {
		name := []string{"accurate", "current", "references"}[i]
		result := "=FAIL"
		if vote.Pass {
			result = "=PASS"
		}
		if s.Checks += " " + name + result; vote.Note != "" {
			s.Rationale += " " + name + ": " + vote.Note
		}
	}
	s.Checks, s.Rationale = strings.TrimSpace(s.Checks), strings.TrimSpace(s.Rationale)
	return s
}

// Render writes the seal. A model's words stay on their line, where they cannot pass for a verdict.
func (s Seal) Render() []byte {
	oneLine := func(text string) string { return strings.Join(strings.Fields(policy.Visible(text)), " ") }
	text := fmt.Appendf(nil, "TASK: %s\nDATE: %s\nMODE: %s\n", s.Task, s.Date.UTC().Format(time.RFC3339), oneLine(s.Mode))
	for _, a := range s.Artifacts {
		text = fmt.Appendf(text, "ARTIFACT: %s\nSHA256: %s\n", a.Path, a.SHA256)
	}
	return fmt.Appendf(text, "CHECKS: %s\nVERDICT: %s\nRATIONALE: %s\n", oneLine(s.Checks), s.Verdict, oneLine(s.Rationale))
}

// ParseSeal reads what decides whether a seal holds: its task, its artifacts and its verdict.
func ParseSeal(text []byte) (s Seal) {
	for _, line := range lines(text) {
		key, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimSpace(value); strings.ToUpper(strings.TrimSpace(key)) {
		case "TASK":
			s.Task = number(value)
		case "ARTIFACT":
			s.Artifacts = append(s.Artifacts, Artifact{Path: value})
		case "SHA256":
			if len(s.Artifacts) > 0 {
				s.Artifacts[len(s.Artifacts)-1].SHA256 = strings.ToLower(value)
			}
		case "VERDICT":
			s.Verdict = strings.ToUpper(value)
		case "RATIONALE":
			return s
		}
	}
	return s
}
