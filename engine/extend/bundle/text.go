package bundle

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text decodes a file as editors save it: UTF-8, or the UTF-16 that a byte order mark
// announces, with any line ending. For anything else it reports false, beside its best reading.
func Text(data []byte) (string, bool) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	return text, err == nil && utf8.ValidString(text) && !strings.Contains(text, "\x00")
}
