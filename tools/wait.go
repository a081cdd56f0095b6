package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"keel/policy"
	"keel/resources"
	"keel/store"
)

// WaitIn is the input of wait.
type WaitIn struct {
	Session  string   `json:"session,omitempty"`
	Sessions []string `json:"sessions,omitempty" jsonschema:"maxItems=1000" jsonschema_description:"Several sessions. With neither, all that have not ended."`
	Task     string   `json:"task,omitempty" jsonschema_description:"A task that a slow call returned."`
	Idle     bool     `json:"until_idle,omitempty" jsonschema_description:"Do not return for a decision while other nodes of its session still run."`
	Timeout  *float64 `json:"timeout_s,omitempty" jsonschema:"minimum=0,maximum=3600" jsonschema_description:"Default 20. Go higher only if your client allows long calls."`
}

// WaitOut is the result of wait: the session that needs the caller, or at the timeout the oldest.
type WaitOut struct {
	*resources.Report
	TimedOut bool `json:"timed_out,omitempty"`
	// Others and OthersTotal are about the rest of the sessions that were waited for.
	OthersTotal int            `json:"others_total,omitempty"`
	Others      []otherSession `json:"others,omitempty" jsonschema_description:"The other sessions. Pass these to the next wait, since one that has ended returns at once."`
	// Result is a finished task's.
	Result  json.RawMessage `json:"result,omitempty"`
	picture string
}

type otherSession struct {
	Session string       `json:"session"`
	State   policy.State `json:"state"`
}

func wait() Tool {
	// It writes nothing itself: an answer that it elicits is the person's own act.
	return define("wait", 0,
		"Wait until a session needs you: it has ended (done, unproven, failed, cancelled) or waits for a decision. "+
			"Only done means that keel saw the checks pass. If timed_out is set, the work goes on: call wait again.",
		func(ctx context.Context, c Call, in WaitIn) (WaitOut, error) {
			timeout := time.Duration(*cmp.Or(in.Timeout, new(callTime.Seconds())) * float64(time.Second))
			if in.Task != "" {
				return waitForTask(ctx, c, in.Task, timeout)
			}
			ids, err := in.sessions(ctx, c)
			if err != nil {
				return WaitOut{}, err
			}
			for deadline := time.Now().Add(timeout); ; {
				out, s, err := waitOnce(ctx, c, ids, in.Idle, time.Until(deadline))
				if err != nil || out.Question == nil || c.Engine.Config.ReadOnly || c.Engine.Outside(ctx) != nil {
					return out, err
				}
				answer, err := c.Client.Ask(ctx, s.Pending()[0])
				if err != nil {
					return out, err
				} else if answer == nil {
					out, _, err = waitOnce(ctx, c, ids, in.Idle, time.Until(deadline)) // Someone else may have answered meanwhile.
					return out, err
				}
				_, err = audited(ctx, c, "answer by elicitation", subject{Decision: answer.Decision}, func() (any, error) { return c.Engine.Answer(ctx, policy.Person, *answer) })
				if err != nil {
					return out, err
				}
			}
		})
}

func (in WaitIn) sessions(ctx context.Context, c Call) ([]string, error) {
	ids := in.Sessions
	if in.Session != "" {
		ids = append(ids, in.Session)
	}
	for i, id := range ids {
		s, err := c.Engine.Session(ctx, id)
		if err != nil {
			return nil, err
		}
		ids[i] = s.ID
	}
	if len(ids) > 0 {
		return ids, nil
	}
	live, err := c.Engine.Store.Headings(ctx, store.Filter{States: []policy.State{policy.Running, policy.Waiting}})
	own := func(h store.Heading) bool { return c.By == policy.Keelai && h.Agent == policy.Keelai }
	if live = slices.DeleteFunc(live, own); len(live) == 0 && err == nil {
		// One that ended just before this call is what the caller is waiting for.
		live, err = c.Engine.Store.Headings(ctx, store.Filter{Limit: 1})
		live = slices.DeleteFunc(live, own)
	}
	for _, h := range live {
		ids = append(ids, h.ID)
	}
	if len(ids) == 0 && err == nil {
		err = errors.New("there is no session to wait for: call open_session")
	}
	return ids, err
}

func waitOnce(ctx context.Context, c Call, ids []string, idle bool, timeout time.Duration) (out WaitOut, s policy.Session, err error) {
	var progress func(string, store.Entry)
	if c.Client.WantsProgress() {
		progress = func(session string, entry store.Entry) {
			if line := resources.LineFor(entry); line.Text != "" {
				c.Client.Progress(ctx, session, line)
			}
		}
	}
	headings, err := c.Engine.Wait(ctx, ids, idle, timeout, progress)
	if err != nil {
		return out, s, err
	}
	// An end comes before a decision, which the caller may have seen and be leaving to a person.
	rank := func(h store.Heading) int {
		return slices.Index([]policy.State{policy.Waiting, policy.Running}, h.State)
	}
	slices.SortFunc(headings, func(a, b store.Heading) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Created, b.Created)) })
	for _, h := range headings[1:] {
		out.Others = append(out.Others, otherSession{h.ID, h.State})
	}
	out.OthersTotal, out.Others = len(out.Others), resources.Fit(out.Others, 4000)
	if s, err = c.Engine.Session(ctx, headings[0].ID); err != nil {
		return out, s, err
	}
	report, err := resources.ReportOf(ctx, c.Engine, s)
	out.Report, out.TimedOut = &report, report.State == policy.Running || idle && report.Busy
	return out, s, err
}

func waitForTask(ctx context.Context, c Call, id string, timeout time.Duration) (out WaitOut, err error) {
	result, err := c.Tasks.Await(ctx, c.Engine, id, timeout)
	if out.TimedOut = result == nil; err != nil || out.TimedOut {
		return out, err
	}
	if pictured, ok := result.(Pictured); ok {
		out.picture = pictured.Picture()
	}
	out.Result, err = resources.Encode(result)
	return out, err
}
