// Package report learns what a test run did from what the runner wrote.
//
// A check is any shell command, so keel cannot rely on passing flags. [Instrument]
// asks each known runner for a machine-readable report through the environment, a
// [Reader] follows the output as it comes, and [Reader.Report] joins the two.
// Memory does not grow with the size of the output.
//
// What a report means for a change is for package check.
package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"keel/policy"
)

const (
	maxTests  = 500_000
	maxTraces = 100
	traceSize = 2000
)

// Report is what the test runners of one command said.
type Report struct {
	// Tally is nil where no known runner spoke.
	Tally *policy.Tally `json:"tally,omitempty"`
	// Tests counts outcomes by test, since two tests may bear one name.
	Tests    map[string]policy.Tally `json:"tests,omitempty"`
	Failures []Failure               `json:"failures,omitempty"`
	// Incomplete says why tests may have been left unrun, or failures unnamed.
	Incomplete string `json:"incomplete,omitempty"`
	// Hollow says that a file or package passed without naming a test.
	Hollow bool `json:"hollow,omitempty"`
}

// Failure is a failing test. Its File is a hint: a path that ends like the file's.
type Failure struct {
	policy.Failure
	// Broken marks code that did not compile or load, so that its tests did not run.
	Broken bool `json:"broken,omitempty"`
}

type outcome int

const (
	pass outcome = iota
	fail
	skip
)

// run gathers what one kind of runner said.
type run struct {
	Report
	// summary is the runner's own count, from its closing lines.
	summary *policy.Tally
}

func count(t *policy.Tally, o outcome) {
	switch o {
	case pass:
		t.Passed++
	case fail:
		t.Failed++
	case skip:
		t.Skipped++
	}
}

// spoke records that the runner ran, even if no test did.
func (r *run) spoke() {
	if r.Tally == nil {
		r.Tally, r.Tests = &policy.Tally{}, map[string]policy.Tally{}
	}
}

func (r *run) add(test string, o outcome) {
	r.spoke()
	count(r.Tally, o)
	t, known := r.Tests[test]
	if !known && len(r.Tests) >= maxTests {
		r.Incomplete = "it has more tests than keel keeps track of"
		return
	}
	count(&t, o)
	r.Tests[test] = t
}

func (r *run) fail(test, file, trace string) {
	r.add(test, fail)
	r.note(Failure{Failure: policy.Failure{Test: test, File: file, Trace: trace}})
}

func (r *run) broken(name, file, trace string) {
	r.add(name, fail)
	r.note(Failure{Failure: policy.Failure{Test: name, File: file, Trace: trace}, Broken: true})
}

func (r *run) note(f Failure) {
	if len(r.Failures) >= maxTests {
		return
	}
	if f.Trace = strings.TrimSpace(f.Trace); len(f.Trace) > traceSize {
		f.Trace = policy.Clip(f.Trace, traceText)
	}
	if len(r.Failures) >= maxTraces {
		f.Trace = ""
	}
	r.Failures = append(r.Failures, f)
}

func (r *run) summarise(t policy.Tally) {
	if r.summary != nil {
		t = t.Plus(*r.summary)
	}
	r.summary = &t
}

// settle checks the named tests against the runner's own count.
func (r *run) settle() {
	if r.summary == nil {
		return
	}
	r.spoke()
	if r.summary.Failed > r.Tally.Failed {
		r.Incomplete = cmp.Or(r.Incomplete, "the runner counted failures that it did not name")
	}
	r.Tally = &policy.Tally{
		Passed:  max(r.Tally.Passed, r.summary.Passed),
		Failed:  max(r.Tally.Failed, r.summary.Failed),
		Skipped: max(r.Tally.Skipped, r.summary.Skipped),
	}
}

func join(runs map[string]*run) Report {
	var all run
	for _, runner := range slices.Sorted(maps.Keys(runs)) {
		r := runs[runner]
		r.settle()
		all.Incomplete = cmp.Or(all.Incomplete, r.Incomplete)
		if r.Tally == nil {
			continue
		}
		all.spoke()
		*all.Tally = all.Tally.Plus(*r.Tally)
		for test, t := range r.Tests {
			all.Tests[test] = all.Tests[test].Plus(t)
		}
		all.Failures = append(all.Failures, r.Failures...)
		all.Hollow = all.Hollow || r.Hollow
	}
	return all.Report
}
