package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"keel/policy"
	"keel/turn/process"
)

const (
	// pulse is how often a live turn is held against its limits.
	pulse = 250 * time.Millisecond
	// linger is how long a CLI may live on after its final event.
	linger = 2 * time.Second
)

// A provider drives one kind of agent program through one turn, and writes what
// it learns into the turn's record. Its methods never run at the same time.
type provider interface {
	// command writes the turn's private files and returns what to run. Its Env adds to the turn's.
	// Its Confine, if set, is the turn's with what the program itself must write.
	command() (process.Spec, error)
	// Write takes the program's standard output.
	Write(output []byte) (int, error)
	// poll reads what the program reports elsewhere.
	poll()
	// finish takes the last of the output, and gives a verdict if the output has none.
	finish(exit process.Exit, stderr string)
}

// Run runs one turn. It has no error: every way to end is a [policy.Ending].
// Cancelling ctx interrupts the agent, and keeps its usage and conversation.
// Calls of observe, which may be nil, come one at a time and before Run returns.
func Run(ctx context.Context, spec Spec, observe func(Activity)) policy.TurnResult {
	ctx, cancel := context.WithCancel(ctx)
	return newRecord(spec, observe, cancel).runToEnd(ctx)
}

func (r *record) runToEnd(ctx context.Context) policy.TurnResult {
	defer r.cancel()
	if err := r.run(ctx); err != nil {
		r.verdict = ending{policy.Crashed, err.Error()}
	}
	return r.close()
}

func (r *record) run(ctx context.Context) error {
	spec := r.spec
	var agent provider
	switch spec.Agent.Provider {
	case policy.Claude:
		agent = newClaude(ctx, r)
	case policy.Codex:
		agent = newCodex(ctx, r)
	case policy.Gemini:
		agent = newGemini(ctx, r)
	case policy.OpenCode:
		agent = newOpencode(ctx, r)
	case policy.Copilot:
		agent = newCopilot(ctx, r)
	case policy.API:
	case policy.Custom:
		agent = &custom{record: r, answer: tail{limit: maxAnswer}}
	default:
		return unknownProvider(spec.Agent.Provider)
	}
	// The CLIs would take anything but an id for a name to search for.
	if id := spec.Conversation.ID; id != "" && Resumes(spec.Agent.Provider) && uuid.Validate(id) != nil && (spec.Agent.Provider != policy.OpenCode || !strings.HasPrefix(id, "ses_")) {
		r.verdict = r.explain(policy.StaleConversation, id+" is no conversation id")
		return nil
	}

	// Without its key, a CLI would bill its login instead.
	if secrets := spec.Access.Secrets; spec.Access.Billing == policy.BilledByKey && len(present(spec.Env, secrets)) < len(secrets) {
		r.verdict = ending{policy.NotLoggedIn, fmt.Sprintf("the turn needs %s, and keel's worker lacks a value: set it where keel starts", strings.Join(secrets, " and "))}
		return nil
	}

	if agent == nil {
		return r.runAPI(ctx)
	}

	if err := makePrivate(spec.PrivateDir); err != nil {
		return fmt.Errorf("make the turn's private folder: %w", err)
	}
	defer os.RemoveAll(spec.PrivateDir)
	defer r.giveBack()
	cmd, err := agent.command()
	if err != nil {
		return err
	}
	stderr := &r.stderr
	cmd.Dir, cmd.Tag, cmd.Timeout = spec.Dir, spec.ID, spec.Timeout
	cmd.Confine = cmp.Or(cmd.Confine, spec.Confine).Reading(spec.PrivateDir).Reading(spec.Attachments...)
	cmd.Env = append(cliEnv(spec.Env, spec.Access), cmd.Env...)
	cmd.Stdout, cmd.Stderr = listener{r, agent}, listener{r, stderr}

	stopWatching := r.watch(agent.poll)
	var exit process.Exit
	if r.spare != nil {
		exit, err = r.spare.run(ctx, cmd, agent.(patient))
	} else {
		exit, err = process.Run(ctx, cmd)
	}
	stopWatching()
	r.result.Duration = exit.Duration
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		r.stopFor(false)
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		r.verdict = r.explain(policy.NotInstalled, err.Error())
		return nil
	case err != nil:
		return err
	case exit.TimedOut:
		r.stopFor(true)
	}
	agent.poll()
	agent.finish(exit, stderr.String())
	if r.verdict.kind == "" {
		kind := policy.Crashed
		if exit.Code == commandNotFound {
			kind = policy.NotInstalled
		}
		said := cmp.Or(stderr.String(), "it printed no error")
		r.verdict = r.explain(kind, fmt.Sprintf("exit status %d: %s", exit.Code, said))
	}
	return nil
}

// stopFor notes why a turn was cut short, unless keel has stopped it for another reason.
func (r *record) stopFor(timedOut bool) {
	if timedOut {
		r.stop(ending{policy.OverTime, fmt.Sprintf("the turn reached its time limit of %s", r.spec.Timeout)})
	}
	r.stop(ending{policy.Interrupted, "the turn was interrupted"})
}

// commandNotFound is the exit status of sh and env for a missing program.
const commandNotFound = 127

// watch holds the turn against its limits until the returned function is called.
func (r *record) watch(poll func()) (stop func()) {
	r.result.Spawned = time.Now()
	r.heard = r.result.Spawned
	done := make(chan struct{})
	go func() {
		ticker := time.NewTicker(pulse)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				if r.login != nil {
					_ = r.login.sync() // giveBack tries again, and reports.
				}
				r.mu.Lock()
				poll()
				r.checkLimits()
				r.mu.Unlock()
			}
		}
	}()
	return func() { done <- struct{}{} }
}

func (r *record) checkLimits() {
	switch silence := r.spec.Silence; {
	case r.verdict.kind != "":
		if time.Since(r.concluded) > linger {
			r.cancel()
		}
	case r.spare != nil && !r.spare.claimed:
	case r.spare != nil && time.Since(r.result.Spawned) > r.spec.Timeout:
		r.stopFor(true)
	// A build or a test suite may be quiet for long. The turn's time limit still holds.
	case silence > 0 && len(r.calls) == 0 && time.Since(r.heard) > silence:
		r.stop(ending{policy.Silent, fmt.Sprintf("the agent printed nothing for %s", silence)})
	default:
		r.checkBudget()
	}
}

func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

// cliEnv puts the CLI's own folder on PATH, because a version manager keeps the node that it needs there.
func cliEnv(env []string, access policy.Access) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(access.Omit, name)
	})
	path, dir := filepath.SplitList(process.Getenv(env, "PATH")), filepath.Dir(access.Path)
	if filepath.IsAbs(dir) && !slices.Contains(path, dir) {
		env = append(env, "PATH="+strings.Join(append(path, dir), ":"))
	}
	// keel's endpoint is on loopback, and a proxy would be sent its token.
	if len(present(env, strings.Fields("HTTP_PROXY http_proxy HTTPS_PROXY https_proxy ALL_PROXY all_proxy"))) > 0 {
		direct := cmp.Or(process.Getenv(env, "NO_PROXY"), process.Getenv(env, "no_proxy"))
		if direct != "*" && !strings.Contains(direct, "127.0.0.1") {
			direct = strings.TrimPrefix(direct+",127.0.0.1", ",")
			env = append(env, "NO_PROXY="+direct, "no_proxy="+direct)
		}
	}
	return env
}
