package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/quorate/quorate/rpc/limits"
)

const (
	// maxName is the longest host name that DNS allows.
	maxName = 253
	// maxDigits keeps a number within a uint64.
	maxDigits = 18
)

// A pattern is one entry of a list: each piece's text and then one of its numbers, in turn.
type pattern []piece

type piece struct {
	text  string
	spans []span
}

// A span is the numbers first to last, padded with zeros to width.
type span struct {
	first, last uint64
	width       int
}

// Expand returns the names in a list, in order and with their repeats. It refuses a malformed list,
// and one of more than 100,000 names before it builds any.
func Expand(list string) ([]string, error) {
	patterns, total, err := parse(list)
	if total == 0 {
		return nil, err
	}
	names := make([]string, 0, total)
	buffer := make([]byte, 0, maxName)
	for _, p := range patterns {
		names = p.expand(names, buffer)
	}
	return names, nil
}

// Count returns how many names Expand would return, without building them.
func Count(list string) int {
	_, total, _ := parse(list)
	return int(total)
}

func parse(list string) (patterns []pattern, total uint64, err error) {
	for rest := list; ; {
		rest = strings.TrimLeftFunc(rest, isSeparator)
		if rest == "" {
			return patterns, total, nil
		}
		var p pattern
		p, rest, err = cutPattern(rest)
		if err != nil {
			return nil, 0, fmt.Errorf("host list %.80q: %w", list, err)
		}
		total += p.count()
		if total > limits.Hosts {
			return nil, 0, fmt.Errorf("host list %.80q: more than %d names", list, limits.Hosts)
		}
		patterns = append(patterns, p)
	}
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// cutPattern parses the entry that s starts with, and returns what follows it.
func cutPattern(s string) (p pattern, rest string, err error) {
	length := 0
	for more := true; more; {
		end := strings.IndexFunc(s, func(r rune) bool {
			return r == '[' || r == ']' || isSeparator(r) || r == unicode.ReplacementChar || !unicode.IsPrint(r)
		})
		if end < 0 {
			end = len(s)
		}
		next := piece{text: s[:end]}
		s = s[end:]
		var numbers string
		switch {
		case strings.HasPrefix(s, "["):
			var closed bool
			numbers, s, closed = strings.Cut(s[1:], "]")
			if !closed {
				return nil, "", errors.New("a [ is not closed")
			}
			next.spans, err = parseSpans(numbers)
			if err != nil {
				return nil, "", err
			}
		case strings.HasPrefix(s, "]"):
			return nil, "", errors.New("a ] has no [ before it")
		case s != "" && strings.IndexFunc(s, isSeparator) != 0:
			return nil, "", errors.New("a name holds a character that cannot be printed")
		default:
			more = false
		}
		length += next.longest()
		if length > maxName {
			return nil, "", fmt.Errorf("a name is longer than %d characters", maxName)
		}
		p = append(p, next)
	}
	return p, s, nil
}

func parseSpans(s string) ([]span, error) {
	var spans []span
	for item := range strings.SplitSeq(s, ",") {
		item = strings.TrimSpace(item)
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 64)
		last, errLast := strconv.ParseUint(to, 10, 64)
		switch {
		case errFirst != nil || errLast != nil || len(from) > maxDigits || len(to) > maxDigits:
			return nil, fmt.Errorf("%.40q is not a number or a range of numbers", item)
		case first > last:
			return nil, fmt.Errorf("the range %s runs backwards", item)
		case len(spans) == limits.Hosts:
			return nil, fmt.Errorf("more than %d names", limits.Hosts)
		}
		spans = append(spans, span{first, last, len(from)})
	}
	return spans, nil
}

// longest returns the most bytes that the piece adds to a name.
func (p piece) longest() int {
	digits := 0
	for _, s := range p.spans {
		digits = max(digits, s.width, len(strconv.FormatUint(s.last, 10)))
	}
	return len(p.text) + digits
}

// count returns the number of names, or limits.Hosts+1 if there are more than the limit.
func (p pattern) count() uint64 {
	const tooMany = limits.Hosts + 1
	product := uint64(1)
	for _, piece := range p {
		var sum uint64
		for _, s := range piece.spans {
			sum = min(sum+s.last-s.first+1, tooMany)
		}
		product = min(product*max(sum, 1), tooMany)
	}
	return product
}

// expand appends the pattern's names, each after prefix. Only a pattern's last piece has no numbers.
func (p pattern) expand(names []string, prefix []byte) []string {
	prefix = append(prefix, p[0].text...)
	if len(p) == 1 {
		return append(names, string(prefix))
	}
	for _, s := range p[0].spans {
		for n := s.first; n <= s.last; n++ {
			names = p[1:].expand(names, appendPadded(prefix, n, s.width))
		}
	}
	return names
}

func appendPadded(b []byte, n uint64, width int) []byte {
	var scratch [20]byte
	digits := strconv.AppendUint(scratch[:0], n, 10)
	for range width - len(digits) {
		b = append(b, '0')
	}
	return append(b, digits...)
}
