package policy

// Confinement is the opener's settings for the sandbox of a session's turns and checks.
type Confinement struct {
	Off bool `json:"off,omitempty"`
	// Writable and Hidden are absolute paths.
	Writable []string `json:"writable,omitempty"`
	Hidden   []string `json:"hidden,omitempty"`
}
