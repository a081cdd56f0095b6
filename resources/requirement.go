package resources

import (
	"context"
	"strings"

	"keel/engine"
	"keel/policy"
	"keel/policy/requirement"
	"keel/store"
)

func requirementResources() []Resource {
	return []Resource{
		{"keel://requirements", "requirements", JSON, "What projects ask of each other, the live ones first.", readRequirements},
		{"keel://requirements/{requirement}", "requirement", JSON, "One requirement, its history, and what its target is doing now.", readRequirement},
	}
}

// RequirementLine is what a list shows of a requirement.
type RequirementLine struct {
	Requirement string            `json:"requirement"`
	Origin      string            `json:"origin"`
	Target      string            `json:"target"`
	Title       string            `json:"title"`
	State       requirement.State `json:"state"`
	Awaits      requirement.Side  `json:"awaits,omitempty" jsonschema_description:"The side that has to act next."`
}

// RequirementLineOf shows a requirement in brief.
func RequirementLineOf(r requirement.Requirement) RequirementLine {
	return RequirementLine{r.ID, r.Origin, r.Target, r.Title, r.State, r.Awaits()}
}

// RequirementsOf lists a page of one project's requirements, or with no project of all.
func RequirementsOf(ctx context.Context, e *engine.Engine, project string, q Query) (List[RequirementLine], error) {
	all, err := e.Store.Requirements(ctx, project, false)
	if err != nil {
		return List[RequirementLine]{}, err
	}
	lines := make([]RequirementLine, len(all))
	for i, r := range all {
		lines[i] = RequirementLineOf(r)
	}
	return Paginate(q, lines)
}

// Requirement is one requirement in full.
type Requirement struct {
	requirement.Requirement
	Awaits requirement.Side `json:"awaits,omitempty"`
	// TargetNow is set until the requirement ends.
	TargetNow *List[Busy] `json:"target_now,omitempty"`
}

// Busy is a live session, and what it is doing.
type Busy struct {
	SessionLine
	Doing string `json:"doing"`
}

// RequirementOf shows a requirement, with the newest of its target's live sessions.
func RequirementOf(ctx context.Context, e *engine.Engine, r requirement.Requirement) (Requirement, error) {
	shown := Requirement{Requirement: r, Awaits: r.Awaits()}
	if r.State.Ended() {
		return shown, nil
	}
	live, err := e.Store.Headings(ctx, store.Filter{Project: r.Target, States: []policy.State{policy.Running, policy.Waiting}})
	shown.TargetNow = &List[Busy]{Total: int64(len(live)), Items: []Busy{}}
	for _, h := range live[:min(len(live), 5)] {
		s, err := e.Session(ctx, h.ID)
		if err != nil {
			return shown, err
		}
		var now []string
		for _, n := range s.Nodes {
			resumes, err := e.ResumesAt(ctx, s, n)
			if err != nil {
				return shown, err
			} else if n.Run != nil {
				now = append(now, n.ID+": "+doing(n, resumes))
			}
		}
		if len(s.Pending()) > 0 {
			now = append(now, "waiting for a decision")
		}
		shown.TargetNow.Items = append(shown.TargetNow.Items, Busy{LineOf(h), policy.Headline(strings.Join(now, "; "), 300)})
	}
	return shown, err
}

func readRequirements(ctx context.Context, r request) (Page, error) {
	list, err := RequirementsOf(ctx, r.Engine, "", r.Query)
	return whole(list, list.Cursor, err)
}

func readRequirement(ctx context.Context, r request) (Page, error) {
	found, err := r.Party("").Requirement(ctx, r.variables["requirement"])
	if err != nil {
		return Page{}, err
	}
	shown, err := RequirementOf(ctx, r.Engine, found)
	if err != nil {
		return Page{}, err
	}
	return r.document(shown)
}
