package getopt

import (
	"fmt"
	"unicode"
)

// SplitWords splits a directive at white space outside quotes, up to a comment. A backslash protects
// any character but white space. It also returns a quote that was left open.
func SplitWords(text string) (words []string, open byte) {
	var word []byte
	inWord, escaped := false, false
	for _, c := range []byte(text) {
		switch {
		case open == 0 && (c == ' ' || c == '\t' || c == '\r' || c == '#' && !escaped):
			if inWord {
				words = append(words, string(word))
			}
			if c == '#' {
				return words, 0
			}
			word, inWord, escaped = word[:0], false, false
		case !escaped && c == '\\':
			escaped = true
		case !escaped && open != 0 && c == open:
			open = 0
		case !escaped && open == 0 && (c == '"' || c == '\''):
			open, inWord = c, true
		default:
			word, inWord, escaped = append(word, c), true, false
		}
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, open
}

// Lookalike returns a remark for an error if the text holds a character that only looks like ASCII, such as a dash,
// space or quote from a word processor.
func Lookalike(text string) string {
	for _, r := range text {
		if r > unicode.MaxASCII && unicode.In(r, unicode.Pd, unicode.Zs, unicode.Pi, unicode.Pf, unicode.Cf, unicode.Sm) {
			return fmt.Sprintf(", which holds the character %U where plain ASCII may be meant", r)
		}
	}
	return ""
}
