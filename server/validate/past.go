package validate

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

// clockSkew is how far in the future an imported job may have ended.
const clockSkew = 10 * time.Minute

// PastJob checks a job that is to be imported. The command checks a whole dump with it before it sends any.
func PastJob(past *rpc.JobHistory, now time.Time) *rpc.Failure {
	job := past.GetJob()
	switch {
	case job.GetId() == 0 || job.Id > limits.ImportedJobID:
		return invalid.Refuse("", "its id must be between 1 and %d", uint64(limits.ImportedJobID))
	case !job.State.Finished() || job.State == rpc.JobState_JOB_STATE_REQUEUED || Enum("", job.State) != nil:
		return invalid.Refuse("", "it has not finished")
	case job.Owner.GetName() == "":
		return invalid.Refuse("", "it has no user")
	case proto.Size(past) > limits.ImportedJob:
		return TooLarge("", "its record", limits.ImportedJob)
	}
	failures := []*rpc.Failure{
		Label("the user", job.Owner.Name), Label("the group", job.Owner.Group.GetName()), pastSpec(job.Spec), pastArray(job.Array),
		Time("the eligible time", job.EligibleTime), pastSpan(job.SubmitTime, job.EndTime, now),
	}
	for i, attempt := range job.Attempts {
		failures = append(failures, pastAttempt(attempt, uint32(i+1), job.EndTime))
	}
	for i, step := range past.Steps {
		if step.JobId != job.Id || step.Attempt == 0 || int(step.Attempt) > len(job.Attempts) || i > 0 && step.Attempt < past.Steps[i-1].Attempt {
			return invalid.Refuse("", "step %d is not of one of its attempts, or is out of order", step.Number)
		}
		failures = append(failures, pastStep(step, now))
	}
	return firstFailure(failures...)
}

func firstFailure(failures ...*rpc.Failure) *rpc.Failure {
	if i := slices.IndexFunc(failures, func(f *rpc.Failure) bool { return f != nil }); i >= 0 {
		return failures[i]
	}
	return nil
}

// pastSpec allows only what Slurm's accounting records. Readers of the history rely on admission for the rest.
func pastSpec(spec *rpc.JobSpec) *rpc.Failure {
	asked := spec.GetResources()
	if asked == nil || spec.AdmittedSize == nil {
		return invalid.Refuse("", "it has no resources, or no admitted size")
	}
	allowed := &rpc.JobSpec{
		Name: spec.Name, Partitions: spec.Partitions, Account: spec.Account, Qos: spec.Qos, Comment: spec.Comment, WorkDir: spec.WorkDir,
		Allocation: spec.Allocation, AdmittedSize: spec.AdmittedSize,
		Resources: &rpc.Resources{
			MinNodes: asked.MinNodes, Tasks: asked.Tasks, Memory: asked.Memory, Gpus: asked.Gpus, GpusPerNode: asked.GpusPerNode, GpuType: asked.GpuType,
			Constraint: asked.Constraint, Licenses: asked.Licenses, TimeLimit: asked.TimeLimit, Reservation: asked.Reservation,
		},
	}
	if proto.Size(allowed) != proto.Size(spec) {
		return invalid.Refuse("", "its spec has a field that cannot be imported")
	}
	failures := []*rpc.Failure{
		Label("the name", spec.Name), Label("the account", spec.Account), Label("the QOS", spec.Qos), Label("the comment", spec.Comment),
		Label("the constraint", asked.Constraint), Label("the reservation", asked.Reservation), Label("the type of GPU", asked.GpuType),
		Count("the number of nodes", asked.MinNodes), Count("the number of CPUs", asked.Tasks), Count("the number of GPUs", max(asked.Gpus, asked.GpusPerNode)),
		Duration("the time limit", asked.TimeLimit),
	}
	for _, partition := range spec.Partitions {
		failures = append(failures, Label("the partition", partition))
	}
	for _, license := range asked.Licenses {
		failures = append(failures, Label("a licence", license.Name), Count("the number of licences", license.Count))
	}
	return firstFailure(failures...)
}

func pastArray(array *rpc.ArrayInfo) *rpc.Failure {
	if array == nil {
		return nil
	}
	normal, err := taskset.Normalize(array.Tasks)
	same := err == nil && slices.EqualFunc(normal, array.Tasks, func(a, b *rpc.TaskRange) bool { return proto.Equal(a, b) })
	if !same || len(normal) == 0 || array.JobId == 0 || array.JobId > limits.ImportedJobID || array.Span == nil {
		return invalid.Refuse("", "its array's id or indexes are not valid")
	}
	return nil
}

func pastSpan(start, end *timestamppb.Timestamp, now time.Time) *rpc.Failure {
	switch {
	case start == nil || end == nil:
		return invalid.Refuse("", "it lacks a start or an end")
	case end.AsTime().Before(start.AsTime()):
		return invalid.Refuse("", "it ends before it begins")
	case end.AsTime().After(now.Add(clockSkew)):
		return invalid.Refuse("", "it ends in the future, at %s; is the time zone right?", end.AsTime().Format(time.RFC3339))
	}
	return firstFailure(Time("the start", start), Time("the end", end))
}

func pastAttempt(attempt *rpc.Attempt, number uint32, jobEnd *timestamppb.Timestamp) *rpc.Failure {
	switch {
	case attempt.Number != number || attempt.Account == nil || attempt.Qos == nil:
		return invalid.Refuse("", "attempt %d has another number, no account or no QOS", number)
	case attempt.ChargedSeconds != 0 || attempt.ChargeTerms != nil:
		return invalid.Refuse("", "attempt %d says how it was charged, which is for the cluster to say", number)
	case len(attempt.Resizes) > 0:
		return invalid.Refuse("", "attempt %d has resizes; give each size as an attempt of its own", number)
	case slices.ContainsFunc(attempt.TypedGpus, func(t *rpc.Tres) bool { return !strings.HasPrefix(t.Name, rpc.TresGPU+":") || t.Count > limits.Count }):
		return invalid.Refuse("", "attempt %d has a type or a number of GPUs that is not valid", number)
	case len(attempt.Allocations) == 0 || len(attempt.Allocations) > limits.Hosts:
		return invalid.Refuse("", "an attempt has between 1 and %d nodes", limits.Hosts)
	case attempt.BillingThousandths > limits.Billing:
		return invalid.Refuse("", "its billing may be at most %d", limits.Billing/1000)
	case attempt.EndTime.AsTime().After(jobEnd.AsTime()):
		return invalid.Refuse("", "attempt %d ends after the job", number)
	}
	for _, held := range attempt.Allocations {
		if held.Node == "" || len(held.Node) > limits.Label || held.Cpus > limits.CPUsPerNode || held.MemoryMb > limits.MemoryPerNode ||
			slices.ContainsFunc(held.GpuIndexes, func(index uint32) bool { return index >= limits.GPUsPerNode }) {
			return invalid.Refuse("", "node %.64q cannot have held %d CPUs, %d MiB and %d GPUs", held.Node, held.Cpus, held.MemoryMb, len(held.GpuIndexes))
		}
	}
	return firstFailure(
		pastSpan(attempt.StartTime, attempt.EndTime, jobEnd.AsTime()), Duration("the time limit", attempt.TimeLimit), Enum("the outcome", attempt.Outcome),
		Enum("the cause", attempt.Cause), Label("the partition", attempt.Partition), Label("the account", attempt.GetAccount()), Label("the QOS", attempt.GetQos()))
}

func pastStep(step *rpc.Step, now time.Time) *rpc.Failure {
	if _, err := hostlist.Expand(step.Nodes); err != nil {
		return invalid.Refuse("", "step %d: %v", step.Number, err)
	}
	return firstFailure(pastSpan(step.StartTime, step.EndTime, now), Label("a step's name", step.Name), Enum("a step's state", step.State))
}
