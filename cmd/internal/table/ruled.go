package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/config/suggest"
)

// Column returns a field for the ruled tables of sacct and its kin. The spec is its name, any aliases
// after slashes, and its header after = if that differs, as in "DefaultQOS/DefQOS=Def QOS". A negative
// width aligns it to the left.
func Column[R any](spec string, width int, get func(R) string) Field[R] {
	spellings, header, renamed := strings.Cut(spec, "=")
	names := strings.Split(spellings, "/")
	if !renamed {
		header = names[0]
	}
	return Field[R]{Name: names[0], Header: header, Get: get, aliases: names[1:], width: width}
}

// Blanks returns fields that are always empty, from a list of NAME:WIDTH. They stand for what Slurm
// records and Quorate does not.
func Blanks[R any](list string) []Field[R] {
	var fields []Field[R]
	for item := range strings.FieldsSeq(list) {
		name, digits, _ := strings.Cut(item, ":")
		width, _ := strconv.Atoi(digits)
		field := Column(name, width, func(R) string { return "" })
		field.blank = true
		fields = append(fields, field)
	}
	return fields
}

// Ruled is a table with a rule under its header, or with delimiters in place of padding.
type Ruled[R any] struct {
	fields []*Field[R]
	widths map[*Field[R]]int
}

// Ruled reads a list of NAME[%WIDTH], in which a name may be cut short, or ALL.
func (s Set[R]) Ruled(list string) (Ruled[R], error) {
	if strings.EqualFold(list, "all") {
		list = strings.Join(s.Names(), ",")
	}
	t := Ruled[R]{widths: map[*Field[R]]int{}}
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		name, digits, sized := strings.Cut(item, "%")
		field := s.abbreviated(name)
		width, err := strconv.Atoi(digits)
		if field == nil || sized && (err != nil || max(width, -width) > maxWidth) {
			message := fmt.Sprintf("Invalid field requested: %q", item)
			if nearest := suggest.Nearest(name, s.Names()); field == nil && nearest != "" {
				message += "\ndid you mean " + nearest + "?"
			}
			return t, errors.New(message)
		}
		t.fields = append(t.fields, field)
		if sized {
			t.widths[field] = width
		}
	}
	return t, nil
}

// Has reports whether the table has the field of this name.
func (t Ruled[R]) Has(name string) bool {
	return slices.ContainsFunc(t.fields, func(f *Field[R]) bool { return f.Name == name })
}

// Names returns the fields' names.
func (s Set[R]) Names() []string {
	names := make([]string, len(s.Fields))
	for i, field := range s.Fields {
		names[i] = field.Name
	}
	return names
}

// abbreviated returns the field of this name, or else the first whose name starts so.
func (s Set[R]) abbreviated(word string) *Field[R] {
	exact := func(name string) bool { return strings.EqualFold(name, word) }
	start := func(name string) bool { return word != "" && len(word) < len(name) && exact(name[:len(word)]) }
	for _, matches := range []func(string) bool{exact, start} {
		for i, field := range s.Fields {
			if matches(field.Name) || slices.ContainsFunc(field.aliases, matches) {
				return &s.Fields[i]
			}
		}
	}
	return nil
}

// RuledTopic lists the fields for help.
func (s Set[R]) RuledTopic(title string) console.Topic {
	var filled, blank []string
	for _, field := range s.Fields {
		if field.blank {
			blank = append(blank, field.Name)
		} else {
			filled = append(filled, field.Name)
		}
	}
	topic := console.Topic{Title: title, Columns: []string{title, "Note"}}
	for line := range slices.Chunk(filled, 5) {
		topic.Rows = append(topic.Rows, []string{strings.Join(line, " "), ""})
	}
	for line := range slices.Chunk(blank, 4) {
		topic.Rows = append(topic.Rows, []string{strings.Join(line, " "), "always empty"})
	}
	return topic
}

// Rules are the options of every command that prints a ruled table.
type Rules struct {
	NoHeader  bool
	Delimiter string

	parsable, trailing bool
}

// Options returns the rows that fill in the rules.
func (r *Rules) Options() getopt.Table {
	parsable := func(trailing bool) getopt.Setter {
		return func(string) error {
			r.SetParsable(true, trailing)
			return nil
		}
	}
	r.Delimiter = "|"
	return getopt.Table{
		getopt.New("-n --noheader", getopt.Flag(&r.NoHeader), "print no header"),
		getopt.New("-p --parsable", parsable(true), "end each field with a bar, and cut none short"),
		getopt.New("-P --parsable2", parsable(false), "the same, with no bar after the last"),
		getopt.Ignore("-v --verbose", "there is nothing more to report"),
	}
}

// SetParsable turns on or off what --parsable2 does, or with trailing what --parsable does.
func (r *Rules) SetParsable(on, trailing bool) { r.parsable, r.trailing = on, trailing }

// Print writes the table. The writer should be buffered.
func (t Ruled[R]) Print(out io.Writer, rules Rules, rows []R) error {
	widths := make([]int, len(t.fields))
	for i, field := range t.fields {
		width, given := t.widths[field]
		if !given {
			width = field.width
		}
		for _, row := range rows {
			if !field.whole || given {
				break
			}
			width = max(width, len(field.Get(row)))
		}
		widths[i] = width
	}
	delimiter := rules.Delimiter
	if len(widths) == 1 && !rules.trailing {
		delimiter = "" // none is printed, so a lone field is shown as it is
	}
	var line []byte
	var err error
	write := func(value func(i int) string, mark string) {
		line = line[:0]
		for i, width := range widths {
			if !rules.parsable {
				line = appendCell(line, value(i), width, mark)
				continue
			}
			line = append(line, withoutDelimiter(value(i), delimiter)...)
			if rules.trailing || i < len(widths)-1 {
				line = append(line, rules.Delimiter...)
			}
		}
		line = append(line, '\n')
		if err == nil {
			_, err = out.Write(line)
		}
	}
	if !rules.NoHeader {
		write(func(i int) string { return t.fields[i].Header }, "")
		if !rules.parsable {
			write(func(i int) string { return strings.Repeat("-", max(widths[i], -widths[i])) }, "")
		}
	}
	for _, row := range rows {
		write(func(i int) string { return console.Printable(t.fields[i].Get(row)) }, "+")
	}
	return err
}

// appendCell adds text in a column of this width. Text that is too long ends in the mark.
func appendCell(line []byte, text string, width int, mark string) []byte {
	c := column[struct{}]{width: max(width, -width), right: width > 0, suffix: " "}
	if c.width > 0 && utf8.RuneCountInString(text) > c.width {
		text = string([]rune(text)[:c.width-len(mark)]) + mark
	}
	return c.append(line, text, true)
}
