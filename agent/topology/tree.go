package topology

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/config/idlist"
)

// tree is a directory that holds the kernel's sys and proc, or a copy of them.
type tree string

func (t tree) path(name string) string { return filepath.Join(string(t), name) }

// text returns the content of a file. Some kernels end it with a NUL after the newline.
func (t tree) text(name string) (string, error) {
	content, err := os.ReadFile(t.path(name))
	return strings.Trim(string(content), " \t\n\x00"), err
}

// optional returns the content of a file that some kernels or drivers lack, or "".
func (t tree) optional(name string) string {
	text, _ := t.text(name)
	return text
}

// list reads a file such as 0-3,8.
func (t tree) list(name string) ([]uint32, error) {
	text, err := t.text(name)
	if err != nil {
		return nil, err
	}
	ids, err := idlist.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.path(name), err)
	}
	return ids, nil
}

// mask reads a file of 32-bit words in hexadecimal, the highest first, and returns the numbers of the bits that are set.
func (t tree) mask(name string) (ids []uint32) {
	words := strings.Split(t.optional(name), ",")
	slices.Reverse(words)
	for i, text := range words {
		word, err := strconv.ParseUint(text, 16, 32)
		if err != nil {
			return nil
		}
		for bit := range 32 {
			if word&(1<<bit) != 0 {
				ids = append(ids, uint32(32*i+bit))
			}
		}
	}
	return ids
}

// numbered returns, in order, each N for which a directory has an entry named PREFIX followed by N.
func (t tree) numbered(dir, prefix string) (numbers []uint32) {
	entries, _ := os.ReadDir(t.path(dir)) // A kernel without the feature lacks the directory.
	for _, entry := range entries {
		digits, hasPrefix := strings.CutPrefix(entry.Name(), prefix)
		if number, err := strconv.ParseUint(digits, 10, 32); hasPrefix && err == nil {
			numbers = append(numbers, uint32(number))
		}
	}
	slices.Sort(numbers)
	return numbers
}

// wordAfter returns the word that follows a key in a text, or "".
func wordAfter(text, key string) string {
	words := strings.Fields(text)
	if at := slices.Index(words, key); at >= 0 && at+1 < len(words) {
		return words[at+1]
	}
	return ""
}

// numberAfter returns the decimal number that follows a key in a text, or 0.
func numberAfter(text, key string) uint64 {
	number, _ := strconv.ParseUint(wordAfter(text, key), 10, 64)
	return number
}
