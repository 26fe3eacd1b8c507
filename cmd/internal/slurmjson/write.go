package slurmjson

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/quorate/quorate/cmd/internal/console"
)

// List is an array whose items are made while they are written. A nil List is empty.
type List[T any] iter.Seq[T]

// Lazy is what every List is, whatever its items.
type Lazy interface {
	// Item returns the type of the items.
	Item() reflect.Type
	values() iter.Seq[reflect.Value]
}

// ListOf returns the list of what convert makes of each item.
func ListOf[T, U any](items []T, convert func(T) U) List[U] {
	return func(yield func(U) bool) {
		for _, item := range items {
			if !yield(convert(item)) {
				return
			}
		}
	}
}

// Item implements Lazy.
func (List[T]) Item() reflect.Type { return reflect.TypeFor[T]() }

func (l List[T]) values() iter.Seq[reflect.Value] {
	return func(yield func(reflect.Value) bool) {
		if l != nil {
			l(func(item T) bool { return yield(reflect.ValueOf(&item).Elem()) })
		}
	}
}

// Spacing is how an answer is laid out.
type Spacing bool

// An answer is one line, or has a line for each key.
const (
	Compact Spacing = false
	Pretty  Spacing = true
)

// Write writes the keys that a response has in a version, and a line break. The package encoding/json can neither pick keys by
// version nor write an array piece by piece.
func Write(to io.Writer, response Response, version Version, spacing Spacing) error {
	w := writer{Writer: bufio.NewWriterSize(to, 64<<10), version: version, spacing: spacing, fields: map[reflect.Type][]Field{}}
	w.value(reflect.ValueOf(response))
	w.text("\n")
	return w.Flush()
}

type writer struct {
	*bufio.Writer
	version Version
	spacing Spacing
	fields  map[reflect.Type][]Field
	depth   int
	failed  bool // the bufio.Writer keeps the error for Flush
}

func (w *writer) text(s string) {
	_, err := w.WriteString(s)
	w.failed = err != nil
}

func (w *writer) bytes(b []byte) {
	_, err := w.Write(b)
	w.failed = err != nil
}

func (w *writer) value(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		w.text(strconv.FormatBool(v.Bool()))
	case reflect.Int, reflect.Int16, reflect.Int32, reflect.Int64:
		w.bytes(strconv.AppendInt(w.AvailableBuffer(), v.Int(), 10))
	case reflect.Uint, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		w.bytes(strconv.AppendUint(w.AvailableBuffer(), v.Uint(), 10))
	case reflect.Float64:
		w.float(v.Float())
	case reflect.String:
		w.string(v.String())
	case reflect.Pointer:
		if v.IsNil() {
			w.text("null")
			return
		}
		w.value(v.Elem())
	case reflect.Struct:
		w.object(v)
	case reflect.Slice:
		w.slice(v)
	case reflect.Func:
		w.list(v.Interface().(Lazy))
	default:
		panic(fmt.Sprintf("slurmjson: the schema cannot hold a %s", v.Type()))
	}
}

// float always writes a fraction, as Slurm does, so that a reader takes the value for the same type each time.
func (w *writer) float(f float64) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		f = 0
	}
	digits := strconv.AppendFloat(w.AvailableBuffer(), f, 'f', -1, 64)
	if !slices.Contains(digits, '.') {
		digits = append(digits, ".0"...)
	}
	w.bytes(digits)
}

func (w *writer) string(s string) {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' || s[i] == '"' || s[i] == '\\' {
			quoted, _ := json.Marshal(s) // any string can be
			w.bytes(console.PrintableJSON(quoted))
			return
		}
	}
	w.text(`"`)
	w.text(s)
	w.text(`"`)
}

func (w *writer) object(v reflect.Value) {
	fields, known := w.fields[v.Type()]
	if !known {
		fields = Fields(v.Type(), w.version)
		w.fields[v.Type()] = fields
	}
	w.open("{")
	for i := range fields {
		w.next(i)
		w.string(fields[i].Key)
		w.text(":")
		if w.spacing == Pretty {
			w.text(" ")
		}
		w.value(v.FieldByIndex(fields[i].Index))
	}
	w.close("}", len(fields))
}

func (w *writer) slice(v reflect.Value) {
	w.open("[")
	for i := range v.Len() {
		w.next(i)
		w.value(v.Index(i))
	}
	w.close("]", v.Len())
}

// list stops early if the reader has gone.
func (w *writer) list(items Lazy) {
	w.open("[")
	count := 0
	for item := range items.values() {
		w.next(count)
		w.value(item)
		count++
		if w.failed {
			break
		}
	}
	w.close("]", count)
}

func (w *writer) open(bracket string) {
	w.text(bracket)
	w.depth++
}

// next begins the member of an object or an array that has this index.
func (w *writer) next(index int) {
	if index > 0 {
		w.text(",")
	}
	w.newLine()
}

func (w *writer) close(bracket string, members int) {
	w.depth--
	if members > 0 {
		w.newLine()
	}
	w.text(bracket)
}

func (w *writer) newLine() {
	if w.spacing == Compact {
		return
	}
	w.text("\n")
	for range w.depth {
		w.text("  ")
	}
}
