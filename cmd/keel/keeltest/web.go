package keeltest

import (
	"bytes"
	_ "embed" // For TodoApp.
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/engine/app/browser"
	"keel/turn/process"
)

// TodoApp is the App.jsx of a small app, with the heading "Things to do".
//
//go:embed testdata/todo.jsx
var TodoApp string

// Web lets the world's keels preview: it skips the test without Chromium, and gives npm the way to
// its registry and a cache that runs share, so that only the first needs the network.
func (w *World) Web() *World {
	w.T.Helper()
	cache, err := os.UserCacheDir()
	if err == nil {
		_, err = browser.Find("", os.Environ())
	}
	if err == nil {
		cache = filepath.Join(cache, "keel-tests", "npm")
		err = os.MkdirAll(cache, 0o700)
	}
	if err != nil {
		w.T.Skip("needs Chromium: ", err)
	}
	for _, entry := range process.Environment(w.T.Context(), os.Environ()) {
		if name, _, _ := strings.Cut(strings.ToUpper(entry), "="); strings.HasSuffix(name, "_PROXY") || strings.Contains(name, "CERT") || strings.HasPrefix(name, "NPM_CONFIG_") {
			w.Env = append(w.Env, entry)
		}
	}
	w.Env = append(w.Env, "KEEL_CALL_TIME=10m", "NPM_CONFIG_CACHE="+cache, "NPM_CONFIG_PREFER_OFFLINE=true", "NPM_CONFIG_UPDATE_NOTIFIER=false")
	w.T.Cleanup(w.StopWorkers) // A worker ends its browser last.
	return w
}

// Picture calls a tool, whose answer must carry a PNG.
func (c *Client) Picture(tool string, in any) (image.Image, []byte) {
	c.T.Helper()
	result, err := c.CallTool(c.T.Context(), &mcp.CallToolParams{Name: tool, Arguments: in})
	if err != nil || len(result.Content) != 2 {
		c.T.Fatalf("%s gave no picture: %v %+v", tool, err, result)
	}
	content := result.Content[1].(*mcp.ImageContent)
	Equal(c.T, "the picture's type", content.MIMEType, "image/png")
	picture, err := png.Decode(bytes.NewReader(content.Data))
	if err != nil {
		c.T.Fatal(err)
	}
	return picture, content.Data
}
