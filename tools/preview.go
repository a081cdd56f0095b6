package tools

import (
	"context"
	"errors"
	"strings"

	"keel/engine/app"
	"keel/policy"
	"keel/resources"
)

// Pictured is a result that goes out with a picture.
type Pictured interface {
	// Picture is the path of a PNG, or "".
	Picture() string
}

// Visit is what to preview of a project, and what to do there.
type Visit struct {
	Steps  []string `json:"steps,omitempty" jsonschema_description:"In order: open /PATH, click TEXT, type FIELD=TEXT, press KEY, expect TEXT, absent TEXT."`
	Dir    string   `json:"dir,omitempty" jsonschema_description:"The app's subfolder."`
	Script string   `json:"script,omitempty" jsonschema_description:"A package.json script to serve it with."`
}

// PreviewIn is the input of preview.
type PreviewIn struct {
	InProject
	Session string `json:"session,omitempty" jsonschema_description:"Show this session's work instead."`
	Visit
}

// VisitOf spells a request as the tool takes it.
func VisitOf(r app.Request) Visit {
	v := Visit{Dir: r.Dir, Script: r.Script}
	for _, step := range r.Steps {
		v.Steps = append(v.Steps, step.String())
	}
	return v
}

func (v Visit) request() (app.Request, error) {
	r := app.Request{Dir: v.Dir, Script: v.Script}
	for _, step := range v.Steps {
		action, argument, _ := strings.Cut(strings.TrimSpace(step), " ")
		if err := r.Add(action, argument); err != nil {
			return r, err
		}
	}
	return r, nil
}

const previews = "Build and serve a web app, and load it in a browser. Returns a screenshot, and each error with its source line."

func preview() Tool {
	return define("preview", runsCode, previews+" As a check: keel preview --click TEXT --expect TEXT.",
		func(ctx context.Context, c Call, in PreviewIn) (app.Result, error) {
			request, err := in.request()
			switch {
			case err != nil:
				return app.Result{}, err
			case in.Session != "" && in.Project != "":
				return app.Result{}, errors.New("a project and a session each name what to show: pass only one")
			case in.Session != "":
				return fitted(c.Engine.PreviewSession(ctx, in.Session, request))
			}
			place, err := in.place(ctx, c)
			if err != nil {
				return app.Result{}, err
			}
			return fitted(c.Engine.Preview(ctx, place, request))
		})
}

func previewTurn() Tool {
	tool := define("preview", Writes|Repeatable|ReachesOut, previews+" It shows your working folder as it stands.",
		func(ctx context.Context, c Call, in Visit) (app.Result, error) {
			request, err := in.request()
			if err != nil {
				return app.Result{}, err
			}
			return fitted(c.Engine.PreviewTurn(ctx, c.Turn, request))
		})
	tool.variant = ".turn"
	return tool
}

// fitted fits a preview to an answer.
func fitted(r app.Result, err error) (app.Result, error) {
	for i, p := range r.Problems {
		r.Problems[i].Trace = policy.Clip(p.Trace, 3000)
	}
	r.Problems, r.Warnings = resources.Fit(r.Problems, 15_000), resources.Fit(r.Warnings, 3000)
	return r, err
}

// Picture implements [Pictured]: it is a finished preview's, or that of a session's evidence.
func (out WaitOut) Picture() string {
	if out.Report != nil && !out.TimedOut {
		return out.Screenshot
	}
	return out.picture
}
