package resources

import (
	"bytes"
	"context"

	"keel/engine"
	"keel/policy/plan/planfile"
)

func readPlanFile(ctx context.Context, r request) (Page, error) {
	p, marks := engine.PlanFile(r.session)
	if p == nil {
		return readPlan(ctx, r) // It says why there is none.
	}
	return r.slice(bytes.NewReader(planfile.Render(*p, r.session.Draft == nil, marks)))
}

func readProgress(ctx context.Context, r request) (Page, error) {
	entries, err := r.Progress(ctx, r.session.ID)
	if err != nil {
		return Page{}, err
	}
	return r.slice(bytes.NewReader(append([]byte(planfile.ProgressHeading), planfile.Progress(entries)...)))
}
