package hostlist

import (
	"cmp"
	"strconv"
	"strings"
)

// Compress returns a list that expands to the same names in the same order. Like Slurm, it gathers
// only the numbers that end names, so that any of Slurm's tools can read the result.
func Compress(names []string) string {
	var list []byte
	for len(names) > 0 {
		if len(list) > 0 {
			list = append(list, ',')
		}
		prefix, n := sharedPrefix(names)
		if n < 2 {
			list, names = append(list, names[0]...), names[1:]
			continue
		}
		list = append(append(list, prefix...), '[')
		list = append(appendRanges(list, names[:n], len(prefix)), ']')
		names = names[n:]
	}
	return string(list)
}

// sharedPrefix returns the first name without its number, and how many names in a row are that
// prefix and a number.
func sharedPrefix(names []string) (prefix string, n int) {
	prefix = strings.TrimRightFunc(names[0], isDigit)
	for _, name := range names {
		digits, found := strings.CutPrefix(name, prefix)
		if !found || digits == "" || len(digits) > maxDigits || leadingDigits(digits) != digits {
			break
		}
		n++
	}
	return prefix, n
}

// appendRanges appends the numbers that start at offset in each name.
func appendRanges(list []byte, names []string, offset int) []byte {
	var scratch [maxDigits + 1]byte
	for i := 0; i < len(names); {
		if i > 0 {
			list = append(list, ',')
		}
		first := names[i][offset:]
		number, _ := strconv.ParseUint(first, 10, 64) // sharedPrefix has checked it
		start := i
		for i++; i < len(names); i++ {
			number++
			if names[i][offset:] != string(appendPadded(scratch[:0], number, len(first))) {
				break
			}
		}
		list = append(list, first...)
		if i-start > 1 {
			list = append(append(list, '-'), names[i-1][offset:]...)
		}
	}
	return list
}

// Compare orders names naturally, so that node2 comes before node10. It returns zero only for equal
// names.
func Compare(a, b string) int {
	for x, y := a, b; x != "" || y != ""; {
		if x == "" || y == "" {
			return cmp.Compare(len(x), len(y))
		}
		m, n := leadingDigits(x), leadingDigits(y)
		if m == "" || n == "" {
			if x[0] != y[0] {
				return cmp.Compare(x[0], y[0])
			}
			x, y = x[1:], y[1:]
			continue
		}
		x, y = x[len(m):], y[len(n):]
		m, n = strings.TrimLeft(m, "0"), strings.TrimLeft(n, "0")
		if order := cmp.Or(cmp.Compare(len(m), len(n)), strings.Compare(m, n)); order != 0 {
			return order
		}
	}
	return strings.Compare(a, b)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func leadingDigits(s string) string {
	i := 0
	for i < len(s) && isDigit(rune(s[i])) {
		i++
	}
	return s[:i]
}
