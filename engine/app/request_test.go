package app

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/kballard/go-shellquote"
	"pgregory.net/rapid"

	"keel/engine/app/browser"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func TestACheckKeepsItsStepsInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words, want := []string{"keel", "preview"}, []browser.Step(nil)
		for range rapid.IntRange(0, 8).Draw(t, "steps") {
			text := rapid.StringMatching(`[a-z'"$\\-][ -~é]*`).Draw(t, "text")
			step := rapid.SampledFrom([]browser.Step{
				{Action: browser.Click, Target: text}, {Action: browser.Expect, Text: text},
				{Action: browser.Open, Text: "/" + text}, {Action: browser.Type, Target: "input[name=a]", Text: text},
			}).Draw(t, "step")
			action, argument, _ := strings.Cut(step.String(), " ")
			words, want = append(words, "--"+action, argument), append(want, step)
		}
		if got, ours, err := ParseCheck(shellquote.Join(words...)); !ours || err != nil || !slices.Equal(got.Steps, want) {
			t.Fatalf("got %q and %v, want %q", got.Steps, err, want)
		}
	})
}

func TestAnUnreadableCheckIsRefused(t *testing.T) {
	for _, rest := range []string{"--clik x", "--expect", "--expect ''", "--expect 'open", "|| true", "--type Name", "--press Entr", "--dir /etc", "--keep", strings.Repeat("--click x ", 51)} {
		if _, ours, err := ParseCheck("keel preview " + rest); !ours || err == nil {
			t.Errorf("%q was taken", rest)
		}
	}
}

func TestRecipes(t *testing.T) {
	const vite = `"devDependencies": {"vite": "8"}`
	for manifest, want := range map[string]string{
		`{}`: "static .",
		"\ufeff{" + vite + `, "scripts": {"dev": "vite --open", "build": "vite build"}}` + "\r\n": "vite",
		`{` + vite + `, "scripts": {"dev": "vite", "build": "tsc -b && vite build"}}`:             "build vite",
		`{` + vite + `, "scripts": {"dev": "node api.js & vite"}}`:                                "dev",
		`{"scripts": {"start": "next start", "build": "next build"}}`:                             "build start",
		`{"scripts": {"build": "eleventy"}}`:                                                      "build",
		`{"scripts": `:                                                                            "package.json cannot be read",
	} {
		r, err := recipeOf(fstest.MapFS{"package.json": {Data: []byte(manifest)}, "index.html": {}}, Request{})
		got := strings.TrimSpace(fmt.Sprint(map[bool]string{true: "build "}[r.build], map[bool]string{true: "vite"}[r.vite], r.script, map[bool]string{true: "static " + r.static}[r.static != ""]))
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", manifest, got, want)
		}
	}
}
