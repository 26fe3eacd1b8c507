package containerspec

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// Wanted reports whether the options, which may be nil, ask for a container. Without an image or a name they only say what a
// container should be like.
func Wanted(c *rpc.Container) bool { return len(c.GetImage()) > 0 || c.GetName() != "" }

// OfStep returns a step's options with those of its job as their defaults. Either may be nil. The step's mounts and variables
// come after the job's. A step with an image of its own does not get the name of the job's container, which has another.
func OfStep(job, step *rpc.Container) *rpc.Container {
	merged := &rpc.Container{}
	if job != nil {
		proto.Merge(merged, job)
	}
	if len(step.GetImage()) > 0 && len(job.GetImage()) > 0 && !bytes.Equal(step.GetImage(), job.GetImage()) {
		merged.Name = ""
	}
	if step != nil {
		proto.Merge(merged, step)
	}
	return merged
}
