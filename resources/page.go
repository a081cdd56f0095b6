package resources

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// DefaultBytes keeps an answer under 25 KB, though MCP carries it twice: as text and as structure.
	DefaultBytes = 10_000
	// MaxBytes is the largest page.
	MaxBytes = 1 << 20
)

// Query asks for one page.
type Query struct {
	Cursor   string
	MaxBytes int
}

// Page is a resource, or a part of one.
type Page struct {
	MIME string
	Text string
	// Whole says that Text is a complete document, and not a slice of one's bytes.
	Whole bool
	// Cursor, if set, leads to the next page.
	Cursor string
}

func (q Query) budget() int { return min(cmp.Or(q.MaxBytes, DefaultBytes), MaxBytes) }

// position decodes the cursor, which is a count of bytes or items, or a sort key.
func (q Query) position() (int64, error) {
	position, err := strconv.ParseInt(cmp.Or(q.Cursor, "0"), 10, 64)
	if err != nil || position < 0 {
		return 0, fmt.Errorf("cursor %q is not one that keel gave: pass the previous page's cursor, or none", q.Cursor)
	}
	return position, nil
}

// Encode is JSON as keel shows it, with <, > and & left as they are.
func Encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), err
}

// document pages one JSON value.
func (q Query) document(value any) (Page, error) {
	data, err := Encode(value)
	if err != nil {
		return Page{}, err
	}
	return q.slice(bytes.NewReader(data))
}

// PageOf pages a text that is in memory whole.
func PageOf(q Query, text string) (Page, error) { return q.slice(strings.NewReader(text)) }

// slice pages text by bytes, and never splits a character.
func (q Query) slice(text io.ReaderAt) (Page, error) {
	offset, err := q.position()
	if err != nil {
		return Page{}, err
	}
	buffer := make([]byte, q.budget()+1)
	n, err := text.ReadAt(buffer, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return Page{}, err
	}
	// A control character takes six bytes in JSON, and a quote two.
	end, room := 0, q.budget()
	for ; end < n && room > 0; end++ {
		switch c := buffer[end]; {
		case c == '"' || c == '\\' || c == '\n' || c == '\t':
			room -= 2
		case c < ' ' || c == '<' || c == '>' || c == '&':
			room -= 6
		default:
			room--
		}
	}
	if end == n {
		return Page{Text: strings.ToValidUTF8(string(buffer[:n]), "�"), Whole: offset == 0}, nil
	}
	for back := 0; back < utf8.UTFMax-1 && end > 1 && !utf8.RuneStart(buffer[end]); back++ {
		end--
	}
	return Page{Text: strings.ToValidUTF8(string(buffer[:end]), "�"), Cursor: fmt.Sprint(offset + int64(end))}, nil
}

// List is a page of items, with the count first.
type List[T any] struct {
	Total  int64  `json:"total"`
	Cursor string `json:"cursor,omitempty"`
	Items  []T    `json:"items"`
}

// Fit returns as many of the items as the budget holds, and at least one.
func Fit[T any](items []T, budget int) []T {
	for i, item := range items {
		data, _ := json.Marshal(item) // Items are plain data.
		if budget -= len(data) + 1; budget < 0 && i > 0 {
			return items[:i]
		}
	}
	return append([]T{}, items...)
}

// Paginate returns the page of a list that is in memory whole. Its cursor counts items.
func Paginate[T any](q Query, items []T) (List[T], error) {
	start, err := q.position()
	start = min(start, int64(len(items)))
	list := List[T]{Total: int64(len(items)), Items: Fit(items[start:], q.budget())}
	if next := start + int64(len(list.Items)); next < list.Total {
		list.Cursor = fmt.Sprint(next)
	}
	return list, err
}

// whole renders a value that has been fitted to the budget already.
func whole(value any, cursor string, err error) (Page, error) {
	if err != nil {
		return Page{}, err
	}
	data, err := Encode(value)
	return Page{Text: string(data), Whole: true, Cursor: cursor}, err
}

func listed[T any](q Query, items []T) (Page, error) {
	list, err := Paginate(q, items)
	return whole(list, list.Cursor, err)
}
