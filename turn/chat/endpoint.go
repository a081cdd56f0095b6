package chat

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"keel/config/spelling"
	"keel/policy"
)

// Endpoint is a service that speaks OpenAI's Chat Completions.
type Endpoint struct {
	// Name is the preset's, or else the host's.
	Name string
	// URL is the base, under which /chat/completions lies.
	URL string
	// Key names the variable or secret that holds the key. It is empty where none is needed.
	Key string
	// Window is how many tokens the model holds.
	Window int
	// Free says that the model runs on the user's own machine.
	Free bool
	// Official says that Key is the preset's own, and goes to the preset's own address.
	Official bool
}

// The local servers load a model with a small window unless told otherwise, and Ollama cuts what exceeds it in silence.
func presets() map[string]Endpoint {
	return map[string]Endpoint{
		"openrouter": {URL: "https://openrouter.ai/api/v1", Key: "OPENROUTER_API_KEY", Window: 128_000},
		"deepseek":   {URL: "https://api.deepseek.com/v1", Key: "DEEPSEEK_API_KEY", Window: 128_000},
		"groq":       {URL: "https://api.groq.com/openai/v1", Key: "GROQ_API_KEY", Window: 128_000},
		"gemini":     {URL: "https://generativelanguage.googleapis.com/v1beta/openai", Key: "GEMINI_API_KEY", Window: 1_000_000},
		"ollama":     {URL: "http://localhost:11434/v1", Window: policy.MinWindow, Free: true},
		"llamacpp":   {URL: "http://localhost:8080/v1", Window: policy.MinWindow, Free: true},
		"lmstudio":   {URL: "http://localhost:1234/v1", Window: policy.MinWindow, Free: true},
	}
}

// Keys names the variables in which the presets look for their keys.
func Keys() (names []string) {
	for _, preset := range presets() {
		if preset.Key != "" {
			names = append(names, preset.Key)
		}
	}
	slices.Sort(names)
	return names
}

// Resolve reads an agent's endpoint, which is PRESET, URL or PRESET=URL, with its key and window.
func Resolve(agent policy.Agent) (Endpoint, error) {
	known := presets()
	names := slices.Sorted(maps.Keys(known))
	name, address, _ := strings.Cut(strings.TrimSpace(agent.Endpoint), "=")
	if strings.Contains(name, "://") {
		name, address = "", strings.TrimSpace(agent.Endpoint)
	}
	name = strings.NewReplacer(".", "", " ", "", "-", "").Replace(strings.ToLower(name))
	preset, isPreset := known[name]
	switch {
	case name == "" && address == "":
		return preset, fmt.Errorf("the api provider needs an endpoint: set the agent's, or providers.api.endpoint, to a URL or one of %s", strings.Join(names, ", "))
	case name != "" && !isPreset:
		return preset, errors.New("the endpoint is neither a URL that starts with https:// nor a preset: " + spelling.Hint(name, names))
	case agent.Model == "":
		return preset, errors.New("the api provider needs a model: set the agent's, or providers.api.model")
	}

	address = strings.TrimSuffix(strings.TrimRight(cmp.Or(address, preset.URL), "/"), "/chat/completions")
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return preset, errors.New("the endpoint's URL has to look like https://host/v1")
	} else if parsed.User != nil || parsed.RawQuery != "" {
		return preset, errors.New("the endpoint's URL is stored, so it may hold no password and no query: name the key in the agent's key")
	}
	return Endpoint{
		Name: cmp.Or(name, parsed.Host), URL: address, Key: cmp.Or(agent.Key, preset.Key),
		Window: cmp.Or(agent.Window, preset.Window, 32_768),
		// Ollama passes its cloud models on to a paid service.
		Free:     preset.Free && !strings.HasSuffix(agent.Model, "cloud"),
		Official: address == preset.URL && cmp.Or(agent.Key, preset.Key) == preset.Key,
	}, nil
}
