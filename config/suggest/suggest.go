package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the name that is fewest edits from word, ignoring case, or "" if none is near. Of
// equally near names it returns the first.
func Nearest(word string, names []string) string {
	word = strings.ToLower(word)
	// Two edits cover a swap of two letters, but would turn a very short word into any other.
	nearest, bound := "", min(max(2, len(word)/3), len(word)/2, 8)
	for _, name := range names {
		if max(len(word)-len(name), len(name)-len(word)) > bound {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(name)); distance <= bound {
			nearest, bound = name, distance-1
		}
	}
	return nearest
}
