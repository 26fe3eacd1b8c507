package notation

import "strings"

// Abbreviates reports whether word is name, or at least its first letters, in any case.
func Abbreviates(word, name string, shortest int) bool {
	return len(word) >= min(shortest, len(name)) && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
}
