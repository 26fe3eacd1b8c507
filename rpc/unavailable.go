package rpc

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The google.rpc.ErrorInfo of an UNAVAILABLE call that surely changed nothing.
const (
	errorDomain       = "quorate"
	nothingDoneReason = "NOTHING_DONE"
)

// MarkNothingDone adds to an UNAVAILABLE error that the call surely changed nothing, so that its
// client may give up with no doubt of the outcome. Any other error, or nil, comes back as it is.
func MarkNothingDone(err error) error {
	if status.Code(err) != codes.Unavailable || NothingDone(err) {
		return err
	}
	marked, encodeErr := status.Convert(err).WithDetails(&errdetails.ErrorInfo{Domain: errorDomain, Reason: nothingDoneReason})
	if encodeErr != nil {
		return err
	}
	return marked.Err()
}

// NothingDone reports whether an error carries the mark of MarkNothingDone. A call that is UNAVAILABLE
// without it may have taken effect, or may yet.
func NothingDone(err error) bool {
	for _, detail := range status.Convert(err).Details() {
		info, ok := detail.(*errdetails.ErrorInfo)
		if ok && info.Domain == errorDomain && info.Reason == nothingDoneReason {
			return true
		}
	}
	return false
}
