package validate

import (
	"bytes"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/suggest"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/containerspec"
	"github.com/quorate/quorate/rpc/limits"
)

const invalid = rpc.Problem_PROBLEM_INVALID_VALUE

// lastSignal is SIGRTMAX on Linux.
const lastSignal = 64

// TooLarge refuses something that is longer than a limit.
func TooLarge(field, what string, limit int) *rpc.Failure {
	return rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "%s is longer than the limit of %d bytes", what, limit)
}

// Label checks a short text.
func Label(field, value string) *rpc.Failure {
	if len(value) > limits.Label {
		return TooLarge(field, field, limits.Label)
	}
	return NoNUL(field, []byte(value))
}

// NoNUL checks values that become arguments, paths or variables.
func NoNUL(field string, values ...[]byte) *rpc.Failure {
	for _, value := range values {
		if bytes.IndexByte(value, 0) >= 0 {
			return invalid.Refuse(field, "%s holds a NUL byte", field)
		}
	}
	return nil
}

// Count checks a number of nodes, tasks or the like.
func Count(field string, value uint32) *rpc.Failure {
	if value > limits.Count {
		return invalid.Refuse(field, "%s is %d, and may be at most %d", field, value, limits.Count)
	}
	return nil
}

// Duration checks a length of time, which may be nil.
func Duration(field string, d *durationpb.Duration) *rpc.Failure {
	if d != nil && (!d.IsValid() || d.AsDuration() < 0 || d.AsDuration() > limits.Duration) {
		return invalid.Refuse(field, "%s must be between 0 and %s", field, units.FormatDuration(limits.Duration))
	}
	return nil
}

// Time checks a time, which may be nil.
func Time(field string, t *timestamppb.Timestamp) *rpc.Failure {
	if t != nil && (!t.IsValid() || !t.AsTime().After(time.Unix(0, 0)) || t.AsTime().Year() > limits.Year) {
		return invalid.Refuse(field, "%s must lie between 1970 and %d", field, limits.Year)
	}
	return nil
}

// Enum refuses a value that this release does not know.
func Enum(field string, value protoreflect.Enum) *rpc.Failure {
	if value.Descriptor().Values().ByNumber(value.Number()) == nil {
		return invalid.Refuse(field, "%d is not a %s", value.Number(), value.Descriptor().Name())
	}
	return nil
}

// Signal checks a signal and its target.
func Signal(field string, signal *rpc.Signal) *rpc.Failure {
	if number := signal.GetNumber(); number < 1 || number > lastSignal {
		return invalid.Refuse(field, "a signal's number is between 1 and %d, not %d", lastSignal, number)
	}
	return Enum(field+".target", signal.Target)
}

// Nodes expands a host list whose nodes must all exist.
func Nodes(view *fsm.State, field, list string) ([]string, *rpc.Failure) {
	const problem = rpc.Problem_PROBLEM_UNKNOWN_NODE
	names, err := hostlist.Expand(list)
	if err != nil {
		return nil, problem.Refuse(field, "%v", err)
	}
	for _, name := range names {
		if view.Layout().Machine(name) == nil {
			return nil, problem.Refuse(field, "there is no node %s", name)
		}
	}
	return names, nil
}

// Partition returns the partition of this name, or the default one for "".
func Partition(view *fsm.State, field, name string) (*layout.Partition, *rpc.Failure) {
	if partition := view.Layout().Partition(name); partition != nil {
		return partition, nil
	}
	failure := rpc.Problem_PROBLEM_UNKNOWN_PARTITION.Refuse(field, "there is no partition %.64s", name)
	if slices.Contains(view.Config().GetPrivateData(), rpc.PrivateData_PRIVATE_DATA_PARTITIONS) {
		return nil, failure
	}
	var names []string
	for _, partition := range view.Layout().Partitions {
		names = append(names, partition.Name)
	}
	if nearest := suggest.Nearest(name[:min(len(name), 64)], names); nearest != "" {
		failure.Message += "; did you mean " + nearest + "?"
	}
	return nil, failure
}

// Container checks a job's container, which may be nil.
func Container(field string, c *rpc.Container) *rpc.Failure {
	if proto.Size(c) > containerspec.MaxSize {
		return TooLarge(field, "the text of the container's options", containerspec.MaxSize)
	}
	if err := containerspec.Check(c); err != nil {
		return invalid.Refuse(field, "%v", err)
	}
	return nil
}
