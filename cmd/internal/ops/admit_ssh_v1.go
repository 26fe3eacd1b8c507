package ops

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// startedByVersion1 reports whether a call to Adopt failed because the job's keeper is from the release that had none. Such a
// job lets its owner in as it did then, outside its limits.
func startedByVersion1(err error) bool { return status.Code(err) == codes.Unimplemented }
