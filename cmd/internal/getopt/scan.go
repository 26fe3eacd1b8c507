package getopt

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quorate/quorate/config/suggest"
)

// Table is a command's options.
type Table []Option

// Line is a command line, taken apart.
type Line struct {
	Uses     []Use
	Operands []string
}

// Use is one appearance of an option.
type Use struct {
	Option   *Option
	Value    string
	Variable string // the environment variable that it came from, if it did
}

// SyntaxError is a command line that getopt_long would refuse.
type SyntaxError struct {
	Message string // in getopt_long's words
	Nearest string // the option that was probably meant, if there is one
}

func (e *SyntaxError) Error() string { return e.Message }

// UseError is an option that is refused, or whose value is.
type UseError struct {
	Use Use
	Err error
}

func (e *UseError) Error() string { return fmt.Sprintf("--%s: %v", e.Use.Option.Long[0], e.Err) }

func (e *UseError) Unwrap() error { return e.Err }

// Apply calls the Setters in order, up to the first that fails.
func Apply(uses []Use) error {
	for _, use := range uses {
		if err := use.Option.Set(use.Value); err != nil {
			return &UseError{use, err}
		}
	}
	return nil
}

// Off is the value of an option with TakesOff whose variable is 0, no or false.
const Off = "no"

// FromEnvironment returns the options that variables stand for. A variable for an option that needs
// no value turns it on, unless it is 0, no or false.
func (t Table) FromEnvironment(lookup func(name string) (string, bool)) []Use {
	var uses []Use
	for i := range t {
		option := &t[i]
		for _, name := range option.Variables {
			value, set := lookup(name)
			if option.Value == "" || option.Optional {
				switch strings.ToLower(value) {
				case "0", "no", "false":
					set, value = option.TakesOff, Off
				case "1", "yes", "true":
					value = ""
				}
			}
			if set {
				uses = append(uses, Use{option, value, name})
			}
		}
	}
	return uses
}

// Scan takes a command line apart. With inOrder, the first operand ends the options.
func (t Table) Scan(args []string, inOrder bool) (Line, error) {
	s := scanner{table: t, args: args}
	for len(s.args) > 0 {
		var err error
		arg := s.next()
		switch {
		case arg == "--":
			s.line.Operands, s.args = append(s.line.Operands, s.args...), nil
		case strings.HasPrefix(arg, "--"):
			err = s.long(arg)
		case len(arg) > 1 && arg[0] == '-':
			err = s.cluster(arg[1:])
		case inOrder:
			s.line.Operands, s.args = append([]string{arg}, s.args...), nil
		default:
			s.line.Operands = append(s.line.Operands, arg)
		}
		if err != nil {
			return Line{}, err
		}
	}
	return s.line, nil
}

type scanner struct {
	table Table
	args  []string
	line  Line
}

func (s *scanner) next() string {
	arg := s.args[0]
	s.args = s.args[1:]
	return arg
}

func syntaxErrorf(format string, args ...any) *SyntaxError {
	return &SyntaxError{Message: fmt.Sprintf(format, args...)}
}

func (s *scanner) long(arg string) error {
	name, value, attached := strings.Cut(arg[2:], "=")
	option, err := s.table.find(name, arg)
	switch {
	case err != nil:
		return err
	case attached && option.Value == "":
		return syntaxErrorf("option '--%s' doesn't allow an argument", option.Long[0])
	case !attached && option.Value != "" && !option.Optional:
		if len(s.args) == 0 {
			return syntaxErrorf("option '--%s' requires an argument", option.Long[0])
		}
		value = s.next()
	}
	s.line.Uses = append(s.line.Uses, Use{Option: option, Value: value})
	return nil
}

func (s *scanner) cluster(letters string) error {
	for letters != "" {
		i := slices.IndexFunc(s.table, func(o Option) bool { return o.Short != 0 && o.Short == letters[0] })
		if i < 0 {
			letter, _ := utf8.DecodeRuneInString(letters)
			return syntaxErrorf("invalid option -- '%c'", letter)
		}
		use := Use{Option: &s.table[i]}
		letters = letters[1:]
		if use.Option.Value != "" {
			use.Value, letters = letters, ""
		}
		if use.Option.Value != "" && !use.Option.Optional && use.Value == "" {
			if len(s.args) == 0 {
				return syntaxErrorf("option requires an argument -- '%c'", use.Option.Short)
			}
			use.Value = s.next()
		}
		s.line.Uses = append(s.line.Uses, use)
	}
	return nil
}

// find returns the option that has this name, or the only one with a name that starts so.
func (t Table) find(name, arg string) (*Option, error) {
	var found *Option
	var candidates, all []string
	for i := range t {
		option := &t[i]
		if slices.Contains(option.Long, name) {
			return option, nil
		}
		all = append(all, option.Long...)
		if j := slices.IndexFunc(option.Long, func(long string) bool { return strings.HasPrefix(long, name) }); j >= 0 {
			found, candidates = option, append(candidates, option.Long[j])
		}
	}
	switch len(candidates) {
	case 0:
		err := syntaxErrorf("unrecognized option '%s'", arg)
		err.Nearest = suggest.Nearest(name, all)
		return nil, err
	case 1:
		return found, nil
	}
	slices.Sort(candidates)
	return nil, syntaxErrorf("option '%s' is ambiguous; possibilities: '--%s'", arg, strings.Join(candidates, "' '--"))
}
