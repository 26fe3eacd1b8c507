package wire

import (
	"strings"
	"unicode"
)

const (
	detailSize = 1000
	tailSize   = 600
)

// Detail makes text fit for a report or a drain reason: one line of at most 1,000 bytes of UTF-8,
// without control characters.
func Detail(text string) string {
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), unicode.IsControl), " ")
	return strings.ToValidUTF8(text[:min(len(text), detailSize)], "")
}

// Tail is a writer that keeps as much of the end of a program's output as suits a Detail.
type Tail struct{ last []byte }

// Write never fails.
func (t *Tail) Write(output []byte) (int, error) {
	t.last = append(t.last, output[max(0, len(output)-tailSize):]...)
	t.last = t.last[max(0, len(t.last)-tailSize):]
	return len(output), nil
}

// Suffix returns the output as the end of a sentence about the program, or "" if there was none.
func (t *Tail) Suffix() string {
	if text := Detail(strings.TrimSpace(string(t.last))); text != "" {
		return ": " + text
	}
	return ""
}
