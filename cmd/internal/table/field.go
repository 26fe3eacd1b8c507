package table

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/suggest"
)

// Field is one thing that can be printed about a row of type R.
type Field[R any] struct {
	Letter byte   // its letter after % in -o, or zero
	Name   string // its name in -O, or empty
	Header string
	Get    func(R) string
	rank   func(R) int64 // orders the rows, where Get's text would not
	whole  bool

	// These fields are used only by ruled tables.
	aliases []string
	width   int
	blank   bool
}

// Text returns a field. The spec is its letter, its name and its header, as in "%j Name NAME", with
// a dash for what it lacks.
func Text[R any](spec string, get func(R) string) Field[R] {
	letter, spec, _ := strings.Cut(spec, " ")
	name, header, _ := strings.Cut(spec, " ")
	field := Field[R]{Name: strings.TrimPrefix(name, "-"), Header: header, Get: get}
	if letter != "-" {
		field.Letter = letter[1]
	}
	return field
}

// Number returns a field that holds an integer.
func Number[R any, N int32 | uint32 | int64 | uint64 | int](spec string, get func(R) N) Field[R] {
	rank := func(row R) int64 { return int64(get(row)) }
	return Text(spec, func(row R) string { return strconv.FormatInt(rank(row), 10) }).By(rank)
}

// Constant returns a field for a feature of Slurm's that is never in use here.
func Constant[R any](spec, value string) Field[R] {
	return Text(spec, func(R) string { return value })
}

// By returns a copy of the field that is sorted by rank instead of by its text.
func (f Field[R]) By(rank func(R) int64) Field[R] {
	f.rank = rank
	return f
}

// Whole returns a copy of the field that overflows its column instead of being cut.
func (f Field[R]) Whole() Field[R] {
	f.whole = true
	return f
}

// Set is the fields of one command.
type Set[R any] struct {
	Noun    string // what a row is, for errors: "job" or "node"
	Fields  []Field[R]
	Refused []Refusal
}

// Refusal names fields of Slurm's that have no true value here.
type Refusal struct {
	Names string // separated by spaces
	Why   string
}

func (s Set[R]) lettered(letter byte) (*Field[R], error) {
	if i := slices.IndexFunc(s.Fields, func(f Field[R]) bool { return f.Letter == letter }); i >= 0 && letter != 0 {
		return &s.Fields[i], nil
	}
	return nil, s.invalid(string(rune(letter)))
}

func (s Set[R]) named(name string) (*Field[R], error) {
	var names []string
	for i, field := range s.Fields {
		if field.Name != "" && strings.EqualFold(field.Name, name) {
			return &s.Fields[i], nil
		}
		names = append(names, field.Name)
	}
	for _, refusal := range s.Refused {
		if slices.Contains(strings.Fields(strings.ToLower(refusal.Names)), strings.ToLower(name)) {
			return nil, fmt.Errorf("the field %s is not supported: %s", name, refusal.Why)
		}
	}
	if nearest := suggest.Nearest(name, names); nearest != "" {
		return nil, fmt.Errorf("%w\ndid you mean %s?", s.invalid(name), nearest)
	}
	return nil, s.invalid(name)
}

func (s Set[R]) invalid(what string) error {
	return fmt.Errorf("Invalid %s format specification: %s", s.Noun, what) //nolint:staticcheck // Slurm's wording
}

// Topic lists the fields for help.
func (s Set[R]) Topic() console.Topic {
	topic := console.Topic{Title: "Fields", Columns: []string{"-o", "-O", "Header"}}
	for _, field := range s.Fields {
		letter := ""
		if field.Letter != 0 {
			letter = "%" + string(rune(field.Letter))
		}
		topic.Rows = append(topic.Rows, []string{letter, field.Name, field.Header})
	}
	return topic
}

// RefusedTopic lists the refused fields for help.
func (s Set[R]) RefusedTopic(title string) console.Topic {
	topic := console.Topic{Title: title, Columns: []string{title, "Reason or alternative"}}
	for _, refusal := range s.Refused {
		topic.Rows = append(topic.Rows, []string{refusal.Names, refusal.Why})
	}
	return topic
}

// HelpOptions returns the options that list the fields, and the states that --states takes.
func (s Set[R]) HelpOptions(c *console.Console, states func() []string) getopt.Table {
	spellings := func(column int) func() []string {
		return func() (words []string) {
			for _, row := range s.Topic().Rows {
				if row[column] != "" {
					words = append(words, row[column])
				}
			}
			return words
		}
	}
	return getopt.Table{
		getopt.New("--helpformat", c.Lists(spellings(0)), "list the fields of -o"),
		getopt.New("--helpFormat", c.Lists(spellings(1)), "list the fields of -O"),
		getopt.New("--helpstate", c.Lists(states), "list the states"),
	}
}

// Order is a way to sort rows.
type Order[R any] []sortKey[R]

type sortKey[R any] struct {
	field *Field[R]
	sign  int
}

// Order reads a --sort list: fields by letter or by name, each perhaps after + or -. After a #, P stands for the field
// PartitionOrder where there is one. As in sinfo, a # or an = before any other field means nothing.
func (s Set[R]) Order(list string) (Order[R], error) {
	var order Order[R]
	for item := range strings.SplitSeq(list, ",") {
		marks := item[:len(item)-len(strings.TrimLeft(item, "+-#=.%"))]
		item = item[len(marks):]
		sign := 1
		if strings.Contains(marks, "-") {
			sign = -1
		}
		if item == "" {
			continue
		}
		field, err := s.named(item)
		if len(item) == 1 {
			field, err = s.lettered(item[0])
		}
		if err != nil {
			return nil, fmt.Errorf("Invalid sort specification: %s", item) //nolint:staticcheck // Slurm's wording
		}
		if item == "P" && strings.Contains(marks, "#") {
			configured, _ := s.named("PartitionOrder")
			field = cmp.Or(configured, field)
		}
		order = append(order, sortKey[R]{field, sign})
	}
	return order, nil
}

// HasOnly reports whether each of the order's fields has one of these letters.
func (o Order[R]) HasOnly(letters string) bool {
	return !slices.ContainsFunc(o, func(key sortKey[R]) bool { return strings.IndexByte(letters, key.field.Letter) < 0 })
}

// Sort returns the rows in order. Rows that tie keep the order that they had.
func (o Order[R]) Sort(rows []R) []R {
	type value struct {
		rank int64
		text string
	}
	// Each value is computed once, since a getter costs far more than a comparison.
	values := make([]value, len(rows)*len(o))
	indexes := make([]int, len(rows))
	for i, row := range rows {
		indexes[i] = i
		for k, key := range o {
			if key.field.rank != nil {
				values[i*len(o)+k].rank = key.field.rank(row)
			} else {
				values[i*len(o)+k].text = key.field.Get(row)
			}
		}
	}
	slices.SortFunc(indexes, func(i, j int) int {
		for k, key := range o {
			if a, b := &values[i*len(o)+k], &values[j*len(o)+k]; *a != *b {
				return key.sign * cmp.Or(cmp.Compare(a.rank, b.rank), hostlist.Compare(a.text, b.text))
			}
		}
		return cmp.Compare(i, j)
	})
	sorted := make([]R, len(rows))
	for i, index := range indexes {
		sorted[i] = rows[index]
	}
	return sorted
}
