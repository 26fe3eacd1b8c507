package console

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// ExitError ends a command with exactly these lines on standard error, and this status.
type ExitError struct {
	Status int
	Lines  []string
}

func (e *ExitError) Error() string { return strings.Join(e.Lines, "\n") }

// Exit returns an ExitError.
func Exit(status int, lines ...string) error { return &ExitError{status, lines} }

// Fail returns an error that ends the command with this status, and with each line marked as Slurm
// marks its errors.
func (c *Console) Fail(status int, lines ...string) error {
	return &ExitError{status, c.marked(lines...)}
}

func (c *Console) marked(lines ...string) []string {
	marked := make([]string, len(lines))
	for i, line := range lines {
		marked[i] = c.Name + ": error: " + line
	}
	return marked
}

// PlaceError is an error, and where in the user's input it arose.
type PlaceError struct {
	Place string
	Err   error
}

func (e *PlaceError) Error() string { return e.Place + ": " + e.Err.Error() }

func (e *PlaceError) Unwrap() error { return e.Err }

// CallFailed turns a failed call to the cluster into an ExitError. Its first line is the prefix and Slurm's text for
// the problem, which tools match, and its second is the actual cause. Any other error, or nil, is returned as it is.
func (c *Console) CallFailed(prefix string, err error) error {
	var call interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &call) || c.Embedded() {
		return err
	}
	words := Wording(rpc.FailureOf(err))
	if client.Unreachable(err) {
		words = "Unable to contact slurm controller (connect failure)"
	}
	return &ExitError{1, append([]string{prefix + words}, c.marked(call.GRPCStatus().Message())...)}
}

// explain turns any error into lines and a status.
func (c *Console) explain(command Command, err error) *ExitError {
	exit := &ExitError{Status: cmp.Or(command.BadUsage, 1)}
	use, inOption := errors.AsType[*getopt.UseError](err)
	syntax, badSyntax := errors.AsType[*getopt.SyntaxError](err)
	exact, isExact := errors.AsType[*ExitError](c.CallFailed(command.CallFailed, err))
	switch {
	case isExact:
		exit = exact
	case badSyntax:
		exit.Lines = []string{c.Name + ": " + syntax.Message}
		if syntax.Nearest != "" {
			exit.Lines = append(exit.Lines, fmt.Sprintf("%s: did you mean '--%s'?", c.Name, syntax.Nearest))
		}
		exit.Lines = append(exit.Lines, fmt.Sprintf(`Try "%s --help" for more information`, c.Name))
	case inOption && use.Use.Option.Support == getopt.Refused:
		exit.Lines = c.marked(fmt.Sprintf("--%s is not supported: %v", use.Use.Option.Long[0], use.Err))
	case inOption:
		exit.Lines = c.marked(fmt.Sprintf("Invalid --%s specification", use.Use.Option.Long[0]), use.Err.Error())
	default:
		return &ExitError{1, c.marked(strings.Split(err.Error(), "\n")...)}
	}
	if inOption && use.Use.Variable != "" {
		exit.Lines = append(exit.Lines, c.marked("in the environment variable "+use.Use.Variable)...)
	}
	if place, ok := errors.AsType[*PlaceError](err); ok {
		exit.Lines = append(exit.Lines, c.marked("in "+place.Place)...)
	}
	return exit
}
