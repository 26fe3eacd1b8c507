package getopt

import (
	"slices"
	"strings"
)

// ValueHelpError says that an option's value has asked for this text, in place of the command's work.
type ValueHelpError struct{ Text string }

func (e *ValueHelpError) Error() string { return "help was asked for" }

// WithValueHelp makes the value "help", alone or in a list, ask for the option's synopsis and these lines.
func (o Option) WithValueHelp(lines string) Option {
	set, described := o.Set, o
	o.Set = func(value string) error {
		if !slices.Contains(strings.Split(strings.ToLower(value), ","), "help") {
			return set(value)
		}
		return &ValueHelpError{described.Synopsis() + "\n" + lines}
	}
	return o
}
