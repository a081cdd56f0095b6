package report

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotJUnit is the error for XML of some other kind.
var ErrNotJUnit = errors.New("it is not a JUnit report, whose root is testsuites or testsuite")

// JUnit reads a report that some other run has written.
func JUnit(src io.Reader) (Report, error) {
	decoder := xml.NewDecoder(transform.NewReader(io.LimitReader(src, maxReportSize), unicode.BOMOverride(transform.Nop)))
	decoder.CharsetReader = func(name string, text io.Reader) (io.Reader, error) {
		switch name = strings.ToLower(name); {
		case strings.HasPrefix(name, "utf"): // The byte order mark has had UTF-16 decoded.
			return text, nil
		case slices.Contains([]string{"iso-8859-1", "windows-1252", "us-ascii", "ascii"}, name):
			return charmap.Windows1252.NewDecoder().Reader(text), nil
		}
		return nil, errors.New("save it as UTF-8")
	}
	for {
		token, err := decoder.Token()
		if err != nil {
			return Report{}, fmt.Errorf("it is not whole XML: %w", err)
		}
		if root, ok := token.(xml.StartElement); ok && !strings.HasPrefix(root.Name.Local, "testsuite") {
			return Report{}, ErrNotJUnit
		} else if ok {
			var into run
			into.spoke()
			err := (&Reader{}).junitCases(&into, decoder, true)
			return into.Report, err
		}
	}
}
