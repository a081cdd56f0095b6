// Package e2e tests keel as its users meet it: the built binary, over MCP and the command line.
package e2e
