package tools

import (
	"context"
	"slices"

	"keel/engine"
	"keel/policy"
	"keel/policy/roadmap"
	"keel/resources"
)

// ListTasksIn is the input of list_tasks.
type ListTasksIn struct {
	Cursor string `json:"cursor,omitempty"`
}

// TaskIn is the input of release_task.
type TaskIn struct {
	Task string `json:"task" jsonschema:"maxLength=600" jsonschema_description:"Its name from list_tasks."`
}

// ClaimIn is the input of claim_task.
type ClaimIn struct {
	Task string `json:"task,omitempty" jsonschema:"maxLength=600" jsonschema_description:"Its name from list_tasks. Default: the first that is ready, by priority."`
}

// ClaimOut is a task that is now held.
type ClaimOut struct {
	roadmap.Claim
	File  string `json:"file"`
	Title string `json:"title"`
	Next  string `json:"next,omitempty"`
}

// projectTools lists a turn's tools for the roadmap and for requirements.
func projectTools() []Tool {
	return []Tool{listTasks(), claimTask(), releaseTask(), listRequirements(), moveRequirement()}
}

// projectToolsFor leaves out those that have nothing to work on, or that the turn's node does not allow.
func projectToolsFor(turn engine.Turn) (offered []Tool) {
	if turn.HasRoadmap() {
		// keel holds the claim of a node that is a task.
		if offered = append(offered, listTasks()); turn.Node.Task() == "" {
			offered = append(offered, claimTask(), releaseTask())
		}
	}
	if turn.HasRequirements(context.Background()) {
		offered = append(offered, listRequirements(), moveRequirement())
	}
	return slices.DeleteFunc(offered, func(t Tool) bool { return t.Effect&Writes != 0 && !turn.Writes() })
}

func listTasks() Tool {
	return define("list_tasks", 0,
		"List the tasks of this project's roadmap, with who holds each and what it waits for. A task's text is in your worktree, in TASKS/<task>.md.",
		func(ctx context.Context, c Call, in ListTasksIn) (resources.Roadmap, error) {
			desk, err := c.Turn.Desk(ctx)
			if err != nil {
				return resources.Roadmap{}, err
			}
			tasks, err := desk.Tasks(ctx)
			if err != nil {
				return resources.Roadmap{}, err
			}
			return resources.RoadmapOf(ctx, tasks, resources.Query{Cursor: in.Cursor})
		})
}

func claimTask() Tool {
	return define("claim_task", Writes,
		"Claim a roadmap task before you work on it, so that nobody else does it too. The claim lasts until your work is merged or given up.",
		func(ctx context.Context, c Call, in ClaimIn) (ClaimOut, error) {
			desk, err := c.Turn.Desk(ctx)
			if err != nil {
				return ClaimOut{}, err
			}
			task, claim, err := desk.Claim(ctx, in.Task, c.Turn.Holder())
			return ClaimOut{claim, task.File, policy.Headline(task.Title, 200), "Read the file and do the task. Then set its status to done (hecho), or call release_task if you leave it."}, err
		})
}

func releaseTask() Tool {
	return define("release_task", Writes|Repeatable,
		"Give up a task that you claimed and will not do. Keep the claim on one that you have done.",
		func(ctx context.Context, c Call, in TaskIn) (Declared, error) {
			desk, err := c.Turn.Desk(ctx)
			if err != nil {
				return Declared{}, err
			}
			id, err := desk.Release(ctx, in.Task, c.Turn.Holder())
			return Declared{"Others may now claim " + id + "."}, err
		})
}
