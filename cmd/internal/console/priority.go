package console

import "github.com/quorate/quorate/rpc"

// DropRefusedPriority takes the priority out of a job whose submission was refused for it, and warns. It reports whether it did, and
// so whether to submit again. Portals such as Open OnDemand give --priority whoever the user is.
func (c *Console) DropRefusedPriority(spec *rpc.JobSpec, err error) bool {
	failure := rpc.FailureOf(err)
	if spec.GetPriority() == 0 || failure.GetField() != rpc.FieldPriority {
		return false
	}
	c.Notef("warning: the job gets its computed priority: %s", failure.GetMessage())
	spec.Priority = 0
	return true
}
