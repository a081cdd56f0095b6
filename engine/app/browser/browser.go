// Package browser loads a page in headless Chromium, follows a user's steps, and says what went wrong.
//
// The page is not trusted. It reaches only the hosts that its [Tab] was given, and each visit starts
// with empty storage. The browser is driven through pipes, so it has no port that a page could call.
//
// What serves the page is for package app.
package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"keel/engine/check/report"
	"keel/policy"
	"keel/turn/process"
)

const (
	startLimit = time.Minute
	// lifeLimit ends a browser that is never idle. The next visit starts another.
	lifeLimit = 24 * time.Hour
	// nowhere is the proxy of every request that is not allowed. Its name is never looked up.
	nowhere = "blocked.invalid"
)

// Find returns the path of the configured browser, or else of the first on env's PATH.
func Find(configured string, env []string) (string, error) {
	names := []string{
		"chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "microsoft-edge",
		"/Applications/Chromium.app/Contents/MacOS/Chromium", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	}
	if configured != "" {
		names = []string{configured}
	}
	for _, name := range names {
		if path, err := process.LookPath(name, env); err == nil {
			if info, err := os.Stat(path); err == nil && !info.IsDir() {
				return path, nil
			}
		}
	}
	const fix = "install Chromium, or set preview.chromium (KEEL_PREVIEW_CHROMIUM) to the path of it or of Chrome"
	if configured != "" {
		return "", fmt.Errorf("there is no browser at %s: %s", configured, fix)
	}
	return "", errors.New("no browser is on PATH: " + fix)
}

// Browser is a running Chromium. It is safe for concurrent use.
type Browser struct {
	ctx   context.Context
	stop  context.CancelFunc
	ended chan struct{}
}

// Start runs the program, with home as the only folder that it keeps anything in.
func Start(program, home string, env []string, limits *process.Confinement) (*Browser, error) {
	commands, toBrowser, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	fromBrowser, answers, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, commands.Close(), toBrowser.Close())
	}
	var output report.Excerpt
	spec := process.Shell(`exec "$0" "$@" 3<&0 4>&1 </dev/null >&2`) // Chromium wants its pipes as 3 and 4.
	spec.Args = slices.Concat(spec.Args, []string{program}, flags(home))
	spec.Env = []string{"HOME=" + home, "PATH=" + process.Getenv(env, "PATH"), "TMPDIR=" + os.TempDir()}
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Timeout = commands, answers, &output, lifeLimit
	// Chromium's own sandbox does not start as root, and may not inside keel's. So it gets one or the other.
	if os.Geteuid() == 0 {
		spec.Args = append(spec.Args, "--no-sandbox")
		if limits != nil {
			// No flag keeps it from asking the kernel for a route to a public IPv6 address, with a UDP socket.
			spec.Confine = &process.Confinement{Write: []string{home}, Hide: limits.Hide, TempIn: limits.TempIn, NoUDP6: true}
		}
	}

	life, stop := context.WithCancel(context.Background())
	b := &Browser{stop: stop, ended: make(chan struct{})}
	go func() {
		defer close(b.ended)
		if _, err := process.Run(life, spec); err != nil {
			fmt.Fprintln(&output, err)
		}
		stop()
		_ = errors.Join(commands.Close(), answers.Close())
	}()
	quiet := func(string, ...any) {}
	allocator, _ := chromedp.NewAllocatorContext(life, pipes{chromedp.NewPipeConn(fromBrowser, toBrowser)})
	b.ctx, _ = chromedp.NewContext(allocator, chromedp.WithErrorf(quiet), chromedp.WithLogf(quiet))
	defer time.AfterFunc(startLimit, stop).Stop()
	if _, err := chromedp.Targets(b.ctx); err != nil {
		b.Close()
		return nil, fmt.Errorf("%s did not start: set preview.chromium (KEEL_PREVIEW_CHROMIUM) to a browser that does\n%s", program, policy.Clip(output.String(), 1500))
	}
	return b, nil
}

func flags(home string) []string {
	all := strings.Fields(`--headless --remote-debugging-pipe --no-startup-window --no-first-run --no-default-browser-check
		--disable-gpu --enable-unsafe-swiftshader --hide-scrollbars --mute-audio --force-color-profile=srgb --disable-dev-shm-usage
		--password-store=basic --use-mock-keychain --disable-extensions --disable-default-apps --disable-component-extensions-with-background-pages
		--disable-quic --disable-background-networking --disable-component-update --disable-sync --disable-breakpad --disable-field-trial-config
		--disable-background-timer-throttling --disable-renderer-backgrounding --disable-backgrounding-occluded-windows
		--force-webrtc-ip-handling-policy=disable_non_proxied_udp --webrtc-ip-handling-policy=disable_non_proxied_udp
		--proxy-bypass-list=<-loopback>`)
	// The second line is the window's own furniture, for which each visit would start more renderers.
	all = append(all, "--disable-features=Translate,MediaRouter,OptimizationHints,BackForwardCache,PaintHolding,WebRtcHideLocalIpsWithMdns,"+
		"WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess")
	return append(all, "--proxy-server="+nowhere, "--host-resolver-rules=MAP "+nowhere+" ~NOTFOUND", "--user-data-dir="+home)
}

// Alive reports whether the browser still runs.
func (b *Browser) Alive() bool { return b.ctx.Err() == nil }

// Close ends the browser, and returns when it is gone.
func (b *Browser) Close() {
	b.stop()
	<-b.ended
}

// pipes hands chromedp a browser that package process has started.
type pipes struct{ conn *chromedp.PipeConn }

func (p pipes) Allocate(ctx context.Context, options ...chromedp.BrowserOption) (*chromedp.Browser, error) {
	return chromedp.NewBrowserTransport(ctx, p.conn, options...)
}

func (pipes) Wait() {}

func (pipes) Attaches() bool { return true }
