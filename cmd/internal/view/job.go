package view

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// Null is how Slurm writes text that is not set.
const Null = "(null)"

// OrNull returns s, or Null if it is empty.
func OrNull(s string) string { return cmp.Or(s, Null) }

// Job is a job, or one of the waiting tasks that it stands for.
type Job struct {
	*rpc.Job
	Style *Style
	task  int64 // the one index that is meant, or -1
}

// NewJob returns the view of a whole Job.
func NewJob(job *rpc.Job, style *Style) Job {
	j := Job{job, style, -1}
	if tasks := job.GetArray().GetTasks(); len(tasks) == 1 && tasks[0].GetFirst() == tasks[0].GetLast() {
		j.task = int64(tasks[0].GetFirst())
	}
	return j
}

// SplitTasks returns the jobs with a row for each task of an array.
func SplitTasks(jobs []Job) []Job {
	split := make([]Job, 0, len(jobs))
	for _, job := range jobs {
		if job.GetArray() == nil {
			split = append(split, job)
		}
		for task := range taskset.All(job.GetArray().GetTasks()) {
			job.task = int64(task)
			split = append(split, job)
		}
	}
	return split
}

// Resources returns what the job asked for.
func (j Job) Resources() *rpc.Resources { return j.GetSpec().GetResources() }

// Pending reports whether the job waits.
func (j Job) Pending() bool { return j.GetState() == rpc.JobState_JOB_STATE_PENDING }

// ShownState returns the job's state as Slurm's commands print it, in which SPECIAL_EXIT takes the place of PENDING.
func (j Job) ShownState() rpc.JobState {
	if j.GetSpecialExit() {
		return rpc.JobState_JOB_STATE_SPECIAL_EXIT
	}
	return j.GetState()
}

// ArrayID returns the id that the job's submission printed.
func (j Job) ArrayID() uint64 { return cmp.Or(j.GetArray().GetJobId(), j.GetId()) }

// OneTask reports whether the row is a single task of an array.
func (j Job) OneTask() bool { return j.task >= 0 }

// FirstTask returns the lowest index that the row stands for, or zero outside an array.
func (j Job) FirstTask() int64 {
	if tasks := j.GetArray().GetTasks(); j.task < 0 && len(tasks) > 0 {
		return int64(tasks[0].GetFirst())
	}
	return max(j.task, 0)
}

// Tasks returns the row's indexes, such as 3 or 1-9%2, or "" outside an array.
func (j Job) Tasks() string {
	if j.task >= 0 {
		return strconv.FormatInt(j.task, 10)
	}
	text := taskset.Format(j.GetArray().GetTasks())
	if throttle := j.GetArray().GetThrottle(); throttle > 0 {
		text += "%" + strconv.Itoa(int(throttle))
	}
	return text
}

// Label returns the id as users write it: 7, 7_3 or 7_[1-9%2].
func (j Job) Label() string {
	id := strconv.FormatUint(j.ArrayID(), 10)
	switch {
	case j.GetArray() == nil:
		return id
	case j.task >= 0:
		return id + "_" + j.Tasks()
	}
	return id + "_[" + j.Tasks() + "]"
}

// latest returns the job's latest attempt, or nil.
func (j Job) latest() *rpc.Attempt {
	if attempts := j.GetAttempts(); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

// Current returns the attempt that runs, or that ended the job, or nil.
func (j Job) Current() *rpc.Attempt {
	if j.Pending() || j.GetNodes() == "" {
		return nil
	}
	return j.latest()
}

// Restarts counts the times that the job went back to the queue.
func (j Job) Restarts() uint32 {
	if current := j.Current(); current != nil {
		return max(current.GetNumber(), 1) - 1
	}
	return j.latest().GetNumber()
}

// Partition returns where the job runs, or all the partitions that it waits in.
func (j Job) Partition() string {
	if current := j.Current(); current != nil {
		return current.GetPartition()
	}
	return strings.Join(j.GetSpec().GetPartitions(), ",")
}

// BatchHost returns the node that the script runs on, or "".
func (j Job) BatchHost() string {
	if allocations := j.Current().GetAllocations(); len(allocations) > 0 {
		return allocations[0].GetNode()
	}
	return ""
}

// BatchFlag returns 1 for a job with a script, and 0 for an allocation.
func (j Job) BatchFlag() int {
	if j.GetSpec().GetAllocation() {
		return 0
	}
	return 1
}

// Exit returns the script's status and the signal that killed it.
func (j Job) Exit() (code, signal uint32) {
	if j.GetReason() == rpc.JobReason_JOB_REASON_JOB_LAUNCH_FAILURE && j.Current().GetExitCode() == 0 {
		return 0, neverRan
	}
	if j.GetState() == rpc.JobState_JOB_STATE_OUT_OF_MEMORY {
		return 0, outOfMemory
	}
	return j.Current().GetExitCode(), j.Current().GetExitSignal()
}

// Slurm gives these in place of a signal, since tools would take 0:0 for success.
const neverRan, outOfMemory = 53, 125

// ExitCode writes the two, as in 0:9.
func (j Job) ExitCode() string {
	code, signal := j.Exit()
	return fmt.Sprintf("%d:%d", code, signal)
}

// Eligible returns from when only resources keep the job waiting, or nil if that is not known.
func (j Job) Eligible() *timestamppb.Timestamp {
	if begin := j.GetSpec().GetBeginTime(); j.GetEligibleTime() == nil && begin.AsTime().After(j.Style.Now) {
		return begin
	}
	return j.GetEligibleTime()
}

// Allocations returns what the job holds or held on each of its nodes, without those that it has lost or given up.
func (j Job) Allocations() []*rpc.Allocation {
	all := j.Current().GetAllocations()
	if len(all) <= int(j.GetTotals().GetNodes()) {
		return all
	}
	names, _ := hostlist.Expand(j.GetNodes()) // the cluster has written it
	slices.Sort(names)
	return slices.DeleteFunc(slices.Clone(all), func(a *rpc.Allocation) bool {
		_, kept := slices.BinarySearch(names, a.GetNode())
		return !kept
	})
}

// Elapsed returns how long the job has run.
func (j Job) Elapsed() time.Duration {
	current := j.Current()
	if current == nil {
		return 0
	}
	end := j.Style.Now
	if current.GetEndTime() != nil {
		end = current.GetEndTime().AsTime()
	}
	return max(end.Sub(current.GetStartTime().AsTime()), 0).Truncate(time.Second)
}

// Unlimited stands for a duration that has no limit.
const Unlimited = time.Duration(math.MaxInt64)

// Limit returns the time limit in force, or Unlimited.
func (j Job) Limit() time.Duration { return cmp.Or(j.GetTimeLimit().AsDuration(), Unlimited) }

// Left returns what remains of the time limit, or Unlimited.
func (j Job) Left() time.Duration {
	if j.Limit() == Unlimited {
		return Unlimited
	}
	return max(j.Limit()-j.Elapsed(), 0)
}

// Duration writes a duration with format, unless it is Unlimited.
func Duration(d time.Duration, format func(time.Duration) string) string {
	if d == Unlimited {
		return "UNLIMITED"
	}
	return format(d)
}

// Dependency returns the conditions that the job still waits for.
func (j Job) Dependency() string { return notation.FormatDependencies(j.GetSpec().GetDependencies()) }

// Command returns the script's path and its arguments.
func (j Job) Command() string {
	words := []string{string(j.GetSpec().GetCommand())}
	for _, argument := range j.GetSpec().GetArguments() {
		words = append(words, string(argument))
	}
	return strings.Join(words, " ")
}

// Licenses returns the licences as --licenses takes them.
func Licenses(licenses []*rpc.License) string {
	items := make([]string, len(licenses))
	for i, license := range licenses {
		items[i] = license.GetName() + ":" + strconv.Itoa(int(license.GetCount()))
	}
	return strings.Join(items, ",")
}

// Size writes an amount of memory.
func (s *Style) Size(mib uint64) string {
	switch {
	case mib == 0:
		return "0"
	case s.NoConvert:
		return strconv.FormatUint(mib, 10) + "M"
	}
	return units.FormatMiB(mib)
}

// MinMemory returns the MiB that the job needs for each CPU, or else on each node.
func (j Job) MinMemory() (mib uint64, perCPU bool) {
	switch memory := j.Resources().GetMemory().(type) {
	case *rpc.Resources_MemoryPerNodeMb:
		return memory.MemoryPerNodeMb, false
	case *rpc.Resources_MemoryPerCpuMb:
		return memory.MemoryPerCpuMb, true
	}
	return j.GetTotals().GetMemoryMb() / uint64(max(j.GetTotals().GetNodes(), 1)), false
}

// MinCPUs returns the fewest CPUs that the job can use on a node.
func (j Job) MinCPUs() uint32 {
	r := j.Resources()
	tasks := max(r.GetTasksPerNode(), 1)
	if r.GetOvercommit() {
		tasks = 1
	}
	return max(r.GetMinCpusPerNode(), max(r.GetCpusPerTask(), 1)*tasks)
}

// Contiguous returns 1 if the job's nodes must follow one another, or else 0.
func (j Job) Contiguous() uint32 {
	if j.Resources().GetContiguous() {
		return 1
	}
	return 0
}

// OverSubscribe returns Slurm's word for whether the job shares its nodes.
func (j Job) OverSubscribe() string {
	if j.Resources().GetExclusive() {
		return "NO"
	}
	if j.Resources().GetExclusiveUser() {
		return "USER"
	}
	return "OK"
}

// TRES lists resources that cost so many thousandths each second, as in cpu=2,mem=4G,node=1,billing=2.
func (s *Style) TRES(t *rpc.Totals, billing uint64) string {
	return s.tres(t, ",billing="+strconv.FormatUint(billing/1000, 10))
}

// StepTRES lists the resources of a step, which is not billed.
func (s *Style) StepTRES(t *rpc.Totals) string { return s.tres(t, "") }

func (s *Style) tres(t *rpc.Totals, billing string) string {
	text := fmt.Sprintf("cpu=%d,mem=%s,node=%d%s", t.GetCpus(), s.Size(t.GetMemoryMb()), t.GetNodes(), billing)
	if t.GetGpus() > 0 {
		text += ",gres/gpu=" + strconv.Itoa(int(t.GetGpus()))
	}
	return text
}

// TRES lists the resources of the job at a size.
func (j Job) TRES(t *rpc.Totals) string {
	attempt := j.Current().Final()
	if attempt == nil {
		return j.Style.TRES(t, j.GetLeastBillingThousandths())
	}
	text := j.Style.TRES(t, attempt.BillingThousandths)
	for _, typed := range attempt.TypedGpus {
		text += fmt.Sprintf(",%s=%d", typed.Name, typed.Count)
	}
	return text
}

// GPUs writes a number of the job's GPUs, as in gres/gpu:a100:2, or "" for none.
func (j Job) GPUs(count uint64) string {
	if count == 0 {
		return ""
	}
	return "gres/" + gres(j.Resources().GetGpuType(), count)
}

// GresPerNode returns the GPUs and the other generic resources that the job asks for on each node, as Slurm writes them.
func (j Job) GresPerNode() string {
	items := []string{j.GPUs(uint64(j.Resources().GetGpusPerNode()))}
	for _, other := range j.Resources().GetGres() {
		items = append(items, "gres/"+strings.TrimSuffix(other.GetName()+":"+other.GetType(), ":")+":"+units.FormatCount(other.GetCount()))
	}
	return strings.TrimPrefix(strings.Join(items, ","), ",")
}

// NodeShape returns the least sockets, cores and threads that the job asks of a node, with * for any.
func (j Job) NodeShape() string {
	r := j.Resources()
	return OrAny(r.GetSocketsPerNode()) + ":" + OrAny(r.GetCoresPerSocket()) + ":" + OrAny(r.GetThreadsPerCore())
}

// OrAny writes a count, or * for zero.
func OrAny(count uint32) string {
	if count == 0 {
		return "*"
	}
	return strconv.FormatUint(uint64(count), 10)
}

func gres(model string, count uint64) string {
	if model != "" {
		model += ":"
	}
	return "gpu:" + model + strconv.FormatUint(count, 10)
}
