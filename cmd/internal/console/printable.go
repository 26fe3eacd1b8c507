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
	_, err = c.Out.Write(append(PrintableJSON(text), '\n'))
	return err
}

// PrintableJSON escapes the control characters that JSON lets stand in strings as they are.
func PrintableJSON(text []byte) []byte {
	escaped := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if r <= '~' || unicode.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}
