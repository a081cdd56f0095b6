package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"keel/engine"
	"keel/policy"
	"keel/policy/roadmap"
	"keel/store"
)

func roadmapResources() []Resource {
	return []Resource{
		{"keel://projects/{project}/roadmap", "roadmap", JSON, "The tasks of a project's TASKS/ folder: progress, claims and what is stuck.", readRoadmap},
		{"keel://projects/{project}/roadmap/problems", "roadmap-problems", JSON, "All that is wrong with a roadmap's format.", readRoadmapProblems},
		{"keel://projects/{project}/roadmap/{group}/{task}", "task", JSON, "One task, with its text.", readTask},
	}
}

// Roadmap is a page of a roadmap, with the counts first.
type Roadmap struct {
	Total  int                   `json:"total"`
	Counts map[roadmap.State]int `json:"counts"`
	// PercentDone leaves drafts out.
	PercentDone  int               `json:"percent_done"`
	ProblemCount int               `json:"problem_count"`
	Cursor       string            `json:"cursor,omitempty" jsonschema_description:"Set when more tasks follow: pass it back."`
	Next         string            `json:"next,omitempty"`
	Problems     []roadmap.Problem `json:"problems,omitempty" jsonschema_description:"The first of them, on the first page."`
	Tasks        []TaskLine        `json:"tasks" jsonschema_description:"Stuck first and done last; otherwise by priority."`
}

// TaskLine is what a list shows of a task.
type TaskLine struct {
	Task     string           `json:"task"`
	Title    string           `json:"title"`
	State    roadmap.State    `json:"state"`
	Priority roadmap.Priority `json:"priority"`
	Why      string           `json:"why,omitempty"`
}

func standing(ctx context.Context, b engine.TaskList, t roadmap.Task) (state roadmap.State, why string, held *roadmap.Claim, err error) {
	if t.Status == roadmap.Done {
		return roadmap.Finished, "", nil, nil
	}
	held, err = b.Held(ctx, t)
	state, why = t.Standing(held)
	return state, why, held, err
}

// RoadmapOf shows one page of a roadmap.
func RoadmapOf(ctx context.Context, b engine.TaskList, q Query) (Roadmap, error) {
	page := Roadmap{Total: len(b.Tasks), Counts: map[roadmap.State]int{}, ProblemCount: len(b.Problems)}
	var lines []TaskLine
	for _, t := range b.ByPriority() {
		state, why, _, err := standing(ctx, b, t)
		if err != nil {
			return page, err
		}
		page.Counts[state]++
		lines = append(lines, TaskLine{t.ID, policy.Headline(t.Title, 100), state, t.Priority, policy.Headline(why, 300)})
	}
	rank := func(line TaskLine) int {
		return map[roadmap.State]int{roadmap.Stuck: -1, roadmap.Drafted: 1, roadmap.Finished: 2}[line.State]
	}
	slices.SortStableFunc(lines, func(a, b TaskLine) int { return rank(a) - rank(b) })
	page.PercentDone = 100 * page.Counts[roadmap.Finished] / max(1, page.Total-page.Counts[roadmap.Drafted])
	if q.Cursor == "" && len(b.Problems) > 0 {
		page.Problems, q.MaxBytes = Fit(b.Problems, q.budget()/4), q.budget()*3/4
	}
	list, err := Paginate(q, lines)
	if page.Tasks, page.Cursor = list.Items, list.Cursor; page.Cursor != "" {
		page.Next = fmt.Sprintf("More tasks follow: ask again with the cursor %s. Ask for one task by its name to get its text.", page.Cursor)
	}
	return page, err
}

// Task is one task in full.
type Task struct {
	State roadmap.State  `json:"state"`
	Why   string         `json:"why,omitempty"`
	Claim *roadmap.Claim `json:"claim,omitempty"`
	roadmap.Task
	Text string `json:"text"`
}

// TaskOf shows the task with that id, path or bare name.
func TaskOf(ctx context.Context, b engine.TaskList, name string) (task Task, err error) {
	if task.Task, err = b.Find(name); err != nil {
		return task, notFound{err}
	}
	task.Text = task.Task.Text()
	task.State, task.Why, task.Claim, err = standing(ctx, b, task.Task)
	return task, err
}

// notFound is an error whose own words already say that something does not exist.
type notFound struct{ error }

func (notFound) Unwrap() error { return store.ErrNotFound }

func (r request) tasks(ctx context.Context) (engine.TaskList, error) {
	desk, err := r.Desk(ctx, engine.Place{Project: r.variables["project"]})
	if err != nil {
		return engine.TaskList{}, err
	}
	b, err := desk.Tasks(ctx)
	if errors.Is(err, roadmap.ErrNone) {
		err = notFound{err}
	}
	return b, err
}

func readRoadmap(ctx context.Context, r request) (Page, error) {
	b, err := r.tasks(ctx)
	if err != nil {
		return Page{}, err
	}
	page, err := RoadmapOf(ctx, b, r.Query)
	if page.Next != "" {
		page.Next = fmt.Sprintf("More tasks follow: read again with the cursor %s. A task's text is at keel://projects/%s/roadmap/TASK.", page.Cursor, r.variables["project"])
	}
	return whole(page, page.Cursor, err)
}

func readRoadmapProblems(ctx context.Context, r request) (Page, error) {
	b, err := r.tasks(ctx)
	if err != nil {
		return Page{}, err
	}
	return listed(r.Query, b.Problems)
}

func readTask(ctx context.Context, r request) (Page, error) {
	b, err := r.tasks(ctx)
	if err != nil {
		return Page{}, err
	}
	name := r.variables["group"] + "/" + r.variables["task"]
	plain, _ := url.PathUnescape(name)
	task, err := TaskOf(ctx, b, cmp.Or(plain, name))
	if err != nil {
		return Page{}, err
	}
	return r.document(task)
}
