package browser

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/png"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

const (
	// loadLimit is long, since a dev server may compile on the first request.
	loadLimit = time.Minute
	// patience is how long a page gets to show what a step looks for, or to finish its requests.
	patience = 5 * time.Second
	// timerPatience is how long the page's own short timers are waited for.
	timerPatience = 1500 * time.Millisecond
	pollEvery     = 20 * time.Millisecond
)

// Outcome is what a visit saw.
type Outcome struct {
	Problems []Problem
	Warnings []Problem
	// Screenshot is a PNG of the page after the last step that was taken.
	Screenshot []byte
	// Text is what the page then read.
	Text string
}

// Follow loads the page and takes the steps, up to the first that fails. The error is set only if the tab was lost.
func (t *Tab) Follow(steps []Step) (o Outcome, err error) {
	t.log.Store(newLog(t.origin))
	given := len(steps)
	if given == 0 || steps[0].Action != Open {
		steps = append([]Step{{Action: Open, Text: "/"}}, steps...)
	}
	shown := true
	for i, step := range steps {
		if err = t.take(step); err == nil && step.Action != Expect && step.Action != Absent {
			err = t.settle()
		}
		if err == nil && (step.Action == Open || i == len(steps)-1) {
			shown, err = t.shows()
		}
		if number := i + 1 + given - len(steps); err != nil && number > 0 && !errors.Is(err, context.DeadlineExceeded) {
			t.log.Load().add(Problem{Kind: FailedStep, Message: fmt.Sprintf("Step %d (%s) failed: %v.", number, step, err)})
		} else if err != nil {
			t.log.Load().add(stuck(err))
		}
		if err != nil || !shown {
			break
		}
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		if o.Screenshot, o.Text, err = t.look(); err != nil {
			t.log.Load().add(stuck(err))
		} else if !shown || uniform(o.Screenshot) {
			t.log.Load().add(Problem{Kind: Blank, Message: "The page is blank: it shows no text, picture or control."})
		}
	}
	o.Problems, o.Warnings = t.log.Load().located(t.ctx)
	return o, t.ctx.Err()
}

func stuck(err error) Problem {
	if errors.Is(err, context.DeadlineExceeded) {
		return Problem{Kind: Blank, Message: "The page does not finish loading, or has stopped responding. Look for an endless loop."}
	}
	return Problem{Kind: Blank, Message: "The page could not be loaded: " + err.Error() + "."}
}

// ask evaluates a call of probe.js.
func ask[T any](t *Tab, call string) (T, error) {
	ctx, cancel := context.WithTimeout(t.ctx, 2*patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T]("__keel."+call, chromedp.EvalAwaitPromise))
}

// until polls for as long as the limit, and passes over the errors of a page that is navigating.
func (t *Tab) until(limit time.Duration, holds func() (bool, error)) (held bool, err error) {
	for began := time.Now(); ; {
		if t.log.Load().failed() {
			limit = min(limit, time.Second) // The verdict is in.
		}
		if held, err = holds(); held && err == nil || errors.Is(err, context.DeadlineExceeded) || time.Since(began) > limit {
			return held, err
		}
		select {
		case <-t.ctx.Done():
			return false, t.ctx.Err()
		case <-time.After(pollEvery):
		}
	}
}

// settle waits until the page has drawn, with no request open and no short timer due. One that never rests is judged as it is.
func (t *Tab) settle() error {
	began := time.Now()
	_, err := t.until(patience, func() (bool, error) {
		before := t.log.Load().traffic()
		timers, err := ask[int](t, "timers()")
		return before.open == 0 && t.log.Load().traffic() == before && (timers == 0 || time.Since(began) > timerPatience), err
	})
	return err
}

// shows gives an empty page time to fill, unless it has already said why it will not.
func (t *Tab) shows() (shown bool, err error) {
	_, err = t.until(patience/2, func() (_ bool, err error) {
		shown, err = ask[bool](t, "shows()")
		return shown || t.log.Load().failed(), err
	})
	return shown, err
}

func (t *Tab) look() (screenshot []byte, text string, err error) {
	ctx, cancel := context.WithTimeout(t.ctx, loadLimit)
	defer cancel()
	shot, err := chromedp.Call(ctx, page.CaptureScreenshot, page.CaptureScreenshotParams{OptimizeForSpeed: new(true)})
	if err == nil {
		text, _ = ask[string](t, "text().slice(0, 20000)") // An error page has no probe.
	}
	return shot.Data, text, err
}

// uniform reports whether a picture is all one colour, as a page is whose content is hidden or covered.
func uniform(screenshot []byte) bool {
	picture, err := png.Decode(bytes.NewReader(screenshot))
	if err != nil {
		return true
	}
	bounds, first := picture.Bounds(), picture.At(0, 0)
	for y := range bounds.Dy() {
		for x := y % 2; x < bounds.Dx(); x += 2 {
			if picture.At(x, y) != first {
				return false
			}
		}
	}
	return true
}
