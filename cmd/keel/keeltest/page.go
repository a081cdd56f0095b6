package keeltest

import (
	"context"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"keel/engine/app/browser"
)

// pagePatience is how long a page gets to show what a test looks for, on a busy machine.
const pagePatience = 90 * time.Second

// Page is a tab of a real Chromium that can reach one origin.
type Page struct {
	t   testing.TB
	ctx context.Context
	// Document is the JavaScript for the document that the methods look at.
	Document string

	mu                 sync.Mutex
	requests, problems []string
}

// Browse opens an address, or skips the test without Chromium. An exception or a breach of the page's policy fails the test.
func (w *World) Browse(address string) *Page {
	w.T.Helper()
	program, err := browser.Find("", os.Environ())
	if err != nil {
		w.T.Skip("needs Chromium: ", err)
	}
	chromium, err := browser.Start(program, filepath.Join(w.Dir, "chromium"), os.Environ(), nil)
	if err != nil {
		w.T.Fatal(err)
	}
	w.T.Cleanup(chromium.Close)
	target, _ := url.Parse(address) // Chromium refuses a bad one below.
	tab, err := chromium.Open(context.WithoutCancel(w.T.Context()), "http://"+target.Host, nil)
	if err != nil {
		w.T.Fatal(err)
	}
	p := &Page{t: w.T, ctx: tab.Context(), Document: "document"}
	if err := chromedp.Listen(p.ctx, p.observe); err != nil {
		w.T.Fatal(err)
	}
	w.T.Cleanup(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		Equal(w.T, "the page's problems", strings.Join(p.problems, "\n"), "")
	})
	p.Do(chromedp.Navigate(address))
	return p
}

func (p *Page) observe(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		p.requests = append(p.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		details, _ := json.Marshal(e.ExceptionDetails)
		p.problems = append(p.problems, string(details))
	case *log.EventEntryAdded:
		if e.Entry.Source == "security" && e.Entry.Level == "error" {
			p.problems = append(p.problems, e.Entry.Text)
		}
	}
}

// Requests lists the address of each request so far.
func (p *Page) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]string{}, p.requests...)
}

// Do runs actions, which must succeed.
func (p *Page) Do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, actions...); err != nil {
		p.t.Fatal(err)
	}
}

// Eval returns an expression's awaited value as text. In it, $ and $$ find the first and all matches of a selector.
func (p *Page) Eval(expression string) string {
	p.t.Helper()
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](`(async () => {
		const doc = () => `+p.Document+`, $ = s => doc()?.querySelector(s), $$ = s => [...doc()?.querySelectorAll(s) ?? []];
		return String(await (`+expression+`));
	})()`, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return text
}

// Until waits for an expression to be true.
func (p *Page) Until(condition string) {
	p.t.Helper()
	if shown := p.Eval(`new Promise((resolve, reject) => {
		const end = Date.now() + ` + strconv.FormatInt(pagePatience.Milliseconds(), 10) + `;
		(function look() {
			try { (` + condition + `) ? resolve('') : Date.now() > end ? resolve('It shows:\n' + $('body')?.innerText) : setTimeout(look, 50) } catch (e) { reject(e) }
		})();
	})`); shown != "" {
		p.t.Fatalf("the page never came to %s. %.3000s", condition, shown)
	}
}

// holding is the JavaScript for the first match of the selector whose text has all the parts.
func holding(selector string, parts ...string) string {
	arguments, _ := json.Marshal(append([]string{selector}, parts...))
	return `(([s, ...parts]) => $$(s).find(el => parts.every(part => el.textContent.includes(part))))(` + string(arguments) + `)`
}

// Shows waits for a match of the selector whose text has all the parts.
func (p *Page) Shows(selector string, parts ...string) {
	p.t.Helper()
	p.Until(holding(selector, parts...))
}

// Press puts the focus on such a match, and types the keys.
func (p *Page) Press(selector, text, keys string) {
	p.t.Helper()
	p.Until(`(el => (el?.focus(), el && el === doc().activeElement))(` + holding(selector, text) + `)`)
	p.Do(chromedp.KeyEvent(keys))
}

// Screenshot saves the page as NAME.png in the folder KEEL_TEST_SCREENSHOTS, if that is set.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	if dir := os.Getenv("KEEL_TEST_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600)
		}
		if err != nil {
			p.t.Fatal(err)
		}
	}
}
