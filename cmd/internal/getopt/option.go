package getopt

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Support says what becomes of an option that Slurm has.
type Support int

// An option is honoured, ignored because that is harmless, or refused.
const (
	Honoured Support = iota
	Ignored
	Refused
)

// A Setter takes an option's value, which is empty if there is none.
type Setter func(value string) error

// Option is one row of a Table.
type Option struct {
	Short     byte
	Long      []string // the name, then its aliases
	Value     string   // a word that stands for the value in help; empty if there is no value
	Optional  bool     // the value may be left out, so it must be attached
	Variables []string // environment variables that stand for the option
	TakesOff  bool     // a variable that turns the option off sets it to Off, and is not skipped
	Support   Support
	Help      string // what it does, or why it is ignored or refused
	Set       Setter
}

// New returns an honoured option. The spec lists its spellings, as in "-J --job-name=NAME
// $SBATCH_JOB_NAME" or "--nice[=N]".
func New(spec string, set Setter, help string) Option {
	o := Option{Help: help, Set: set}
	for word := range strings.FieldsSeq(spec) {
		switch {
		case word[0] == '$':
			o.Variables = append(o.Variables, word[1:])
		case strings.HasPrefix(word, "--"):
			name, value, hasValue := strings.Cut(word[2:], "=")
			name, optional := strings.CutSuffix(name, "[")
			if optional {
				value = strings.TrimSuffix(value, "]")
			}
			o.Long = append(o.Long, name)
			if hasValue {
				o.Value, o.Optional = value, optional
			}
		default:
			o.Short = word[1]
		}
	}
	return o
}

// Ignore returns an option that is accepted and has no effect.
func Ignore(spec, why string) Option {
	return New(spec, func(string) error { return nil }, why).AsIgnored()
}

// AsIgnored marks an option whose Setter only checks the value.
func (o Option) AsIgnored() Option {
	o.Support = Ignored
	return o
}

// Refuse returns an option whose use is an error.
func Refuse(spec, why string) Option {
	o := New(spec, func(string) error { return errors.New(why) }, why)
	o.Support = Refused
	return o
}

// Synopsis returns the option as help shows it, such as "-J, --job-name=NAME".
func (o Option) Synopsis() string {
	text := "--" + strings.Join(o.Long, ", --")
	if o.Short != 0 {
		text = fmt.Sprintf("-%c, %s", o.Short, text)
	}
	switch {
	case o.Optional:
		return text + "[=" + o.Value + "]"
	case o.Value != "":
		return text + "=" + o.Value
	}
	return text
}

// Flag returns a Setter that turns b on.
func Flag(b *bool) Setter {
	return func(string) error {
		*b = true
		return nil
	}
}

// Parsed returns a Setter that stores what parse makes of the value.
func Parsed[T any](target *T, parse func(string) (T, error)) Setter {
	return func(value string) (err error) {
		*target, err = parse(value)
		return err
	}
}

// Text returns a Setter that stores the value, which must be UTF-8.
func Text(s *string) Setter {
	return Parsed(s, func(value string) (string, error) {
		if !utf8.ValidString(value) {
			return "", fmt.Errorf("%.40q is not UTF-8", value)
		}
		return value, nil
	})
}

// Bytes returns a Setter that stores the value, whatever its encoding.
func Bytes(b *[]byte) Setter {
	return Parsed(b, func(value string) ([]byte, error) { return []byte(value), nil })
}

// List returns a Setter that stores the items of a comma-separated value, less the empty ones.
func List(list *[]string) Setter {
	return Parsed(list, func(value string) ([]string, error) {
		err := Text(&value)(value)
		return slices.DeleteFunc(strings.Split(value, ","), func(item string) bool { return item == "" }), err
	})
}
