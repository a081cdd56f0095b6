package tools

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"keel/resources"
)

// Paged is the arguments of a tool whose answer holds lists of any length.
type Paged struct {
	Cursor   string `json:"cursor,omitempty" jsonschema_description:"From the previous page."`
	MaxBytes int    `json:"max_bytes,omitempty" jsonschema:"minimum=500,maximum=1048576"`
}

// Page leads such an answer.
type Page struct {
	Counts map[string]int `json:"counts" jsonschema_description:"The whole length of each list."`
	Cursor string         `json:"cursor,omitempty" jsonschema_description:"Set when a list goes on: call again with it."`
}

// pagedList is one list of an answer.
type pagedList struct {
	name   string
	length int
	// cut leaves the items from start that the room holds, and at least one. It returns their number and size.
	cut func(start, room int) (items, bytes int)
}

// list prepares a list for paging. It never writes to the items, which may be shared.
// Each of inner is a list within an item, which is abridged.
func list[T any](name string, items *[]T, inner ...func(*T) *[]string) pagedList {
	return pagedList{name, len(*items), func(start, room int) (int, int) {
		page, bytes := []T{}, 0
		for _, item := range (*items)[start:] {
			for _, names := range inner {
				*names(&item) = abridged(*names(&item))
			}
			data, _ := json.Marshal(item) // Items are plain data.
			if bytes+len(data) >= room && len(page) > 0 {
				break
			}
			page, bytes = append(page, item), bytes+len(data)+1
		}
		*items = page
		return len(page), bytes
	}}
}

// glimpse keeps a list that few callers want whole to a sample, unless they page or set the size.
func (p Paged) glimpse(l pagedList) pagedList {
	if cut := l.cut; p == (Paged{}) {
		l.cut = func(start, room int) (int, int) { return cut(start, min(room, 1000)) }
	}
	return l
}

// abridged keeps both ends of a long list of names, such as a cycle of imports.
func abridged(names []string) []string {
	const end = 10
	if len(names) <= 2*end+1 {
		return names
	}
	return slices.Concat(names[:end], []string{fmt.Sprintf("… %d more …", len(names)-2*end)}, names[len(names)-end:])
}

// page cuts the lists of one answer to a page on which each has a share. The cursor holds
// every list's place and length, so that pages of two different answers are not joined.
func (p Paged) page(lists ...pagedList) (Page, error) {
	page, places := Page{Counts: map[string]int{}}, strings.Split(p.Cursor, ".")
	starts := map[string]int{}
	for i, l := range lists {
		if page.Counts[l.name] = l.length; p.Cursor == "" {
			continue
		}
		var start, length uint
		if _, err := fmt.Sscanf(places[min(i, len(places)-1)], "%d-%d", &start, &length); err != nil || len(places) != len(lists) || start > length || length != uint(l.length) {
			return page, fmt.Errorf("cursor %.80q does not fit this answer, which may have changed since: call again without it", p.Cursor)
		}
		starts[l.name] = int(start)
	}
	// The shortest goes first, and leaves what it does not need to the others.
	byRest := slices.SortedStableFunc(slices.Values(lists), func(a, b pagedList) int { return a.length - starts[a.name] - b.length + starts[b.name] })
	room := cmp.Or(p.MaxBytes, resources.DefaultBytes)
	for i, l := range byRest {
		items, bytes := l.cut(starts[l.name], room/(len(lists)-i))
		starts[l.name], room = starts[l.name]+items, room-bytes
	}
	if slices.ContainsFunc(lists, func(l pagedList) bool { return starts[l.name] < l.length }) {
		places = nil
		for _, l := range lists {
			places = append(places, fmt.Sprintf("%d-%d", starts[l.name], l.length))
		}
		page.Cursor = strings.Join(places, ".")
	}
	return page, nil
}
