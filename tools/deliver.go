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
	As       string `json:"as,omitempty" jsonschema:"enum=branch,enum=pr,enum=patch,enum=fast_forward,enum=unify,enum=zip,enum=deploy" jsonschema_description:"branch (default) leaves the work on its own branch of the repository. pr pushes and opens a draft on GitHub. patch writes a file. fast_forward moves the target branch and its checkout. unify merges the target in, proves that, and switches the checkout to the branch; its first call only lists. zip writes the whole tree. deploy publishes it on Vercel."`
	Target   string `json:"target,omitempty" jsonschema_description:"The branch to deliver to. Default: the one that the session started from."`
	Title    string `json:"title,omitempty" jsonschema_description:"The pull request's title. Default: the goal."`
	Unproven bool   `json:"allow_unproven,omitempty" jsonschema_description:"Push, merge or deploy work that is not done. Only if the user asked for that."`
	Confirm  string `json:"confirm,omitempty" jsonschema_description:"For unify: the token from its listing."`
}

// DeliverOut is the result of deliver.
type DeliverOut struct {
	Delivered    bool               `json:"delivered" jsonschema_description:"False if unify only listed, a build failed, or the branch changed and is being proved again."`
	PullRequest  string             `json:"pull_request,omitempty"`
	Patch        string             `json:"patch,omitempty" jsonschema_description:"The path of a file for git apply."`
	Zip          string             `json:"zip,omitempty" jsonschema_description:"The archive's path."`
	URL          string             `json:"url,omitempty" jsonschema_description:"Where the deployed app is served."`
	BuildLog     string             `json:"build_log,omitempty"`
	LeftOut      []string           `json:"left_out,omitempty" jsonschema_description:"Files that the zip or the deploy lacks, such as .env."`
	MergedInto   string             `json:"merged_into,omitempty"`
	Checkout     string             `json:"checkout,omitempty" jsonschema_description:"The folder that unify switches to the branch."`
	Unify        *UnifyListing      `json:"unify,omitempty"`
	FilesChanged int                `json:"files_changed,omitempty"`
	Files        []workspace.Change `json:"files,omitempty"`
	resources.Report
}

// UnifyListing is what a confirmed unify would do. Each list may be cut short of its total.
type UnifyListing struct {
	Confirm        string   `json:"confirm"`
	Target         string   `json:"target"`
	IncomingTotal  int      `json:"incoming_total"`
	Incoming       []string `json:"incoming,omitempty" jsonschema_description:"The target's commits that would be merged in."`
	ConflictsTotal int      `json:"conflicts_total"`
	Conflicts      []string `json:"conflicts,omitempty" jsonschema_description:"Files that the session's agent would resolve, at a turn's cost."`
	DeletesTotal   int      `json:"deletes_total"`
	Deletes        []string `json:"deletes,omitempty" jsonschema_description:"The session's worktrees, and the ignored files in them."`
}

func listing(u engine.Unification) *UnifyListing {
	return &UnifyListing{
		u.Token(), u.Target, len(u.Incoming), resources.Fit(u.Incoming, 1500),
		len(u.Conflicts), resources.Fit(u.Conflicts, 1500), len(u.Deletes), resources.Fit(u.Deletes, 6000),
	}
}

func deliver() Tool {
	return define("deliver", Writes|Destroys|Repeatable|ReachesOut|Slow,
		"Take the work of a session that has ended, with its evidence and cost. Use pr, fast_forward, unify or deploy only when the user asked for it.",
		func(ctx context.Context, c Call, in DeliverIn) (out DeliverOut, err error) {
			d, err := c.Engine.Deliver(ctx, c.By, engine.Handover{Session: in.Session, As: in.As, Target: in.Target, Title: in.Title, Unproven: in.Unproven, Confirm: in.Confirm})
			if out.Report, err = c.report(ctx)(d.Session, err); err != nil {
				return out, err
			}
			if in.As == engine.AsUnify {
				out.Checkout = d.Session.Project.Path
			}
			if d.Unification != nil {
				out.Unify, out.Next = listing(*d.Unification), "Nothing has changed. Show the user this listing, then call deliver again with its confirm."
				return out, nil
			}
			if out.LeftOut, out.BuildLog = resources.Fit(d.LeftOut, 1500), d.BuildLog; d.BuildLog != "" {
				out.Next = "The deploy failed. Pass the log to the agent with send_message, wait, and make this call again."
				return out, nil
			}
			if out.Delivered = d.Delivery != nil; !out.Delivered {
				out.Next = "The branch changed after it was proved, so keel is proving it again. Call wait, then make this call again."
				return out, nil
			}
			out.FilesChanged, out.Files = len(d.Changes), resources.Fit(d.Changes, 2500)
			out.Next = "Tell the user the state, the branch, the evidence and the cost."
			switch d.Delivery.As {
			case engine.AsPullRequest:
				out.PullRequest = d.Delivery.Where
			case engine.AsPatch:
				out.Patch = d.Delivery.Where
			case engine.AsZip:
				out.Zip = d.Delivery.Where
			case engine.AsDeploy:
				out.URL = d.Delivery.Where
			case engine.AsFastForward:
				out.MergedInto = d.Delivery.Where
			}
			return out, nil
		})
}
