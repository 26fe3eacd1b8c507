package variables

import (
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// table is the variables of one scope.
type table []row

// row is one value, and the names that it goes by.
type row struct {
	names string // separated by spaces
	value func(*Subject) value
}

// value is a variable's text. The zero value leaves the variable unset.
type value struct {
	text string
	set  bool
}

func (t table) list(s *Subject) (l List) {
	for _, r := range t {
		if v := r.value(s); v.set {
			for name := range strings.FieldsSeq(r.names) {
				l.add(name, v.text)
			}
		}
	}
	return l
}

func text(s string) value { return value{s, true} }

// nonEmpty is unset for an empty string.
func nonEmpty(s string) value { return value{s, s != ""} }

func number[N int | uint32 | uint64](n N) value { return text(strconv.FormatUint(uint64(n), 10)) }

// nonZero is unset for zero.
func nonZero[N int | uint32](n N) value { return number(n).onlyIf(n != 0) }

func (v value) onlyIf(condition bool) value { return value{v.text, v.set && condition} }

// fixed is for a variable that always has the same text.
func fixed(s string) func(*Subject) value { return func(*Subject) value { return text(s) } }

// requested is for a variable that repeats a count of the job's request, if the job gives that count.
func requested(count func(*rpc.Resources) uint32) func(*Subject) value {
	return func(s *Subject) value { return nonZero(count(s.resources())) }
}

// commaList joins numbers with commas.
func commaList(numbers []uint32) string {
	words := make([]string, len(numbers))
	for i, number := range numbers {
		words[i] = strconv.FormatUint(uint64(number), 10)
	}
	return strings.Join(words, ",")
}
