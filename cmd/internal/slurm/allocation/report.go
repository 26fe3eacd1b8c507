package allocation

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
)

// NodesBusy is Slurm's text for a job or a step that --immediate has given up on.
const NodesBusy = "Requested nodes are busy"

// Verbosity counts the uses of --verbose. A variable may give the count.
func Verbosity(uses []getopt.Use) (level int) {
	for _, use := range uses {
		if use.Option.Long[0] == "verbose" {
			count, _ := strconv.ParseUint(use.Value, 10, 4) // Any other value counts once.
			level += max(int(count), 1)
		}
	}
	return level
}

// ListOptions prints the options that were given, as Slurm does for --verbose.
func ListOptions(c *console.Console, uses []getopt.Use) {
	const rule = "-------------------- --------------------"
	values := map[string]string{}
	for _, use := range uses {
		values[use.Option.Long[0]] = cmp.Or(use.Value, "set")
	}
	values["verbose"] = strconv.Itoa(Verbosity(uses))
	c.Notef("defined options")
	c.Notef(rule)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		c.Notef("%-20s: %s", name, values[name])
	}
	c.Notef(rule)
	c.Notef("end of defined options")
}

// WithExitStatus gives a command's own failure the status that SLURM_EXIT_ERROR or SLURM_EXIT_IMMEDIATE asks for, by which a script
// tells it from a failure of its program. The prefix is that of a failed call.
func WithExitStatus(c *console.Console, prefix string, err error) error {
	if err == nil {
		return nil
	}
	name := "SLURM_EXIT_ERROR"
	if rpc.FailureOf(err).GetProblem() == rpc.Problem_PROBLEM_NODES_BUSY || strings.Contains(err.Error(), NodesBusy) {
		name = "SLURM_EXIT_IMMEDIATE"
	}
	status, invalid := strconv.ParseUint(c.Getenv(name), 10, 8)
	if invalid != nil || status == 0 {
		return err
	}
	exit, exact := errors.AsType[*console.ExitError](c.CallFailed(prefix, err))
	switch {
	case !exact:
		return c.Fail(int(status), strings.Split(err.Error(), "\n")...)
	case len(exit.Lines) == 0: // The status is the program's, or a signal's.
		return err
	}
	return console.Exit(int(status), exit.Lines...)
}
