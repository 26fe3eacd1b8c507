package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the name that is fewest edits from word, ignoring case, or "" if none is near. Of
// equally near names it returns the first. A name is near if it takes one edit, or one for every four letters.
func Nearest(word string, names []string) string {
	word = strings.ToLower(word)
	nearest, bound := "", min(max(1, len(word)/4), len(word)/2, 8)
	for _, name := range names {
		if max(len(word)-len(name), len(name)-len(word)) > bound {
			continue
		}
		if distance := edits(word, strings.ToLower(name)); distance <= bound {
			nearest, bound = name, distance-1
		}
	}
	return nearest
}

// edits is the Levenshtein distance, except that a swap of two letters where the words first differ is one edit.
func edits(word, name string) int {
	distance := levenshtein.ComputeDistance(word, name)
	at := 0
	for at < min(len(word), len(name)) && word[at] == name[at] {
		at++
	}
	if at+1 < min(len(word), len(name)) && word[at] == name[at+1] && word[at+1] == name[at] {
		return min(distance, 1+levenshtein.ComputeDistance(word[at+2:], name[at+2:]))
	}
	return distance
}
