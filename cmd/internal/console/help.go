package console

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/quorate/quorate/cmd/internal/getopt"
)

// A command that returns one of these prints what was asked for, and succeeds.
var (
	ErrHelp    = errors.New("help was asked for")
	ErrVersion = errors.New("the version was asked for")
	errUsage   = errors.New("the usage line was asked for")
)

// Lists returns the setter of an option that prints some words in columns and ends the command.
func (c *Console) Lists(words func() []string) getopt.Setter {
	return func(string) error {
		for line := range slices.Chunk(words(), 4) {
			padded := make([]string, len(line))
			for i, word := range line {
				padded[i] = fmt.Sprintf("%-19s", word)
			}
			fmt.Fprintln(c.Out, strings.Join(padded, " "))
		}
		return Exit(0)
	}
}

// answer prints the text that err asks for, if it asks for any.
func (c *Console) answer(command Command, err error) bool {
	values, ofValues := errors.AsType[*getopt.ValueHelpError](err)
	switch {
	case ofValues:
		fmt.Fprint(c.Out, values.Text)
	case errors.Is(err, ErrVersion):
		fmt.Fprintln(c.Out, Version)
	case errors.Is(err, errUsage):
		fmt.Fprintln(c.Out, "Usage:", c.Name, command.Usage)
	case errors.Is(err, ErrHelp):
		c.help(command)
	default:
		return false
	}
	return true
}

func (c *Console) help(command Command) {
	out := tabwriter.NewWriter(c.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Usage: %s %s\n%s\n\nOptions:\n", c.Name, command.Usage, command.Summary)
	var ignored []string
	for _, option := range command.Options {
		switch option.Support {
		case getopt.Honoured:
			indent := "      "
			if option.Short != 0 {
				indent = "  "
			}
			fmt.Fprintf(out, "%s%s\t%s\n", indent, option.Synopsis(), option.Help)
		case getopt.Ignored:
			ignored = append(ignored, "--"+option.Long[0])
		case getopt.Refused:
		}
	}
	if len(ignored) > 0 {
		fmt.Fprint(out, "\nAccepted and ignored:")
		for i, name := range ignored {
			if i%5 == 0 {
				fmt.Fprint(out, "\n ")
			}
			fmt.Fprint(out, " ", name)
		}
		fmt.Fprintln(out)
	}
	for _, topic := range command.Topics {
		fmt.Fprintf(out, "\n%s:\n", topic.Title)
		for _, row := range topic.Rows {
			fmt.Fprintf(out, "  %s\n", strings.Join(row, "\t"))
		}
	}
	_ = out.Flush() // c.Out keeps the error
}
