package browser

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/storage"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
)

//go:embed probe.js
var probe string

// RestPath is an empty page that a tab's origin has to serve, for the tab to wait on between visits.
const RestPath = "/.keel-rest"

// Tab has cookies and storage of its own. It makes one visit at a time.
type Tab struct {
	ctx   context.Context
	close context.CancelFunc
	// origin is the page's own, as http://host:port.
	origin string
	log    atomic.Pointer[log]
	// strayed says that a page may have left something behind that Rest cannot clear.
	strayed atomic.Bool
}

// Open makes an empty tab that can reach origin and the hosts, and nothing else. It ends with ctx.
func (b *Browser) Open(ctx context.Context, origin string, hosts []string) (*Tab, error) {
	t := &Tab{origin: origin}
	t.log.Store(newLog(origin))
	// A later rule wins, so the first takes away Chromium's own exception for this machine.
	direct := append([]string{"<-loopback>", strings.TrimPrefix(origin, "http://")}, hosts...)
	tab, closeTab := chromedp.NewContext(b.ctx, chromedp.WithListener(t.observe), chromedp.WithNewBrowserContext(func(p *target.CreateBrowserContextParams) {
		p.ProxyServer, p.ProxyBypassList = nowhere, strings.Join(direct, ";")
	}))
	spare := context.AfterFunc(ctx, closeTab)
	t.ctx, t.close = tab, func() { spare(); closeTab() }
	err := chromedp.Do(tab, chromedp.EmulateViewport(1280, 800))
	if err == nil {
		_, err = chromedp.CallBrowser(tab, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "deny", BrowserContextID: chromedp.FromContext(tab).BrowserContextID})
	}
	if err == nil {
		_, err = chromedp.Call(tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: probe})
	}
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("open a browser tab: %w", err)
	}
	return t, nil
}

// Close discards the tab. Nobody needs to wait for that.
func (t *Tab) Close() { go t.close() }

// Rest ends the page and clears all that it has stored, which takes a fraction of the time that a new tab does.
// It reports whether the tab is now as good as new.
func (t *Tab) Rest() bool {
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	wipe := chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, storage.ClearDataForOrigin, storage.ClearDataForOriginParams{Origin: t.origin, StorageTypes: "all"})
		return errors.Join(err, chromedp.FromContext(ctx).Target.Call(ctx, network.ClearBrowserCookies.Method, nil, nil),
			chromedp.FromContext(ctx).Target.Call(ctx, network.ClearBrowserCache.Method, nil, nil))
	})
	// The first wipe takes any service worker out of the way, and the second what the page saved as it left.
	return !t.strayed.Load() && chromedp.Do(ctx, wipe, chromedp.Navigate(t.origin+RestPath), wipe,
		chromedp.Evaluate[chromedp.Void](`sessionStorage.clear(), name = ""`)) == nil && !t.strayed.Load()
}

// Context is the tab's, for chromedp's actions.
func (t *Tab) Context() context.Context { return t.ctx }

// Alive reports whether the tab, and its browser, are still there.
func (t *Tab) Alive() bool { return t.ctx.Err() == nil }

func (t *Tab) observe(event any) {
	switch e := event.(type) {
	case *page.EventWindowOpen, *inspector.EventTargetCrashed:
		t.strayed.Store(true)
	case *network.EventRequestWillBeSent:
		if e.Type == "Document" && !strings.HasPrefix(e.Request.URL, t.origin+"/") {
			t.strayed.Store(true)
		}
	case *page.EventJavascriptDialogOpening:
		// An alert or a confirm would stop the page until someone answers.
		go chromedp.Call(t.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) //nolint:errcheck // The tab may be gone.
	}
	t.log.Load().record(event)
}
