// Package policy holds keel's domain types and every rule about them.
//
// It does no I/O and reads no clock: [Step] takes a [Case] and an [Event] and
// returns the next case and the effects that are due. Carrying those out is for
// package engine.
package policy
