package table

import (
	"strings"
	"unicode/utf8"
)

// withoutDelimiter makes a value safe for a line that programs split at a delimiter. It replaces each character at
// which the delimiter would begin. That includes a match which starts in the value and continues into the real
// delimiter after it.
func withoutDelimiter(value, delimiter string) string {
	if delimiter == "" || strings.IndexByte(value, delimiter[0]) < 0 {
		return value
	}
	mark := '?'
	for strings.ContainsRune(delimiter, mark) {
		mark++
	}
	var safe strings.Builder
	for rest := value + delimiter; ; {
		at := strings.Index(rest, delimiter)
		safe.WriteString(rest[:at])
		if at == len(rest)-len(delimiter) {
			return safe.String()
		}
		_, size := utf8.DecodeRuneInString(rest[at : len(rest)-len(delimiter)])
		safe.WriteRune(mark)
		rest = rest[at+size:]
	}
}
