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

// CallFailed reports a failed call to the cluster: Slurm's words after the prefix, for tools, and then
// the cause. Any other error, or nil, comes back as it is.
func (c *Console) CallFailed(prefix string, err error) error {
	var call interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &call) {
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

// wordings holds the text that Slurm gives for each kind of refusal. Tools match it.
var wordings = [...]string{
	rpc.Problem_PROBLEM_INVALID_VALUE:       "Invalid argument",
	rpc.Problem_PROBLEM_TOO_LARGE:           "Pathname of a file, directory or other parameter too long",
	rpc.Problem_PROBLEM_NOT_PERMITTED:       "Access/permission denied",
	rpc.Problem_PROBLEM_UNKNOWN_JOB:         "Invalid job id specified",
	rpc.Problem_PROBLEM_UNKNOWN_NODE:        "Invalid node name specified",
	rpc.Problem_PROBLEM_UNKNOWN_PARTITION:   "Invalid partition name specified",
	rpc.Problem_PROBLEM_UNKNOWN_USER:        "Invalid user id",
	rpc.Problem_PROBLEM_INVALID_FEATURE:     "Invalid feature specification",
	rpc.Problem_PROBLEM_INVALID_LICENSE:     "Invalid license specification",
	rpc.Problem_PROBLEM_INVALID_RESERVATION: "Requested reservation is invalid",
	rpc.Problem_PROBLEM_INVALID_ARRAY:       "Invalid job array specification",
	rpc.Problem_PROBLEM_INVALID_DEPENDENCY:  "Job dependency problem",
	rpc.Problem_PROBLEM_INVALID_TIME_LIMIT:  "Requested time limit is invalid (missing or exceeds some limit)",
	rpc.Problem_PROBLEM_TOO_MANY_NODES:      "Node count specification invalid",
	rpc.Problem_PROBLEM_TOO_MANY_CPUS:       "More processors requested than permitted",
	rpc.Problem_PROBLEM_UNSATISFIABLE:       "Requested node configuration is not available",
	rpc.Problem_PROBLEM_JOB_FINISHED:        "Job has already finished",
	rpc.Problem_PROBLEM_JOB_PENDING:         "Job is pending execution",
	rpc.Problem_PROBLEM_NOT_REQUEUEABLE:     "Requested operation is presently disabled",
	rpc.Problem_PROBLEM_INVALID_NODE_STATE:  "Invalid node state specified",
	rpc.Problem_PROBLEM_NODES_BUSY:          "Requested nodes are busy",
	rpc.Problem_PROBLEM_INVALID_CONFIG:      "Invalid argument",
	rpc.Problem_PROBLEM_CONFLICT:            "Resource temporarily unavailable",
	rpc.Problem_PROBLEM_INVALID_ACCOUNT:     "Invalid account or account/partition combination specified",
	rpc.Problem_PROBLEM_INVALID_QOS:         "Invalid qos specification",
	rpc.Problem_PROBLEM_OVER_LIMIT:          "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
	rpc.Problem_PROBLEM_REJECTED_BY_RULE:    "Job violates a rule of this site",
	rpc.Problem_PROBLEM_IN_USE:              "Job(s) active, cancel job(s) before remove",
	rpc.Problem_PROBLEM_JOB_STARTED:         "Job is no longer pending execution",
	rpc.Problem_PROBLEM_PARTITION_CLOSED:    "Required partition not available (inactive or drain)",
}

// Wording returns Slurm's text for a refusal.
func Wording(failure *rpc.Failure) string {
	field := failure.GetField()
	switch {
	case strings.HasSuffix(field, ".nice"):
		return "Invalid --nice value"
	case strings.HasSuffix(field, ".min_time"):
		return "Invalid time-min specification (exceeds job's time or other limits)"
	}
	if problem := int(failure.GetProblem()); problem > 0 && problem < len(wordings) {
		return wordings[problem]
	}
	return "Unspecified error"
}
