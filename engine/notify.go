package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/riverqueue/river"

	"keel/config"
	"keel/config/scrub"
	"keel/policy"
	"keel/store"
	"keel/turn/process"
)

const (
	viaCommand = "command"
	viaWebhook = "webhook"
	// noticeTries is how often a notice is tried. River's waits between them add up to 38 minutes.
	noticeTries = 7
	// noticeLife is how long a notice whose worker is gone waits for a keel that could send it.
	noticeLife = 24 * time.Hour
)

// Notice is what a notification command reads, and a webhook is posted.
type Notice struct {
	// ID is the same for each try, so that a receiver can drop a repeat.
	ID       string           `json:"id"`
	Event    policy.EventKind `json:"event"`
	At       time.Time        `json:"at"`
	Session  string           `json:"session"`
	Project  string           `json:"project,omitempty"`
	Goal     string           `json:"goal"`
	State    policy.State     `json:"state"`
	Reason   string           `json:"reason,omitempty"`
	Branch   string           `json:"branch,omitempty"`
	Decision string           `json:"decision,omitempty"`
	Question string           `json:"question,omitempty"`
	Options  []string         `json:"options,omitempty"`
	// Text says it all in one line.
	Text string `json:"text"`
}

// ways lists how notices go out. Each way has a job of its own, so that one's failure repeats no other.
func ways(settings config.Notify) (via []string) {
	if settings.Command != "" {
		via = append(via, viaCommand)
	}
	if settings.Webhook != "" {
		via = append(via, viaWebhook)
	}
	return via
}

// announce queues the notices of events that are about to be appended to the log.
func (c *change) announce(ctx context.Context, events []policy.Event) error {
	s := c.session
	for i, event := range events {
		wanted := len(c.notify.Events) == 0 || slices.Contains(c.notify.Events, string(event.Kind))
		if !wanted || event.Kind != policy.Asked && event.Kind != policy.Ended {
			continue
		}
		for _, via := range ways(c.notify) {
			if err := c.enqueue(ctx, store.Task{Session: s.ID, Notice: store.Notice{Seq: s.Seq + int64(i) + 1, Via: via}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// notify is the job of one notice.
func (e *Engine) notify(ctx context.Context, job *river.Job[store.Task]) error {
	notice, due, err := e.notice(ctx, job.Args)
	if !due || !slices.Contains(ways(e.Config.Notify), job.Args.Notice.Via) {
		return err
	}
	// A worker that stops lets it finish: in CI there is no later one.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.Config.Notify.Timeout)
	defer cancel()
	if job.Args.Notice.Via == viaCommand {
		err = e.notifyCommand(ctx, notice)
	} else {
		err = postNotice(ctx, e.Config.Notify.Webhook, notice)
	}
	if err == nil {
		return nil
	}
	slog.Error("the notification "+job.Args.Notice.Via+" failed", "origin", "notify", "error", err)
	if job.Attempt >= noticeTries {
		return river.JobCancel(err)
	}
	return err
}

// notice describes a task's event. It is not due if the decision has been settled since.
func (e *Engine) notice(ctx context.Context, task store.Task) (n Notice, due bool, err error) {
	s, err := e.Session(ctx, task.Session)
	if errors.Is(err, store.ErrNotFound) {
		return n, false, nil
	}
	if err == nil {
		err = e.concealFor(ctx, s)
	}
	scrub.Value(&s) // Before any text is cut short, which could leave a part of a secret.
	entries, logErr := e.Store.Events(ctx, task.Session, store.Selection{After: task.Notice.Seq - 1, Limit: 1})
	if err := cmp.Or(err, logErr); err != nil || len(entries) == 0 {
		return n, false, err
	}
	scrub.Value(&entries[0].Event)
	event, plain := entries[0].Event, func(text string) string { return policy.Clip(policy.Visible(text), 4000) }
	n = Notice{
		ID: fmt.Sprint(s.ID, "-", task.Notice.Seq), Event: event.Kind, At: event.At, Session: s.ID, Project: s.Project.Name,
		Goal: policy.Headline(s.Goal, 200), State: event.State, Reason: plain(event.Text), Branch: s.Branch,
	}
	n.Text = fmt.Sprintf("Session %s is %s: %s", s.ID, n.State, n.Goal)
	if d := event.Decision; d != nil {
		if !slices.ContainsFunc(s.Pending(), func(pending policy.Decision) bool { return pending.ID == d.ID }) {
			return n, false, nil
		}
		n.State, n.Decision, n.Question, n.Options = policy.Waiting, d.ID, plain(d.Question), d.Options
		n.Text = fmt.Sprintf("Decision %s waits: %s", d.ID, policy.Headline(d.Question, 300))
	}
	return n, true, nil
}

// notifyCommand hands the notice over on stdin and in variables, so that none of it is ever part of the command.
func (e *Engine) notifyCommand(ctx context.Context, n Notice) error {
	body, _ := json.Marshal(n) // It is plain data.
	said := &process.Excerpt{Limit: messageBytes}
	spec := process.Shell(e.Config.Notify.Command)
	spec.Dir, spec.Timeout, spec.Stdin, spec.Stderr = e.Config.Home, e.Config.Notify.Timeout, bytes.NewReader(append(body, '\n')), said
	spec.Env = append(slices.Clip(e.env()), "KEEL_NOTICE_EVENT="+string(n.Event), "KEEL_NOTICE_SESSION="+n.Session,
		"KEEL_NOTICE_STATE="+string(n.State), "KEEL_NOTICE_DECISION="+n.Decision, "KEEL_NOTICE_TEXT="+n.Text)
	for _, name := range []string{"DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"} { // For a desktop's notifier.
		if value := process.Getenv(e.environ(), name); value != "" {
			spec.Env = append(spec.Env, name+"="+value)
		}
	}
	switch exit, err := process.Run(ctx, spec); {
	case exit.TimedOut || ctx.Err() != nil:
		return fmt.Errorf("it took longer than notify.timeout, which is %s", spec.Timeout)
	case err == nil && exit.Code != 0:
		return fmt.Errorf("it exited with %d: %s", exit.Code, strings.TrimSpace(said.String()))
	default:
		return err
	}
}

// postNotice follows no redirect, and its errors leave the address out.
func postNotice(ctx context.Context, address string, n Notice) error {
	// Chat services show text as markup, in which <...> is a link or calls a whole channel.
	n.Text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(n.Text)
	body, _ := json.Marshal(n) // It is plain data.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	var response *http.Response
	if err == nil {
		request.Header.Set("Content-Type", "application/json")
		client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		response, err = client.Do(request)
	}
	if err != nil {
		return errors.Unwrap(err.(*url.Error)) //nolint:errorlint // Both calls document the type.
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// recoverNotice moves a notice that no worker will send to this process's queue, if this process sends such notices.
func (e *Engine) recoverNotice(ctx context.Context, job store.Job, queue, own string, served bool) error {
	if served {
		own = queue
	}
	sendable := served || slices.Contains(ways(e.Config.Notify), job.Notice.Via)
	young := time.Since(job.Created) < startGrace && !strings.HasPrefix(queue, ephemeralPrefix)
	if !sendable && time.Since(job.Created) < noticeLife || sendable && !job.Running && (own == queue || young) {
		return nil
	}
	return e.Store.Step(ctx, func(tx store.Tx) error {
		if dropped, err := tx.Drop(ctx, job.ID); !dropped || !sendable {
			return err
		}
		return tx.Enqueue(ctx, own, job.Task, policy.Normal.Rank())
	})
}

// awaitNotices gives the notices of an ephemeral process their first try before it exits.
func (w *worker) awaitNotices() {
	ctx, cancel := context.WithTimeout(w.ctx, w.Config.Notify.Timeout)
	defer cancel()
	for tick := time.Tick(10 * time.Millisecond); len(ways(w.Config.Notify)) > 0; <-tick {
		jobs, _ := w.Store.Jobs(ctx, w.queue) // With the time up, there are none.
		if !slices.ContainsFunc(jobs, func(job store.Job) bool { return job.Notice.Seq > 0 && !job.Tried }) {
			return
		}
	}
}
