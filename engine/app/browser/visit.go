package browser

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"image/png"
	"strings"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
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

//go:embed probe.js
var probe string

// Visit is one tab, with its own cookies and storage.
type Visit struct {
	ctx   context.Context
	close context.CancelFunc
	// origin is the page's own, as http://host:port.
	origin string
	log    *log
}

// Outcome is what a visit saw.
type Outcome struct {
	Problems []Problem
	Warnings []Problem
	// Screenshot is a PNG of the page after the last step that was taken.
	Screenshot []byte
	// Text is what the page then read.
	Text string
}

// Open makes an empty tab that can reach origin and the hosts, and nothing else. It ends with ctx.
func (b *Browser) Open(ctx context.Context, origin string, hosts []string) (*Visit, error) {
	v := &Visit{origin: origin, log: newLog(origin)}
	// A later rule wins, so the first takes away Chromium's own exception for this machine.
	direct := append([]string{"<-loopback>", strings.TrimPrefix(origin, "http://")}, hosts...)
	tab, closeTab := chromedp.NewContext(b.ctx, chromedp.WithListener(v.observe), chromedp.WithNewBrowserContext(func(p *target.CreateBrowserContextParams) {
		p.ProxyServer, p.ProxyBypassList = nowhere, strings.Join(direct, ";")
	}))
	spare := context.AfterFunc(ctx, closeTab)
	v.ctx, v.close = tab, func() { spare(); closeTab() }
	err := chromedp.Do(tab, chromedp.EmulateViewport(1280, 800))
	if err == nil {
		_, err = chromedp.CallBrowser(tab, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "deny", BrowserContextID: chromedp.FromContext(tab).BrowserContextID})
	}
	if err == nil {
		_, err = chromedp.Call(tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: probe})
	}
	if err != nil {
		v.Close()
		return nil, fmt.Errorf("open a browser tab: %w", err)
	}
	return v, nil
}

// Close discards the tab. Nobody needs to wait for that.
func (v *Visit) Close() { go v.close() }

func (v *Visit) observe(event any) {
	if _, opened := event.(*page.EventJavascriptDialogOpening); opened {
		// An alert or a confirm would stop the page until someone answers.
		go chromedp.Call(v.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) //nolint:errcheck // The tab may be gone.
	}
	v.log.record(event)
}

// Follow loads the page and takes the steps, up to the first that fails. The error is set only if the tab was lost.
func (v *Visit) Follow(steps []Step) (o Outcome, err error) {
	given := len(steps)
	if given == 0 || steps[0].Action != Open {
		steps = append([]Step{{Action: Open, Text: "/"}}, steps...)
	}
	shown := true
	for i, step := range steps {
		if err = v.take(step); err == nil && step.Action != Expect && step.Action != Absent {
			err = v.settle()
		}
		if err == nil && (step.Action == Open || i == len(steps)-1) {
			shown, err = v.shows()
		}
		if number := i + 1 + given - len(steps); err != nil && number > 0 && !errors.Is(err, context.DeadlineExceeded) {
			v.log.add(Problem{Kind: FailedStep, Message: fmt.Sprintf("Step %d (%s) failed: %v.", number, step, err)})
		} else if err != nil {
			v.log.add(stuck(err))
		}
		if err != nil || !shown {
			break
		}
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		if o.Screenshot, o.Text, err = v.look(); err != nil {
			v.log.add(stuck(err))
		} else if !shown || uniform(o.Screenshot) {
			v.log.add(Problem{Kind: Blank, Message: "The page is blank: it shows no text, picture or control."})
		}
	}
	o.Problems, o.Warnings = v.log.located(v.ctx)
	return o, v.ctx.Err()
}

func stuck(err error) Problem {
	if errors.Is(err, context.DeadlineExceeded) {
		return Problem{Kind: Blank, Message: "The page does not finish loading, or has stopped responding. Look for an endless loop."}
	}
	return Problem{Kind: Blank, Message: "The page could not be loaded: " + err.Error() + "."}
}

// ask evaluates a call of probe.js.
func ask[T any](v *Visit, call string) (T, error) {
	ctx, cancel := context.WithTimeout(v.ctx, 2*patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T]("__keel."+call, chromedp.EvalAwaitPromise))
}

// until polls for as long as the limit, and passes over the errors of a page that is navigating.
func (v *Visit) until(limit time.Duration, holds func() (bool, error)) (held bool, err error) {
	for deadline := time.Now().Add(limit); ; {
		if held, err = holds(); held && err == nil || errors.Is(err, context.DeadlineExceeded) || time.Now().After(deadline) {
			return held, err
		}
		select {
		case <-v.ctx.Done():
			return false, v.ctx.Err()
		case <-time.After(pollEvery):
		}
	}
}

// settle waits until the page has drawn, with no request open and no short timer due. One that never rests is judged as it is.
func (v *Visit) settle() error {
	began := time.Now()
	_, err := v.until(patience, func() (bool, error) {
		before := v.log.traffic()
		timers, err := ask[int](v, "timers()")
		return before.open == 0 && v.log.traffic() == before && (timers == 0 || time.Since(began) > timerPatience), err
	})
	return err
}

// shows gives an empty page time to fill, unless it has already said why it will not.
func (v *Visit) shows() (shown bool, err error) {
	_, err = v.until(patience/2, func() (_ bool, err error) {
		shown, err = ask[bool](v, "shows()")
		return shown || v.log.failed(), err
	})
	return shown, err
}

func (v *Visit) look() (screenshot []byte, text string, err error) {
	ctx, cancel := context.WithTimeout(v.ctx, loadLimit)
	defer cancel()
	shot, err := chromedp.Call(ctx, page.CaptureScreenshot, page.CaptureScreenshotParams{OptimizeForSpeed: new(true)})
	if err == nil {
		text, _ = ask[string](v, "text().slice(0, 20000)") // An error page has no probe.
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
