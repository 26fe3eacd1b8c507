package console

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Printable replaces with ? whatever a terminal would act on or cannot show: control characters, line
// breaks, changes of writing direction and bytes that are not UTF-8.
func Printable(s string) string {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return strings.Map(func(r rune) rune {
				if r == utf8.RuneError || !unicode.IsGraphic(r) {
					return '?'
				}
				return r
			}, s)
		}
	}
	return s
}

// JSON writes an object whose one member, key, is the list of items.
func JSON[T any](c *Console, key string, items []T) error {
	if items == nil {
		items = []T{}
	}
	text, err := json.MarshalIndent(map[string][]T{key: items}, "", "  ")
	if err != nil {
		return err
	}
	// JSON lets some control characters stand in strings as they are.
	start := 0
	for i, r := range string(text) {
		if r > '~' && !unicode.IsGraphic(r) {
			_, _ = c.Out.Write(text[start:i]) // c.Out keeps the error
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(c.Out, `\u%04x`, unit)
			}
			start = i + utf8.RuneLen(r)
		}
	}
	_, err = c.Out.Write(append(text[start:], '\n'))
	return err
}
