package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"keel/engine"
	"keel/policy"
	"keel/resources"
	"keel/store"
)

// longestWait is how long a wait lasts by default once it is a task.
const longestWait = time.Hour

// WaitIn is the input of wait.
type WaitIn struct {
	Session  string   `json:"session,omitempty" jsonschema_description:"The id from open_session or status."`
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
	// rest, if set, is the remainder of the wait, which goes on as a task.
	rest func(context.Context) (any, error)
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
			if !c.FollowsTasks {
				return in.await(ctx, c, ids, time.Now().Add(timeout))
			}
			if in.Timeout == nil {
				timeout = longestWait
			}
			deadline := time.Now().Add(timeout)
			out, err := in.await(ctx, c, ids, time.Now().Add(min(timeout, c.Tasks.patience())))
			if err == nil && out.TimedOut && time.Now().Before(deadline) {
				// A task has no way to the client, so it shows no progress, and returns a decision in place of asking it.
				out.rest = func(ctx context.Context) (_ any, err error) {
					defer engine.Recover("the tool wait", &err)
					return engine.Discreetly(ctx, c.Engine, func() (WaitOut, error) {
						out, _, err := in.once(ctx, c, ids, deadline, false)
						return out, err
					})
				}
			}
			return out, err
		})
}

// await also puts decisions to the client's person, and goes on once they are answered.
func (in WaitIn) await(ctx context.Context, c Call, ids []string, deadline time.Time) (WaitOut, error) {
	for {
		out, s, err := in.once(ctx, c, ids, deadline, c.Client.WantsProgress())
		if err != nil || out.Question == nil || c.Engine.Config.ReadOnly || c.Engine.Outside(ctx) != nil {
			return out, err
		}
		answer, err := c.Client.Ask(ctx, s.Pending()[0])
		if err != nil {
			return out, err
		} else if answer == nil {
			out, _, err = in.once(ctx, c, ids, deadline, c.Client.WantsProgress()) // Someone else may have answered meanwhile.
			return out, err
		}
		_, err = audited(ctx, c, "answer by elicitation", subject{Decision: answer.Decision}, func() (any, error) { return c.Engine.Answer(ctx, policy.Person, *answer) })
		if err != nil {
			return out, err
		}
	}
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

func (in WaitIn) once(ctx context.Context, c Call, ids []string, deadline time.Time, showProgress bool) (out WaitOut, s policy.Session, err error) {
	var progress func(string, store.Entry)
	if showProgress {
		progress = func(session string, entry store.Entry) {
			if line := resources.LineFor(entry); line.Text != "" {
				c.Client.Progress(ctx, session, line)
			}
		}
	}
	headings, err := c.Engine.Wait(ctx, ids, in.Idle, time.Until(deadline), progress)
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
	report, err := c.reportOn(ctx, s, in.Session == "" || len(ids) > 1)
	out.Report, out.TimedOut = &report, report.State == policy.Running || in.Idle && report.Busy
	return out, s, err
}

func waitForTask(ctx context.Context, c Call, id string, timeout time.Duration) (out WaitOut, err error) {
	result, err := c.Tasks.Await(ctx, c.Engine, id, timeout)
	if out.TimedOut = result == nil; err != nil || out.TimedOut {
		return out, err
	} else if waited, ok := result.(WaitOut); ok {
		return waited, nil
	}
	if pictured, ok := result.(Pictured); ok {
		out.picture = pictured.Picture()
	}
	out.Result, err = resources.Encode(result)
	return out, err
}
