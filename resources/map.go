package resources

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io/fs"
	"slices"
	"strings"
	"sync"
)

// The map, as MCP Apps names and types it.
const (
	MapURI = "ui://keel/map"
	App    = "text/html;profile=mcp-app"
)

//go:embed map
var mapSource embed.FS

// MapPage is the map: one page that holds no data, and calls the tools for all that it shows.
type MapPage struct {
	HTML string
	// Policy is its Content-Security-Policy, which admits its own script and style, and no other origin.
	Policy string
}

// Map joins the page's sources when it is first asked for.
var Map = sync.OnceValue(func() MapPage {
	scripts, _ := fs.Glob(mapSource, "map/*.js") // The pattern is sound.
	// The others only declare, and main.js starts the page.
	const main = "map/main.js"
	script := joinSources(append(slices.DeleteFunc(scripts, func(name string) bool { return name == main }), main)...)
	style := joinSources("map/base.css", "map/views.css")
	policy := "default-src 'none'; script-src " + sourceHash(script) + "; style-src " + sourceHash(style) +
		"; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
	html := strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script).Replace(joinSources("map/page.html"))
	return MapPage{html, policy}
})

// joinSources has the line ends that a browser hashes, however git checked the files out.
func joinSources(names ...string) string {
	var joined []byte
	for _, name := range names {
		source, _ := mapSource.ReadFile(name) // It is embedded.
		joined = append(joined, source...)
	}
	return strings.ReplaceAll(string(joined), "\r\n", "\n")
}

func sourceHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
