package client

import (
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// callAnyVersion makes a call. A leader that knows only cluster version 1 refuses a listing's newer options. They only
// make the answer shorter, so the call is then made again without them.
func callAnyVersion(call func(request, reply any) error, request, reply any) error {
	err := call(request, reply)
	if failure := rpc.FailureOf(err); failure.GetProblem() != rpc.Problem_PROBLEM_INVALID_VALUE || failure.GetField() != "" {
		return err
	}
	if jobs, ok := request.(*rpc.ListJobsRequest); ok && jobs.GetShareSpecs() {
		jobs = proto.CloneOf(jobs)
		jobs.ShareSpecs = false
		return call(jobs, reply)
	}
	if past, ok := request.(*rpc.ListHistoryRequest); ok && (past.GetShareSpecs() || past.GetBrief()) {
		past = proto.CloneOf(past)
		past.ShareSpecs, past.Brief = false, false
		return call(past, reply)
	}
	return err
}
