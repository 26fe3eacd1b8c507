package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// An errno is one of Slurm's errors, with the status that its REST API gives it.
type errno struct {
	number int32
	text   string
	status int
}

// The errors that are not refusals of the cluster.
var (
	noError          = errno{0, "No error", http.StatusOK}
	tryAgain         = errno{11, "Resource temporarily unavailable", http.StatusServiceUnavailable}
	badToken         = errno{1007, "Protocol authentication error", http.StatusNetworkAuthenticationRequired}
	unreachable      = errno{1800, "Unable to contact slurm controller (connect failure)", http.StatusBadGateway}
	noScript         = errno{2009, "Job script not specified", http.StatusInternalServerError}
	notSupported     = errno{2036, "Requested operation not supported on this system", http.StatusInternalServerError}
	noEnvironment    = errno{2127, "Environment is missing in job", http.StatusInternalServerError}
	invalidQuery     = errno{9000, "Query empty or not RFC7320 compliant", http.StatusUnprocessableEntity}
	malformed        = errno{9001, "Failure during parsing", http.StatusBadRequest}
	tooSlow          = errno{5004, "Socket timed out on send/recv operation", http.StatusRequestTimeout}
	noDescription    = errno{9002, "Jobs description entry not found, empty or not dictionary or list", http.StatusBadRequest}
	unknownMediaType = errno{9204, "MIME type is unknown to any loaded plugins", http.StatusUnsupportedMediaType}
	tooLarge         = errno{9205, "DATA too large to handle", http.StatusRequestEntityTooLarge}
)

// numbers has the number of each text that console.Wording gives.
var numbers = map[string]int32{
	"Resource temporarily unavailable":                           11,
	"Invalid argument":                                           22,
	"Invalid partition name specified":                           2000,
	"Access/permission denied":                                   2002,
	"More processors requested than permitted":                   2005,
	"Node count specification invalid":                           2006,
	"Invalid user id":                                            2010,
	"Pathname of a file, directory or other parameter too long":  2012,
	"Requested node configuration is not available":              2014,
	"Requested nodes are busy":                                   2016,
	"Invalid job id specified":                                   2017,
	"Invalid node name specified":                                2018,
	"Job is pending execution":                                   2024,
	"Invalid node state specified":                               2028,
	"Invalid feature specification":                              2029,
	"Requested operation is presently disabled":                  2037,
	"Job dependency problem":                                     2038,
	"Invalid account or account/partition combination specified": 2045,
	"Invalid license specification":                              2048,
	"Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)": 2050,
	"Job violates a rule of this site":                                    2050,
	"Requested time limit is invalid (missing or exceeds some limit)":     2051,
	"Requested reservation is invalid":                                    2053,
	"Invalid qos specification":                                           2066,
	"Required partition not available (inactive or drain)":                2070,
	"Invalid generic resource (gres) specification":                       2072,
	"Job is no longer pending execution":                                  2073,
	"Partition is in use":                                                 2075,
	"Invalid job array specification":                                     2081,
	"Job has already finished":                                            2084,
	"Cannot cancel scrontab jobs without --cron flag":                     2098,
	"Invalid --nice value":                                                2123,
	"Invalid time-min specification (exceeds job's time or other limits)": 2124,
	"Job(s) active, cancel job(s) before remove":                          7001,
}

// unspecified is the number of an error that Slurm has none for.
const unspecified = -1

// A requestError is an errno and its cause.
type requestError struct {
	errno
	description string
}

func (f *requestError) Error() string { return f.description }

func (e errno) because(format string, args ...any) error {
	return &requestError{e, fmt.Sprintf(format, args...)}
}

// errnoOf returns the error that stands for a refusal. As in Slurm, most have the status 500, although the request is at fault.
func errnoOf(refusal *rpc.Failure) errno {
	e := errno{unspecified, console.Wording(refusal), http.StatusInternalServerError}
	if number, known := numbers[e.text]; known {
		e.number = number
	}
	switch refusal.GetProblem() {
	case rpc.Problem_PROBLEM_INVALID_TOKEN:
		return badToken
	case rpc.Problem_PROBLEM_TOO_FREQUENT, rpc.Problem_PROBLEM_TOO_MANY_OPEN:
		return tryAgain
	case rpc.Problem_PROBLEM_UNKNOWN_JOB:
		e.status = http.StatusNotFound
	}
	return e
}

// failureOf words any error. One that comes from neither the cluster nor this package is a parser's, so the request is at fault.
func failureOf(err error) *requestError {
	if own, isOwn := errors.AsType[*requestError](err); isOwn {
		return own
	}
	if refusal := rpc.FailureOf(err); refusal != nil {
		return &requestError{errnoOf(refusal), refusal.GetMessage()}
	}
	call, fromCall := status.FromError(err)
	switch code := call.Code(); {
	case code == codes.DeadlineExceeded, code == codes.Canceled, errors.Is(err, context.DeadlineExceeded):
		return &requestError{unreachable, fmt.Sprintf("no answer from the cluster in %v; a change may have taken effect, or may yet", callTime)}
	case code == codes.Unavailable:
		return &requestError{unreachable, call.Message()}
	case code == codes.Unauthenticated:
		return &requestError{badToken, call.Message()}
	case fromCall:
		return &requestError{errnoOf(nil), call.Message()}
	}
	return &requestError{invalidQuery, parserMessage(err)}
}

// parserMessage returns a command's lines of an error as one.
func parserMessage(err error) string {
	return strings.Join(view.Each(strings.Split(err.Error(), "\n"), withoutCommandName), " ")
}

var commandName = regexp.MustCompile(`^(sbatch|scontrol|sacct): ((?i:error|fatal|warning): )?`)

func withoutCommandName(line string) string {
	return commandName.ReplaceAllString(strings.TrimSpace(line), "")
}

// addError adds an error to the answer, and returns its status.
func (c *call) addError(err error) int {
	f := failureOf(err)
	c.envelope.Errors = append(c.envelope.Errors, slurmjson.Error{Description: f.description, ErrorNumber: f.number, Error: f.text, Source: c.source()})
	return f.status
}
