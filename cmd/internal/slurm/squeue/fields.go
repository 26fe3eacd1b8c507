package squeue

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

type job = view.Job

const notAvailable = "N/A"

func fields() table.Set[job] {
	text := table.Text[job]
	return table.Set[job]{Noun: "job", Refused: refusedFields(), Fields: append([]table.Field[job]{
		text("%i JobArrayID JOBID", job.Label).By(func(j job) int64 { return int64(j.ArrayID())*(limits.ArrayIndex+1) + j.FirstTask() }),
		table.Number("%A JobID JOBID", job.GetId),
		table.Number("%F ArrayJobID ARRAY_JOB_ID", job.ArrayID),
		text("%K ArrayTaskID ARRAY_TASK_ID", func(j job) string { return cmp.Or(j.Tasks(), notAvailable) }),
		text("%j Name NAME", func(j job) string { return j.GetSpec().GetName() }),
		text("%u UserName USER", func(j job) string { return j.GetOwner().GetName() }),
		table.Number("%U UserID UID", func(j job) uint32 { return j.GetOwner().GetUid() }),
		text("%g GroupName GROUP", func(j job) string { return j.GetOwner().GetGroup().GetName() }),
		table.Number("%G GroupID GROUP", func(j job) uint32 { return j.GetOwner().GetGroup().GetGid() }),
		nullable("%a Account ACCOUNT", func(j job) string { return j.GetSpec().GetAccount() }),
		nullable("%q QOS QOS", func(j job) string { return j.GetSpec().GetQos() }),
		text("%P Partition PARTITION", job.Partition),
		nullable("%k Comment COMMENT", func(j job) string { return j.GetSpec().GetComment() }),
		nullable("- SystemComment SYSTEM_COMMENT", systemComment),
		nullable("- system_comment SYSTEM_COMMENT", systemComment),

		text("%t StateCompact ST", func(j job) string { return notation.StateCode(j.ShownState()) }),
		text("%T State STATE", func(j job) string { return j.ShownState().Name() }),
		text("%r Reason REASON", reason),
		text("%R ReasonList NODELIST(REASON)", nodesOrReason),
		nullable("%E Dependency DEPENDENCY", job.Dependency),
		table.Number("%Q PriorityLong PRIORITY", job.GetPriority),
		text("%p Priority PRIORITY", func(j job) string {
			return strconv.FormatFloat(float64(j.GetPriority())/math.MaxUint32, 'f', 14, 64)
		}).By(func(j job) int64 { return int64(j.GetPriority()) }),
		table.Number("%y Nice NICE", func(j job) int32 { return j.GetSpec().GetNice() }),
		text("- exit_code EXIT_CODE", job.ExitCode),
		table.Number("- RestartCnt RESTART_COUNT", job.Restarts),
		table.Number("- Requeue REQUEUE", func(j job) int {
			if j.GetSpec().GetNoRequeue() {
				return 0
			}
			return 1
		}),

		moment("%V SubmitTime SUBMIT_TIME", job.GetSubmitTime),
		moment("- EligibleTime ELIGIBLE_TIME", job.GetEligibleTime),
		moment("- AccrueTime ACCRUE_TIME", job.GetEligibleTime),
		moment("%S StartTime START_TIME", job.GetStartTime),
		moment("%e EndTime END_TIME", job.GetEndTime),
		moment("- Deadline DEADLINE", func(j job) *timestamppb.Timestamp { return j.Resources().GetDeadline() }),
		duration("%M TimeUsed TIME", job.Elapsed),
		duration("%l TimeLimit TIME_LIMIT", job.Limit),
		duration("%L TimeLeft TIME_LEFT", job.Left),
		duration("- MinTime TIME_MIN", func(j job) time.Duration { return j.Resources().GetMinTime().AsDuration() }),
		table.Number("- PendingTime PENDING_TIME", pendingSeconds),

		text("%N NodeList NODELIST", job.GetNodes),
		text("%B BatchHost EXEC_HOST", func(j job) string { return cmp.Or(j.BatchHost(), "n/a") }),
		nullable("%Y SchedNodes SCHEDNODES", job.GetPlannedNodes),
		table.Number("%D NumNodes NODES", func(j job) uint32 { return j.GetTotals().GetNodes() }),
		table.Number("%C NumCPUs CPUS", func(j job) uint32 { return j.GetTotals().GetCpus() }),
		table.Number("- NumTasks TASKS", func(j job) uint32 { return j.GetTotals().GetTasks() }),
		table.Number("- cpus-per-task CPUS_PER_TASK", func(j job) uint32 { return max(j.Resources().GetCpusPerTask(), 1) }),
		table.Number("- NTPerNode NTASKS_PER_NODE", func(j job) uint32 { return j.Resources().GetTasksPerNode() }),
		table.Number("%c MinCpus MIN_CPUS", job.MinCPUs),
		text("%m MinMemory MIN_MEMORY", func(j job) string { return j.Style.Size(uint64(minMemory(j))) }).By(minMemory),
		text("- tres-alloc TRES_ALLOC", func(j job) string { return j.TRES(j.GetTotals()) }),
		text("- tres TRES_ALLOC", func(j job) string { return j.TRES(j.GetTotals()) }),
		text("%b tres-per-node TRES_PER_NODE", func(j job) string { return cmp.Or(j.GresPerNode(), notAvailable) }),
		text("- gres TRES_PER_NODE", func(j job) string { return cmp.Or(j.GresPerNode(), notAvailable) }),
		gpus("- tres-per-socket TRES_PER_SOCKET", (*rpc.Resources).GetGpusPerSocket),
		gpus("- tres-per-job TRES_PER_JOB", (*rpc.Resources).GetGpus),
		gpus("- tres-per-task TRES_PER_TASK", (*rpc.Resources).GetGpusPerTask),
		nullable("%f Feature FEATURES", func(j job) string { return j.Resources().GetConstraint() }),
		text("%n ReqNodes REQ_NODES", func(j job) string { return j.Resources().GetRequiredNodes() }),
		text("%x ExcNodes EXC_NODES", func(j job) string { return j.Resources().GetExcludedNodes() }),
		table.Number("- ReqSwitch REQ_SWITCH", func(j job) uint32 { return j.Resources().GetMaxSwitches() }),
		nullable("%v Reservation RESERVATION", func(j job) string { return j.Resources().GetReservation() }),
		nullable("%W Licenses LICENSES", func(j job) string { return view.Licenses(j.Resources().GetLicenses()) }),
		text("%h OverSubscribe OVER_SUBSCRIBE", job.OverSubscribe),
		table.Number("%O Contiguous CONTIGUOUS", job.Contiguous),
		text("%d MinTmpDisk MIN_TMP_DISK", func(j job) string { return j.Style.Size(j.Resources().GetTmpDiskMb()) }),
		text("%z SCT S:C:T", job.NodeShape),
		text("%H Sockets SOCKETS_PER_NODE", func(j job) string { return view.OrAny(j.Resources().GetSocketsPerNode()) }),
		text("%I Cores CORES_PER_SOCKET", func(j job) string { return view.OrAny(j.Resources().GetCoresPerSocket()) }),
		text("%J Threads THREADS_PER_CORE", func(j job) string { return view.OrAny(j.Resources().GetThreadsPerCore()) }),
		count("%X CoreSpec CORE_SPEC", (*rpc.Resources).GetSpecializedCores),
		count("- NTPerCore NTASKS_PER_CORE", (*rpc.Resources).GetTasksPerCore),
		count("- NTPerSocket NTASKS_PER_SOCKET", (*rpc.Resources).GetTasksPerSocket),
		count("- SegmentSize SEGMENT_SIZE", (*rpc.Resources).GetSegmentNodes),
		table.Number("- MaxCPUs MAX_CPUS", func(j job) uint32 { return j.GetTotals().GetCpus() }),
		table.Number("- MaxNodes MAX_NODES", maxNodes),
		gpus("- cpus-per-tres CPUS_PER_TRES", (*rpc.Resources).GetCpusPerGpu),
		text("- mem-per-tres MEM_PER_TRES", func(j job) string { return cmp.Or(j.GPUs(j.Resources().GetMemoryPerGpuMb()), notAvailable) }),
		nullable("- Prefer PREFER", func(j job) string { return j.Resources().GetPreferredFeatures() }),
		nullable("- LicensesAlloc LICENSES_ALLOC", heldLicenses),
		duration("- Wait4Switch WAIT4SWITCH", switchWait),

		table.Number("- BatchFlag BATCH_FLAG", job.BatchFlag),
		nullable("%o Command COMMAND", job.Command),
		text("%Z WorkDir WORK_DIR", func(j job) string { return string(j.GetSpec().GetWorkDir()) }),
		text("- AllocNodes ALLOC_NODES", func(j job) string { return j.GetSpec().GetSubmitHost() }),
		text("- STDIN STDIN", job.Stdin),
		text("- STDOUT STDOUT", job.Stdout),
		text("- STDERR STDERR", job.Stderr),
	}, unusedFields()...)}
}

func nullable(spec string, get func(job) string) table.Field[job] {
	return table.Text(spec, func(j job) string { return view.OrNull(get(j)) })
}

// moment returns a field that holds a time. Unknown times sort last.
func moment(spec string, get func(job) *timestamppb.Timestamp) table.Field[job] {
	return table.Text(spec, func(j job) string { return j.Style.Time(get(j), notAvailable) }).By(func(j job) int64 {
		if t := get(j); t != nil {
			return t.AsTime().UnixMicro()
		}
		return math.MaxInt64
	})
}

func duration(spec string, get func(job) time.Duration) table.Field[job] {
	return table.Text(spec, func(j job) string { return view.Duration(get(j), notation.Short) }).
		By(func(j job) int64 { return int64(get(j)) }).Whole()
}

func gpus(spec string, get func(*rpc.Resources) uint32) table.Field[job] {
	return table.Text(spec, func(j job) string { return cmp.Or(j.GPUs(uint64(get(j.Resources()))), notAvailable) })
}

func systemComment(j job) string {
	if j.GetMayHaveRun() {
		return "MayHaveRun"
	}
	return ""
}

// count returns a field for a number of which zero means that none was given.
func count(spec string, get func(*rpc.Resources) uint32) table.Field[job] {
	return table.Text(spec, func(j job) string { return strings.Replace(view.OrAny(get(j.Resources())), "*", notAvailable, 1) }).
		By(func(j job) int64 { return int64(get(j.Resources())) })
}

func maxNodes(j job) uint32 {
	if j.Pending() {
		return max(j.Resources().GetMaxNodes(), j.GetTotals().GetNodes())
	}
	return j.GetTotals().GetNodes()
}

func heldLicenses(j job) string {
	if j.Current() == nil {
		return ""
	}
	return view.Licenses(j.Resources().GetLicenses())
}

func switchWait(j job) time.Duration {
	if r := j.Resources(); r.GetMaxSwitches() > 0 && r.GetSwitchWait() == nil {
		return view.Unlimited
	}
	return j.Resources().GetSwitchWait().AsDuration()
}

func reason(j job) string { return j.GetReason().Name() }

func nodesOrReason(j job) string {
	switch j.GetState() {
	case rpc.JobState_JOB_STATE_PENDING, rpc.JobState_JOB_STATE_FAILED, rpc.JobState_JOB_STATE_TIMEOUT, rpc.JobState_JOB_STATE_DEADLINE,
		rpc.JobState_JOB_STATE_OUT_OF_MEMORY:
		return "(" + reason(j) + ")"
	default:
		return j.GetNodes()
	}
}

func minMemory(j job) int64 {
	mib, _ := j.MinMemory()
	return int64(mib)
}

func pendingSeconds(j job) int64 {
	until := j.Style.Now
	if started := cmp.Or(j.Current().GetStartTime(), j.GetEndTime()); started != nil && !j.Pending() {
		until = started.AsTime()
	}
	return int64(until.Sub(j.GetSubmitTime().AsTime()) / time.Second)
}
