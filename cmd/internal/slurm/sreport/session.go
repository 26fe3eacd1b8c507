package sreport

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
)

func (s *settings) run(ctx context.Context, line getopt.Line) error {
	if len(line.Operands) == 0 {
		return s.Interact(ctx, New(s.Console), s.execute)
	}
	return s.execute(ctx, line.Operands)
}

// execute changes a setting for the rest of a session, or else prints a report. No report inherits the conditions of another.
func (s *settings) execute(ctx context.Context, words []string) error {
	is := func(name string, shortest, arguments int) bool {
		return notation.Abbreviates(words[0], name, shortest) && len(words) == 1+arguments
	}
	switch {
	case is("nonparsable", 4, 0):
		s.SetParsable(false, false)
	case is("parsable", 4, 0):
		s.SetParsable(true, true)
	case is("parsable2", 9, 0):
		s.SetParsable(true, false)
	case is("quiet", 4, 0):
		s.quiet = true
	case is("verbose", 4, 0):
		s.quiet = false
	case is("time", 1, 1):
		unit, err := parseUnit(words[1])
		if err != nil {
			return fmt.Errorf("time %s: %w", words[1], err)
		}
		s.unit = unit
	default:
		return newCommand(*s).print(ctx, words)
	}
	return nil
}
