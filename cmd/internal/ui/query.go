package ui

import (
	"maps"
	"net/url"
	"strings"
)

// query is the part of a page's address that says what it shows. Its "page" holds the token of each
// page up to this one, so that there is a way back.
type query struct{ values url.Values }

// Get returns a value without the space around it, and in UTF-8, as the API needs it.
func (q query) Get(key string) string {
	return strings.ToValidUTF8(strings.TrimSpace(q.values.Get(key)), "\uFFFD")
}

// list returns a value that names several things.
func (q query) list(key string) []string {
	return strings.Fields(strings.ReplaceAll(q.Get(key), ",", " "))
}

// With returns a link to the first page of the same view with one value changed.
func (q query) With(key, value string) string {
	values := maps.Clone(q.values)
	values.Del("page")
	values.Set(key, value)
	maps.DeleteFunc(values, func(_ string, v []string) bool { return v[0] == "" })
	return "?" + values.Encode()
}

func (q query) pageToken() string {
	if trail := q.list("page"); len(trail) > 0 {
		return trail[len(trail)-1]
	}
	return ""
}

// pager links a page to its neighbours. A link is empty at that end.
type pager struct {
	Number         int
	Previous, Next string
}

func (q query) pager(nextToken string) pager {
	trail := q.list("page")
	p := pager{Number: len(trail) + 1}
	if len(trail) > 0 {
		p.Previous = q.With("page", strings.Join(trail[:len(trail)-1], ","))
	}
	if nextToken != "" {
		p.Next = q.With("page", strings.Join(append(trail, nextToken), ","))
	}
	return p
}
