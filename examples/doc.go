// Package examples holds ways to use keel, each of which a test runs as it stands.
package examples
