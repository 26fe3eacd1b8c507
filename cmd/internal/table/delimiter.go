package table

import (
	"strings"
	"unicode/utf8"
)

// withoutDelimiter returns a value that cannot shift the columns of a line which is split at a delimiter.
// Wherever a delimiter would begin within the value, also one that runs on into the real one after it,
// that character is replaced.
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
