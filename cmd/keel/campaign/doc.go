// Package campaign gives the built keel a steady stream of work, strikes it with seeded faults,
// and checks after each that nothing was lost. It needs Linux. See docs/guides/development.md.
package campaign
