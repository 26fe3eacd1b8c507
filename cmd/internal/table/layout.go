package table

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/quorate/quorate/cmd/internal/console"
)

const (
	namedWidth = 20 // of a field in -O that is given none
	maxWidth   = 1 << 16
)

// Layout is a format, parsed.
type Layout[R any] struct {
	prefix  string
	columns []column[R]
}

type column[R any] struct {
	field  *Field[R]
	width  int // zero means that of each value
	right  bool
	grow   bool // the column widens to hold its longest value
	suffix string
}

// Choice holds a command's -o and -O.
type Choice struct {
	Letters, Names string
}

// Layout parses the format that was chosen, or else the fallback, which is written as for -o.
func (s Set[R]) Layout(choice Choice, fallback string) (Layout[R], error) {
	switch {
	case choice.Letters != "" && choice.Names != "":
		return Layout[R]{}, errors.New("-O (--Format) is incompatible with -o (--format)")
	case choice.Letters == "%all" || strings.EqualFold(choice.Names, "all"):
		return s.all(), nil
	case choice.Names != "":
		return s.parseNames(choice.Names)
	case choice.Letters != "":
		return s.parseLetters(choice.Letters)
	}
	return s.parseLetters(fallback)
}

// all lays out every field that has a letter: a to z, then A to Z.
func (s Set[R]) all() Layout[R] {
	var l Layout[R]
	for _, letter := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ") {
		if field, err := s.lettered(letter); err == nil {
			l.columns = append(l.columns, column[R]{field: field, suffix: "|"})
		}
	}
	l.columns[len(l.columns)-1].suffix = ""
	return l
}

// parseLetters reads text with %[.][width][#]letter in it.
func (s Set[R]) parseLetters(format string) (Layout[R], error) {
	var l Layout[R]
	text := &l.prefix
	for {
		literal, rest, found := strings.Cut(format, "%")
		*text += literal
		if !found {
			return l, nil
		}
		format, found = strings.CutPrefix(rest, "%")
		if found {
			*text += "%"
			continue
		}
		var c column[R]
		rest, err := c.cutSize(strings.TrimPrefix(rest, "-"))
		if err != nil {
			return l, err
		}
		rest, c.grow = strings.CutPrefix(rest, "#")
		if rest == "" {
			return l, s.invalid("%" + format)
		}
		c.field, err = s.lettered(rest[0])
		if err != nil {
			return l, err
		}
		l.columns = append(l.columns, c)
		text, format = &l.columns[len(l.columns)-1].suffix, rest[1:]
	}
}

// parseNames reads a list of name[:[.][width][suffix]].
func (s Set[R]) parseNames(format string) (Layout[R], error) {
	var l Layout[R]
	for item := range strings.SplitSeq(format, ",") {
		if item == "" {
			continue
		}
		name, size, sized := strings.Cut(item, ":")
		field, err := s.named(strings.TrimSpace(name))
		c := column[R]{field: field, width: namedWidth}
		if err == nil && sized {
			c.suffix, err = c.cutSize(size)
		}
		if err != nil {
			return l, err
		}
		l.columns = append(l.columns, c)
	}
	return l, nil
}

// cutSize reads the [.][width] that s starts with.
func (c *column[R]) cutSize(s string) (rest string, err error) {
	s, c.right = strings.CutPrefix(s, ".")
	rest = strings.TrimLeft(s, "0123456789")
	digits := s[:len(s)-len(rest)]
	c.width, err = strconv.Atoi("0" + digits)
	if err != nil || c.width > maxWidth {
		return "", fmt.Errorf("the width %.20s is above %d", digits, maxWidth)
	}
	return rest, nil
}

// Fields yields the fields in the order of their columns.
func (l Layout[R]) Fields() iter.Seq[*Field[R]] {
	return func(yield func(*Field[R]) bool) {
		for _, c := range l.columns {
			if !yield(c.field) {
				return
			}
		}
	}
}

// Has reports whether the layout has a field with one of these letters.
func (l Layout[R]) Has(letters string) bool {
	return slices.ContainsFunc(l.columns, func(c column[R]) bool { return strings.IndexByte(letters, c.field.Letter) >= 0 })
}

// HasOnly reports whether each of the layout's fields has one of these letters.
func (l Layout[R]) HasOnly(letters string) bool {
	return !slices.ContainsFunc(l.columns, func(c column[R]) bool { return strings.IndexByte(letters, c.field.Letter) < 0 })
}

// Print writes a line for each row, after the header if that is wanted. The writer should be buffered.
func (l Layout[R]) Print(out io.Writer, header bool, rows []R) error {
	columns, delimiter := l.grown(rows), l.delimiter()
	var line []byte
	write := func(value func(*Field[R]) (text string, whole bool)) error {
		line = append(line[:0], l.prefix...)
		for i := range columns {
			text, whole := value(columns[i].field)
			line = columns[i].append(line, text, whole)
		}
		line = append(line, '\n')
		_, err := out.Write(line)
		return err
	}
	if header {
		if err := write(func(f *Field[R]) (string, bool) { return f.Header, false }); err != nil {
			return err
		}
	}
	for _, row := range rows {
		value := func(f *Field[R]) (string, bool) {
			return withoutDelimiter(console.Printable(f.Get(row)), delimiter), f.whole
		}
		if err := write(value); err != nil {
			return err
		}
	}
	return nil
}

// delimiter returns "|" if the format has a bar between its fields, as formats that are meant for programs do. Other
// text between fields may be prose, so it is not treated as a delimiter, and values that hold it are left alone.
func (l Layout[R]) delimiter() string {
	if slices.ContainsFunc(l.columns, func(c column[R]) bool { return strings.Contains(c.suffix, "|") }) {
		return "|"
	}
	return ""
}

// grown returns the columns, with those that grow made wide enough for the rows.
func (l Layout[R]) grown(rows []R) []column[R] {
	columns := slices.Clone(l.columns)
	for i := range columns {
		if c := &columns[i]; c.grow {
			c.width = max(c.width, len(c.field.Header))
			for _, row := range rows {
				c.width = max(c.width, utf8.RuneCountInString(c.field.Get(row)))
			}
		}
	}
	return columns
}

func (c *column[R]) append(line []byte, text string, whole bool) []byte {
	padding := c.width - utf8.RuneCountInString(text)
	if padding < 0 && c.width > 0 && !whole {
		text = string([]rune(text)[:c.width])
	}
	if !c.right {
		line = append(line, text...)
	}
	for range padding {
		line = append(line, ' ')
	}
	if c.right {
		line = append(line, text...)
	}
	return append(line, c.suffix...)
}
