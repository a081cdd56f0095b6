// Package manual tests the README and docs/ against the built binary: it runs the commands
// that they show, loads their example files, and checks their links and names.
// docs/guides/development.md says how to write a page for it.
package manual
