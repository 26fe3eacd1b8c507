package rpc

import (
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Refuse returns a Failure of this kind. The field may be empty.
func (p Problem) Refuse(field, format string, args ...any) *Failure {
	return &Failure{Problem: p, Field: field, Message: fmt.Sprintf(format, args...)}
}

// Err returns the failure as a gRPC status error, or nil for a nil Failure. The status carries the
// Failure as a detail, and a google.rpc.BadRequest as well if a field is at fault.
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	plain := status.New(f.GetProblem().code(), f.GetMessage())
	detailed, err := plain.WithDetails(f)
	if err == nil && f.GetField() != "" {
		detailed, err = detailed.WithDetails(&errdetails.BadRequest{
			FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: f.GetField(), Description: f.GetMessage()}},
		})
	}
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

// FailureOf returns the refusal that a call's error carries. It returns nil for any other error,
// such as one from the network.
func FailureOf(err error) *Failure {
	var carrier interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &carrier) {
		return nil
	}
	for _, detail := range carrier.GRPCStatus().Details() {
		if failure, ok := detail.(*Failure); ok {
			return failure
		}
	}
	return nil
}

func (p Problem) code() codes.Code {
	switch p {
	case Problem_PROBLEM_UNSPECIFIED:
		return codes.Internal
	case Problem_PROBLEM_CURSOR_EXPIRED:
		return codes.OutOfRange
	case Problem_PROBLEM_INVALID_TOKEN:
		return codes.Unauthenticated
	case Problem_PROBLEM_TOO_LARGE, Problem_PROBLEM_TOO_FREQUENT, Problem_PROBLEM_TOO_MANY_OPEN:
		return codes.ResourceExhausted
	case Problem_PROBLEM_NOT_PERMITTED:
		return codes.PermissionDenied
	case Problem_PROBLEM_UNKNOWN_JOB:
		return codes.NotFound
	case Problem_PROBLEM_CONFLICT:
		return codes.Aborted
	case Problem_PROBLEM_JOB_FINISHED, Problem_PROBLEM_JOB_PENDING, Problem_PROBLEM_NOT_REQUEUEABLE,
		Problem_PROBLEM_INVALID_NODE_STATE, Problem_PROBLEM_NODES_BUSY, Problem_PROBLEM_OVER_LIMIT,
		Problem_PROBLEM_CRON_JOB, Problem_PROBLEM_IN_USE, Problem_PROBLEM_JOB_STARTED, Problem_PROBLEM_PARTITION_CLOSED, Problem_PROBLEM_CLUSTER_NOT_READY:
		return codes.FailedPrecondition
	default:
		return codes.InvalidArgument
	}
}
