package report

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxReportSize = 256 << 20

// Files says where runners leave their reports.
type Files struct {
	// Dir is the empty folder that was given to [Instrument].
	Dir string
	// Java lists the folders of the tree's Maven and Gradle projects.
	Java []string
}

func (f Files) java() []string {
	var found []string
	for _, project := range f.Java {
		for _, pattern := range []string{"target/*-reports/TEST-*.xml", "build/test-results/*/TEST-*.xml"} {
			found = append(found, glob(project, pattern)...)
		}
	}
	return found
}

func glob(dir, pattern string) []string {
	names, _ := filepath.Glob(filepath.Join(globEscaper.Replace(dir), pattern))
	return names
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// Clear removes the reports that lie in the tree, so that none is taken for the next run's.
func (f Files) Clear() error {
	var err error
	for _, name := range f.java() {
		err = errors.Join(err, os.Remove(name))
	}
	return err
}

func (r *Reader) readFiles(files Files) {
	for _, name := range files.java() {
		r.readFile("java", name, r.junit)
	}
	for _, name := range glob(files.Dir, "pytest.xml") {
		r.readFile("pytest", name, r.junit)
	}
	for _, name := range glob(files.Dir, "*.json") {
		runner, _, _ := strings.Cut(filepath.Base(name), "-")
		r.readFile(runner, name, r.jest)
	}
}

func (r *Reader) readFile(runner, name string, parse func(*run, io.Reader) error) {
	into := r.of(runner)
	into.spoke()
	f, err := os.Open(name)
	if err == nil {
		defer f.Close()
		err = parse(into, io.LimitReader(f, maxReportSize))
	}
	if err != nil {
		into.broken(runner+" report", "", fmt.Sprintf("keel could not read %s: %v", filepath.Base(name), err))
		into.Incomplete = "a report of the runner was damaged"
	}
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

type junitCase struct {
	Class    string         `xml:"classname,attr"`
	Name     string         `xml:"name,attr"`
	File     string         `xml:"file,attr"`
	Failures []junitProblem `xml:"failure"`
	Errors   []junitProblem `xml:"error"`
	Skipped  *junitProblem  `xml:"skipped"`
	// Surefire lists these in a test that failed, and passed when it ran it again.
	FlakyFailures []junitProblem `xml:"flakyFailure"`
	FlakyErrors   []junitProblem `xml:"flakyError"`
}

// junit reads JUnit XML as Surefire, Gradle and pytest write it.
func (r *Reader) junit(into *run, src io.Reader) error {
	return r.junitCases(into, xml.NewDecoder(src), false)
}

// junitCases reads the test cases that are left. With retries, it counts each failed try of a test that then passed.
func (r *Reader) junitCases(into *run, decoder *xml.Decoder, retries bool) error {
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		start, ok := token.(xml.StartElement)
		if !ok || start.Name.Local != "testcase" {
			continue
		}
		var c junitCase
		if err := decoder.DecodeElement(&c, &start); err != nil {
			return err
		}
		test, file := c.place()
		switch problems := slices.Concat(c.Failures, c.Errors); {
		case len(problems) > 0 && problems[0].Message == "collection failure":
			into.broken(cmp.Or(c.File, c.Name), file, plain(problems[0].Text, r.root))
		case len(problems) > 0:
			into.fail(test, file, ownFrames(plain(cmp.Or(problems[0].Text, problems[0].Message, problems[0].Type), r.root)))
		case c.Skipped != nil:
			into.add(test, skip)
		case c.Name != "":
			if into.add(test, pass); retries && len(c.FlakyFailures)+len(c.FlakyErrors) > 0 {
				into.add(test, fail)
			}
		}
	}
}

// place names a test as its runner would take it, and its file.
func (c junitCase) place() (test, file string) {
	if c.File == "" {
		class, _, _ := strings.Cut(c.Class, "$")
		return c.Class + "::" + c.Name, strings.ReplaceAll(class, ".", "/") + ".java"
	}
	module := strings.ReplaceAll(strings.TrimSuffix(c.File, ".py"), "/", ".")
	if classes, ok := strings.CutPrefix(c.Class, module); ok {
		return c.File + strings.ReplaceAll(classes, ".", "::") + "::" + c.Name, c.File
	}
	return c.Class + "::" + c.Name, c.File // The test is inherited from another file.
}

var runnerFrames = []string{"node_modules/", "node:internal", "(<anonymous>)", "org.junit.", "java.base/", "org.apache.maven.", "org.gradle.", "jdk.proxy"}

// ownFrames drops the runner's frames from a stack trace.
func ownFrames(trace string) string {
	var kept strings.Builder
	for line := range strings.Lines(trace) {
		foreign := func(frame string) bool { return strings.Contains(line, frame) }
		if !strings.HasPrefix(strings.TrimSpace(line), "at ") || !slices.ContainsFunc(runnerFrames, foreign) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// jest reads Jest's JSON, which Vitest and keel's Mocha reporter write too.
func (r *Reader) jest(into *run, src io.Reader) error {
	var doc struct {
		WasInterrupted bool
		TestResults    []struct {
			Name, Status, Message string
			AssertionResults      []struct {
				AncestorTitles, FailureMessages []string
				Title, Status                   string
			}
		}
	}
	if err := json.NewDecoder(src).Decode(&doc); err != nil {
		return err
	}
	if doc.WasInterrupted {
		into.Incomplete = "the runner stopped before it had run every test"
	}
	for _, suite := range doc.TestResults {
		file, failed := plain(suite.Name, r.root), false
		for _, t := range suite.AssertionResults {
			titles := slices.DeleteFunc(append(t.AncestorTitles, t.Title), func(s string) bool { return s == "" })
			test := file + "::" + plain(strings.Join(titles, " > "), r.root)
			switch t.Status {
			case "passed":
				into.add(test, pass)
			case "failed":
				failed = true
				into.fail(test, file, ownFrames(plain(strings.Join(t.FailureMessages, "\n"), r.root)))
			default:
				into.add(test, skip)
			}
		}
		if suite.Status == "failed" && !failed {
			into.broken(file, file, ownFrames(plain(suite.Message, r.root)))
		}
	}
	return nil
}
