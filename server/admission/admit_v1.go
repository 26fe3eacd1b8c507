package admission

import (
	"cmp"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// firstVariantV1 is for cluster version 1, at which a job has the same settings in all of its partitions.
// It gets the first with which it could run, and only those partitions in which they hold.
func firstVariantV1(view *fsm.State, r Request, asked *rpc.JobSpec, variants []variant, now int64) (*rpc.JobSpec, *rpc.Failure) {
	var first *rpc.Failure
	for _, settings := range distinctSettings(variants) {
		spec := fsm.WithSettings(asked, settings)
		failure := checkFit(view, r, spec, now)
		if failure == nil {
			return spec, nil
		}
		first = cmp.Or(first, failure)
	}
	return nil, first
}
