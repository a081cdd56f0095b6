package ci

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"keel/engine"
	"keel/policy/gate"
)

func (f finding) level() string {
	return map[gate.Outcome]string{gate.Block: "error", gate.Warn: "warning"}[f.outcome]
}

// Annotations are GitHub's workflow commands, one line for each file of a finding that did not pass.
func (r Result) Annotations() (commands []byte, _ error) {
	escapes := []string{"%", "%25", "\r", "%0D", "\n", "%0A"}
	message, property := strings.NewReplacer(escapes...), strings.NewReplacer(append(escapes, ":", "%3A", ",", "%2C")...)
	for _, f := range r.findings {
		if f.outcome == gate.Pass {
			continue
		}
		for _, file := range f.filesOr("") {
			properties := "title=" + property.Replace(f.title)
			if file != "" {
				properties += fmt.Sprintf(",file=%s,line=%d", property.Replace(file), max(f.line, 1))
			}
			commands = fmt.Appendf(commands, "::%s %s::%s\n", f.level(), properties, message.Replace(f.text))
		}
	}
	return commands, nil
}

func (f finding) filesOr(fallback string) []string {
	if len(f.files) == 0 {
		return []string{fallback}
	}
	return f.files
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit has a case for each finding. The format knows no warning, so one is a case that passes and says so.
func (r Result) JUnit() ([]byte, error) {
	suite := junitSuite{Name: r.name, Tests: len(r.findings)}
	for _, f := range r.findings {
		c := junitCase{Name: f.title, Class: "keel." + f.rule, Time: fmt.Sprintf("%.3f", f.seconds)}
		headline, _, _ := strings.Cut(f.text, "\n")
		switch problem := (&junitProblem{headline, f.text}); {
		case r.broken:
			c.Error, suite.Errors = problem, suite.Errors+1
		case f.outcome == gate.Block:
			c.Failure, suite.Failures = problem, suite.Failures+1
		case f.outcome == gate.Warn:
			c.Output = "warning: " + f.text
		default:
			c.Output = f.text
		}
		suite.Cases = append(suite.Cases, c)
	}
	body, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	return slices.Concat([]byte(xml.Header), body, []byte("\n")), err
}

type (
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name    string      `json:"name"`
				Version string      `json:"version"`
				Rules   []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		Invocations [1]struct {
			Successful bool `json:"executionSuccessful"`
		} `json:"invocations"`
		Results []sarifResult `json:"results"`
	}
	sarifRule struct {
		ID          string    `json:"id"`
		Description sarifText `json:"shortDescription"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifResult struct {
		Rule      string    `json:"ruleId"`
		Level     string    `json:"level"`
		Message   sarifText `json:"message"`
		Locations [1]struct {
			Physical struct {
				Artifact struct {
					URI string `json:"uri"`
				} `json:"artifactLocation"`
				Region struct {
					Line int `json:"startLine"`
				} `json:"region"`
			} `json:"physicalLocation"`
		} `json:"locations"`
	}
)

// SARIF is a log of version 2.1.0, with a result for each file of a finding that did not pass.
// GitHub takes no result without a place, so one that has no file is put on the policy's.
func (r Result) SARIF() ([]byte, error) {
	// In a message, {0} is a placeholder and [a](b) a link.
	literal := strings.NewReplacer("{", "{{", "}", "}}", "](", "] (")
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Version, driver.Rules, run.Invocations[0].Successful = "keel", engine.Version(), []sarifRule{}, !r.broken
	for _, f := range r.findings {
		if f.outcome == gate.Pass {
			continue
		}
		if rule := (sarifRule{f.rule, sarifText{r.name + ": " + f.rule}}); !slices.Contains(driver.Rules, rule) {
			driver.Rules = append(driver.Rules, rule)
		}
		for _, file := range f.filesOr(gate.File) {
			result := sarifResult{Rule: f.rule, Level: f.level(), Message: sarifText{literal.Replace(f.text)}}
			place := &result.Locations[0].Physical
			place.Artifact.URI, place.Region.Line = (&url.URL{Path: file}).String(), max(f.line, 1)
			run.Results = append(run.Results, result)
		}
	}
	log, err := json.MarshalIndent(struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}{"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json", "2.1.0", []sarifRun{run}}, "", "  ")
	return append(log, '\n'), err
}
