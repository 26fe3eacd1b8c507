package api

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/validate"
)

// normalizeFilter is normalizeAnyFilter for a filter of present jobs, whose nodes and users must exist.
func (s *Server) normalizeFilter(ctx context.Context, view *fsm.State, filter *rpc.JobFilter) error {
	if err := normalizeAnyFilter(view, filter); err != nil {
		return err
	}
	if _, failure := validate.Nodes(view, "filter.nodes", filter.GetNodes()); failure != nil {
		return failure.Err()
	}
	if len(filter.GetUsers()) == 0 {
		return nil
	}
	var err error
	filter.Users, err = s.ownersNamed(ctx, view, "filter.users", filter.Users)
	return err
}

// normalizeAnyFilter checks a filter, which may be nil, and puts it in the form that fsm.Select needs.
func normalizeAnyFilter(view *fsm.State, filter *rpc.JobFilter) error {
	if filter == nil {
		return nil
	}
	if proto.Size(filter) > limits.Spec {
		return validate.TooLarge("filter", "the filter", limits.Spec).Err()
	}
	for _, state := range filter.GetStates() {
		if failure := validate.Enum("filter.states", state); failure != nil {
			return failure.Err()
		}
	}
	if failure := normalizeRefs(filter.Jobs); failure != nil {
		return failure.Err()
	}
	if _, err := hostlist.Expand(filter.GetNodes()); err != nil {
		return rpc.Problem_PROBLEM_UNKNOWN_NODE.Refuse("filter.nodes", "%v", err).Err()
	}
	catalog := view.Accounts()
	filter.Accounts = withSpellings(filter.Accounts, catalog.All.Accounts, catalog.Account)
	filter.Qos = withSpellings(filter.Qos, catalog.All.Qos, catalog.Qos)
	return nil
}

// normalizeRefs puts the tasks of each reference in order. A few strided ranges that overlap may stand for a million
// that do not, so it bounds what all the references come to.
func normalizeRefs(refs []*rpc.JobRef) *rpc.Failure {
	const field, mostTangle = "filter.jobs", 16 * limits.ArrayIndex
	tooTangled := rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "too many of the ranges of tasks overlap; name them in separate calls")
	byArray, tangle := map[uint64][]*rpc.TaskRange{}, int64(0)
	for _, ref := range refs {
		if len(ref.Tasks) > 0 {
			byArray[ref.Id] = append(byArray[ref.Id], ref.Tasks...)
			tangle += taskset.Tangle(ref.Tasks)
		}
	}
	ranges := 0
	for _, tasks := range byArray {
		if tangle += taskset.Tangle(tasks); tangle > mostTangle {
			return tooTangled
		}
		set, err := taskset.Normalize(tasks)
		if err != nil {
			return rpc.Problem_PROBLEM_INVALID_ARRAY.Refuse(field, "%v", err)
		}
		if ranges += len(set); ranges > limits.NamedRanges {
			return tooTangled
		}
	}
	ranges = 0
	for _, ref := range refs {
		ref.Tasks, _ = taskset.Normalize(ref.Tasks) // They are valid, as their union is.
		if ranges += len(ref.Tasks); ranges > limits.NamedRanges {
			return tooTangled
		}
	}
	return nil
}

type named interface {
	*rpc.Account | *rpc.Qos
	GetName() string
}

// withSpellings adds the known names that differ from an unknown one only in letter case, since a job
// that named it so was filed under one of those.
func withSpellings[T named](names []string, known []T, find func(string) T) []string {
	unknown := map[string]bool{}
	for _, name := range names {
		if find(name) == nil {
			unknown[strings.ToLower(name)] = true
		}
	}
	if len(unknown) == 0 {
		return names
	}
	for _, item := range known {
		if unknown[strings.ToLower(item.GetName())] {
			names = append(names, item.GetName())
		}
	}
	return names
}

// findJob returns the job that a reference names. Of an array's records it prefers one that waits.
func (s *Server) findJob(ctx context.Context, view *fsm.State, ref *rpc.JobRef) (*fsm.Job, error) {
	if ref == nil {
		return nil, invalid.Refuse("job", "no job is named").Err()
	}
	filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}
	if err := s.normalizeFilter(ctx, view, filter); err != nil {
		return nil, err
	}
	var found *fsm.Job
	for match := range callOf(ctx).visibleJobs(view, filter, 0) {
		if match.Job.State == rpc.JobState_JOB_STATE_PENDING {
			return match.Job, nil
		}
		if found == nil || found.State.Finished() && !match.Job.State.Finished() {
			found = match.Job
		}
	}
	if found == nil {
		return nil, unknownJob(ref.Id)
	}
	return found, nil
}

func unknownJob(id uint64) error {
	return rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "there is no job %d, or no such task of it, in the queue", id).Err()
}

// targetOf returns the job that a dependency names.
func targetOf(condition *rpc.Dependency) *rpc.JobRef {
	ref := &rpc.JobRef{Id: condition.JobId}
	if condition.Task != nil {
		ref.Tasks = taskset.One(*condition.Task)
	}
	return ref
}
