package sacctdump

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

func timestamp(seconds int64) *timestamppb.Timestamp {
	if seconds == 0 {
		return nil
	}
	return &timestamppb.Timestamp{Seconds: seconds}
}

func duration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

// build makes a finished job of its rows.
func (js *Jobs) build(j job) *rpc.JobHistory {
	last := j.last()
	out := &rpc.Job{
		Id: last.id, Spec: last.spec(), State: last.state, CancelledByUid: last.cancelledBy,
		Owner:      &rpc.User{Uid: last.uid, Name: last.user, Group: &rpc.Group{Gid: last.gid, Name: last.group}},
		SubmitTime: timestamp(j.runs[0].submit), EligibleTime: timestamp(last.eligible), EndTime: timestamp(last.end),
	}
	if array := js.arrayOf(j); array != nil {
		out.Array = &rpc.ArrayInfo{JobId: last.arrayID, Tasks: last.tasks.Tasks, Throttle: array.Throttle, Count: array.Count, Span: array.Span}
	}
	for _, r := range j.runs {
		if r.start == 0 {
			continue
		}
		attempt := r.attempt(uint32(len(out.Attempts) + 1))
		if r != last {
			attempt.Cause = rpc.RequeueCauseOf(r.state)
			attempt.EndTime.Seconds = max(min(r.end, last.end), r.start)
		}
		if len(j.steps) == 0 && r.userTime+r.systemTime > 0 {
			attempt.Usage, out.Spec.Allocation = r.usage(), false // Only a script can stand for the steps that the dump lacks.
		}
		out.Attempts = append(out.Attempts, attempt)
	}
	past := &rpc.JobHistory{Job: out}
	if len(out.Attempts) > 0 {
		addSteps(past, j.steps)
	}
	return past
}

// spec returns a request for as much as the run held or, if it never started, asked for.
func (r *run) spec() *rpc.JobSpec {
	s := r.asked
	if r.start != 0 {
		s = r.held
		s.nodes = uint32(len(r.nodeNames()))
	}
	s.nodes = max(s.nodes, 1)
	s.cpus = max(s.cpus, s.nodes)
	resources := &rpc.Resources{
		MinNodes: s.nodes, Tasks: s.cpus, Gpus: s.gpus, GpuType: r.asked.gpuType(), Licenses: s.licenses,
		Constraint: r.constraint, Reservation: r.reservation, TimeLimit: duration(r.limit),
	}
	if s.gpus%s.nodes == 0 {
		resources.Gpus, resources.GpusPerNode = 0, s.gpus/s.nodes
	}
	switch {
	case s.memoryMB == 0:
	case s.nodes > 1 && s.memoryMB%uint64(s.cpus) == 0:
		resources.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: s.memoryMB / uint64(s.cpus)}
	default:
		resources.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: max(s.memoryMB/uint64(s.nodes), 1)}
	}
	return &rpc.JobSpec{
		Name: r.name, Account: r.account, Qos: r.qos, Comment: r.comment, WorkDir: []byte(r.workDir), Resources: resources,
		Partitions: strings.FieldsFunc(r.partition, func(c rune) bool { return c == ',' }),
		AdmittedSize: &rpc.AdmittedSize{
			Nodes: s.nodes, Tasks: s.cpus, Cpus: s.cpus, MemoryMb: s.memoryMB, Gpus: s.gpus, TimeLimit: resources.TimeLimit, BillingThousandths: 1000 * s.billing,
		},
		Allocation: true, // until a step shows that it had a script
	}
}

// nodeNames returns the nodes that a row held. A dump without NodeList has only their number.
func (r *record) nodeNames() []string {
	list := r.nodes
	if list == "" {
		list = fmt.Sprintf("unknown[1-%d]", min(max(r.held.nodes, 1), limits.Hosts))
	}
	names, _ := hostlist.Expand(list) // It was checked when it was read.
	return names
}

// attempt returns the attempt of a run that started. Slurm records only what it held in all, which is divided evenly among its nodes.
func (r *run) attempt(number uint32) *rpc.Attempt {
	partition, _, _ := strings.Cut(r.partition, ",")
	attempt := &rpc.Attempt{
		Number: number, Partition: partition, Account: &r.account, Qos: &r.qos,
		StartTime: timestamp(r.start), EndTime: timestamp(r.end), TimeLimit: duration(r.limit),
		Outcome: r.state, ExitCode: r.exitCode, ExitSignal: r.exitSignal, BillingThousandths: 1000 * r.held.billing, TypedGpus: r.held.typedGPUs,
	}
	names := r.nodeNames()
	for i, name := range names {
		share := func(total uint64) uint64 { return (total + uint64(len(names)-1-i)) / uint64(len(names)) }
		cpus := uint32(share(uint64(r.held.cpus)))
		held := &rpc.Allocation{Node: name, Tasks: cpus, Cpus: cpus, MemoryMb: share(r.held.memoryMB)}
		for index := range uint32(min(share(uint64(r.held.gpus)), limits.GPUsPerNode+1)) {
			held.GpuIndexes = append(held.GpuIndexes, index)
		}
		attempt.Allocations = append(attempt.Allocations, held)
	}
	return attempt
}

func (r *record) usage() *rpc.Usage {
	return &rpc.Usage{UserTime: duration(r.userTime), SystemTime: duration(r.systemTime)}
}

func (s *step) usage() *rpc.Usage {
	usage := s.record.usage()
	usage.PeakMemoryBytes, usage.TotalMemoryBytes = s.maxRSS, max(cmp.Or(s.sumRSS, s.maxRSS*uint64(s.tasks)), s.maxRSS)
	return usage
}

// addSteps gives each step to the last attempt that had started by its start. The script's row goes into the attempt
// itself. Quorate has no steps like extern and interactive, and those are dropped.
func addSteps(past *rpc.JobHistory, steps []*step) {
	type key struct{ attempt, number uint32 }
	job, kept := past.Job, map[key]*rpc.Step{}
	for _, s := range steps {
		after, _ := slices.BinarySearchFunc(job.Attempts, s.start+1, func(a *rpc.Attempt, t int64) int { return cmp.Compare(a.StartTime.Seconds, t) })
		attempt := job.Attempts[max(after, 1)-1]
		number, err := strconv.ParseUint(strings.Split(s.label, "+")[0], 10, 32)
		at := key{attempt.Number, uint32(number)}
		switch {
		case strings.EqualFold(s.label, "batch") && (s.end != 0 || attempt.Usage == nil):
			job.Spec.Allocation, attempt.Usage = false, s.usage()
			if attempt.Outcome != rpc.JobState_JOB_STATE_FAILED {
				attempt.ExitCode, attempt.ExitSignal = s.exitCode, s.exitSignal
			}
		case err != nil || s.start == 0:
		case kept[at] == nil && len(kept) < limits.Steps, kept[at] != nil && s.end != 0:
			kept[at] = s.build(attempt, at.number)
		}
	}
	for _, s := range kept {
		past.Steps = append(past.Steps, s)
	}
	slices.SortFunc(past.Steps, func(a, b *rpc.Step) int {
		return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.Number, b.Number))
	})
}

func (s *step) build(attempt *rpc.Attempt, number uint32) *rpc.Step {
	out := &rpc.Step{
		JobId: s.id, Attempt: attempt.Number, Number: number, Name: s.name, State: s.state, Nodes: s.nodes,
		Totals: &rpc.Totals{
			Nodes: max(uint32(hostlist.Count(s.nodes)), s.held.nodes), Tasks: s.tasks, Cpus: s.held.cpus, MemoryMb: s.held.memoryMB, Gpus: s.held.gpus,
		},
		StartTime: timestamp(s.start), EndTime: timestamp(cmp.Or(s.end, max(s.start, attempt.EndTime.Seconds))),
		ExitCode: s.exitCode, ExitSignal: s.exitSignal, Usage: s.usage(),
	}
	if !s.isFinal() {
		out.State = rpc.JobState_JOB_STATE_CANCELLED
	}
	return out
}
