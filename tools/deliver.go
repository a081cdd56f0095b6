package tools

import (
	"context"

	"keel/engine"
	"keel/engine/workspace"
	"keel/resources"
)

// DeliverIn is the input of deliver.
type DeliverIn struct {
	OfSession
	As       string `json:"as,omitempty" jsonschema:"enum=branch,enum=pr,enum=patch,enum=fast_forward" jsonschema_description:"branch (default) changes nothing. pr pushes and opens a draft on GitHub. patch writes a file. fast_forward moves the target branch and its checkout."`
	Target   string `json:"target,omitempty" jsonschema_description:"The branch to deliver to. Default: the one that the session started from."`
	Title    string `json:"title,omitempty" jsonschema_description:"The pull request's title. Default: the goal."`
	Unproven bool   `json:"allow_unproven,omitempty" jsonschema_description:"Push or merge work that is not done. Only if the user asked for that."`
}

// DeliverOut is the result of deliver.
type DeliverOut struct {
	Delivered    bool               `json:"delivered" jsonschema_description:"False if the branch had changed, and is being proved again."`
	PullRequest  string             `json:"pull_request,omitempty"`
	Patch        string             `json:"patch,omitempty" jsonschema_description:"The path of a file for git apply."`
	MergedInto   string             `json:"merged_into,omitempty"`
	FilesChanged int                `json:"files_changed,omitempty"`
	Files        []workspace.Change `json:"files,omitempty"`
	resources.Report
}

func deliver() Tool {
	return define("deliver", Writes|Repeatable|ReachesOut|Slow,
		"Take the work of a session that has ended, with its evidence and cost. Use pr or fast_forward only when the user asked for it.",
		func(ctx context.Context, c Call, in DeliverIn) (out DeliverOut, err error) {
			d, err := c.Engine.Deliver(ctx, c.By, engine.Handover{Session: in.Session, As: in.As, Target: in.Target, Title: in.Title, Unproven: in.Unproven})
			if out.Report, err = c.report(ctx)(d.Session, err); err != nil {
				return out, err
			}
			if out.Delivered = d.Delivery != nil; !out.Delivered {
				out.Next = "The branch changed after it was proved, so keel is proving it again. Call wait, then deliver."
				return out, nil
			}
			out.FilesChanged, out.Files = len(d.Changes), resources.Fit(d.Changes, 2500)
			out.Next = "Tell the user the state, the branch, the evidence and the cost."
			switch d.Delivery.As {
			case engine.AsPullRequest:
				out.PullRequest = d.Delivery.Where
			case engine.AsPatch:
				out.Patch = d.Delivery.Where
			case engine.AsFastForward:
				out.MergedInto = d.Delivery.Where
			}
			return out, nil
		})
}
