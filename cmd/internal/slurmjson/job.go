package slurmjson

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/dialect"
)

// Jobs returns the answer that lists some jobs. They have requeue counters if they were fetched with details. If any has started,
// Jobs also reads the hardware of their nodes and the steps of those that run.
func (e *Encoder) Jobs(ctx context.Context, jobs []view.Job) (*JobsResponse, error) {
	held, err := e.fetchHoldings(ctx, jobs)
	if err != nil {
		return nil, err
	}
	encode := func(j view.Job) Job {
		return Job{e.identity(j), e.progress(j, held), request(j), launch(j), unsupported(), jobFurther(j)}
	}
	return e.JobList(ListOf(jobs, encode)), nil
}

// JobList returns the answer that lists jobs which have been encoded.
func (e *Encoder) JobList(jobs List[Job]) *JobsResponse {
	return &JobsResponse{Jobs: jobs, LastBackfill: e.now(), LastUpdate: e.now(), Envelope: e.Envelope}
}

// EntireJob returns the step_id of a whole job.
func EntireJob(id uint64) StepID { return StepID{JobID: Set(id), StepID: "entire"} }

func (e *Encoder) identity(j view.Job) JobIdentity {
	spec, owner := j.GetSpec(), j.GetOwner()
	task, tasks := arrayTasks(j)
	return JobIdentity{
		JobID: j.GetId(), StepID: EntireJob(j.GetId()), Name: spec.GetName(),
		ArrayJobID: Set(j.GetArray().GetJobId()), ArrayTaskID: task, ArrayTaskString: tasks, ArrayMaxTasks: Set(j.GetArray().GetThrottle()),
		UserID: owner.GetUid(), UserName: owner.GetName(), GroupID: owner.GetGroup().GetGid(), GroupName: owner.GetGroup().GetName(),
		Cluster: e.Config.GetName(), Account: spec.GetAccount(), Partition: j.Partition(), QOS: spec.GetQos(),
		Comment: spec.GetComment(), Extra: spec.GetExtra(), Cron: spec.GetCronSchedule(),
	}
}

// arrayTasks returns the index of a job that is one task of an array, or else the indexes of one that stands for several.
func arrayTasks(j view.Job) (one Number, several string) {
	if j.OneTask() {
		return Set(j.FirstTask()), ""
	}
	return Number{}, j.Tasks()
}

func (e *Encoder) progress(j view.Job, held *holdings) JobProgress {
	totals, current := j.GetTotals(), j.Current()
	p := JobProgress{
		JobState: JobState(j), StateReason: j.GetReason().Name(), Flags: e.jobFlags(j), Hold: isHeld(j), Priority: Set(j.GetPriority()),
		Dependency: j.Dependency(), RestartCount: j.Restarts(), FailedNode: current.GetFailedNode(),
		ExitCode: exitCode(j.Exit()), DerivedExitCode: held.derivedExitCode(j),
		SubmitTime: Time(j.GetSubmitTime()), EligibleTime: Time(j.Eligible()), AccrueTime: Time(j.GetEligibleTime()),
		StartTime: Time(j.GetStartTime()), EndTime: Time(j.GetEndTime()), ResizeTime: Set(0), TimeLimit: Minutes(j.Limit()),
		Nodes: j.GetNodes(), ScheduledNodes: j.GetPlannedNodes(), BatchHost: j.BatchHost(),
		NodeCount: Set(totals.GetNodes()), CPUs: Set(totals.GetCpus()), Tasks: Set(totals.GetTasks()), TresReqStr: j.TRES(totals),
	}
	if current == nil {
		return p
	}
	if resizes := current.GetResizes(); len(resizes) > 0 {
		p.ResizeTime = Time(resizes[len(resizes)-1].GetTime())
	}
	p.TresAllocStr, p.BillableTres = p.TresReqStr, setFloat(float64(current.Final().GetBillingThousandths())/1000)
	p.LicensesAllocated = view.Licenses(j.Resources().GetLicenses())
	p.JobResources, p.GresDetail = held.resources(j), held.gresDetail(j)
	return p
}

func isHeld(j view.Job) bool { return j.GetPriority() == 0 && !j.GetState().Finished() }

// JobState returns a job's state, and then its flags. For Slurm COMPLETING is a flag, beside the state that the job is about to have.
func JobState(j view.Job) []string {
	state, attempt := j.GetState(), j.Current()
	completing := state == rpc.JobState_JOB_STATE_COMPLETING
	switch {
	case completing && attempt.GetCause() != rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED:
		state = rpc.JobState_JOB_STATE_PENDING
	case completing:
		state = cmp.Or(attempt.GetOutcome(), rpc.JobState_JOB_STATE_RUNNING)
	}
	states := flagList{state.Name()}
	states.add("SPECIAL_EXIT", j.GetSpecialExit())
	states.add("COMPLETING", completing)
	return states
}

func (e *Encoder) jobFlags(j view.Job) []string {
	r, dependencies := j.Resources(), j.GetSpec().GetDependencies()
	var flags flagList
	flags.add("KILL_INVALID_DEPENDENCY", dependencies.GetCancelIfNever())
	flags.add("NO_KILL_INVALID_DEPENDENCY", dependencies.GetKeepIfNever() && !dependencies.GetCancelIfNever())
	flags.add("GRES_BINDING_ENFORCED", r.GetCpusNearGpus())
	flags.add("SPREAD_JOB", r.GetSpreadOverNodes())
	flags.add("PREFER_MINIMUM_NODE_COUNT", r.GetFewestNodes())
	flags.add("EXACT_TASK_COUNT_REQUESTED", r.GetTasks() > 0)
	flags.add("EXACT_CPU_COUNT_REQUESTED", r.GetCpusPerTask() > 0)
	flags.add("JOB_WAS_RUNNING", len(j.GetAttempts()) > 0)
	flags.add("CRON_JOB", j.GetSpec().GetCronSchedule() != "")
	flags.add("EXACT_MEMORY_REQUESTED", r.GetMemory() != nil)
	flags.add("DEPENDENT", j.Pending() && j.Dependency() != "")
	flags.add("EXPEDITED_REQUEUE", j.GetSpec().GetAutoResume() && e.Version >= 44)
	flags.add("SPREAD_SEGMENTS", r.GetSpreadSegments() && e.Version >= 44)
	flags.add("CONSOLIDATE_SEGMENTS", r.GetConsolidateSegments() && e.Version >= 44)
	return flags
}

func request(j view.Job) JobRequest {
	spec, r := j.GetSpec(), j.Resources()
	var shared flagList
	shared.add("none", r.GetExclusive())
	shared.add("user", r.GetExclusiveUser())
	shared.add("topo", r.GetExclusiveBlocks())
	perCPU, perNode := memoryAsked(j)
	return JobRequest{
		MaxNodes: Set(r.GetMaxNodes()), JobSizeStr: view.Each(r.GetNodeCounts(), func(n uint32) string { return strconv.Itoa(int(n)) }),
		CPUsPerTask: Set(max(r.GetCpusPerTask(), 1)), MinimumCPUsPerNode: Set(j.MinCPUs()),
		TasksPerNode: Set(r.GetTasksPerNode()), TasksPerTres: Set(r.GetTasksPerGpu()),
		TasksPerSocket: OrInfinite(r.GetTasksPerSocket()), TasksPerCore: OrInfinite(r.GetTasksPerCore()),
		SocketsPerNode: OrUnset(r.GetSocketsPerNode()), CoresPerSocket: OrUnset(r.GetCoresPerSocket()),
		ThreadsPerCore: OrUnset(r.GetThreadsPerCore()), CoreSpec: r.GetSpecializedCores(),
		MemoryPerNode: perNode, MemoryPerCPU: perCPU, MemoryPerTres: perGPU(r.GetMemoryPerGpuMb()),
		MinimumTmpDiskPerNode: Set(r.GetTmpDiskMb()), CPUsPerTres: perGPU(uint64(r.GetCpusPerGpu())),
		TresPerJob: j.GPUs(uint64(r.GetGpus())), TresPerNode: j.GresPerNode(),
		TresPerSocket: j.GPUs(uint64(r.GetGpusPerSocket())), TresPerTask: j.GPUs(uint64(r.GetGpusPerTask())),
		Licenses: view.Licenses(r.GetLicenses()), Features: r.GetConstraint(), Prefer: r.GetPreferredFeatures(), BatchFeatures: r.GetBatchFeatures(),
		RequiredNodes: r.GetRequiredNodes(), ExcludedNodes: r.GetExcludedNodes(), Contiguous: r.GetContiguous(), Shared: shared,
		SegmentSize: r.GetSegmentNodes(), RequiredSwitches: r.GetMaxSwitches(),
		MaximumSwitchWaitTime: int32(min(r.GetSwitchWait().GetSeconds(), math.MaxInt32)),
		ResvName:              r.GetReservation(), TimeMinimum: Set(r.GetMinTime().AsDuration() / time.Minute), Deadline: Time(r.GetDeadline()),
		Nice: spec.GetNice(), Requeue: !spec.GetNoRequeue() && !spec.GetAllocation(),
	}
}

// memoryAsked returns the MiB that a job needs. At most one of the two is set, and neither if it asks by the GPU.
func memoryAsked(j view.Job) (perCPU, perNode Number) {
	mib, forEachCPU := j.MinMemory()
	switch {
	case j.Resources().GetMemoryPerGpuMb() > 0:
		return Number{}, Number{}
	case forEachCPU:
		return Set(mib), Number{}
	}
	return Number{}, Set(mib)
}

// perGPU writes an amount for each GPU, or "" for none.
func perGPU(amount uint64) string {
	if amount == 0 {
		return ""
	}
	return "gres/gpu:" + strconv.FormatUint(amount, 10)
}

func launch(j view.Job) JobLaunch {
	spec := j.GetSpec()
	patterns, paths := filesOf(j)
	return JobLaunch{
		BatchFlag: !spec.GetAllocation(), Command: strings.TrimSpace(j.Command()), SubmitLine: string(spec.GetSubmitLine()),
		AllocatingNode: spec.GetSubmitHost(), CurrentWorkingDirectory: string(spec.GetWorkDir()), Container: string(spec.GetContainer().GetImage()),
		StandardInput: patterns.Stdin, StandardOutput: patterns.Stdout, StandardError: patterns.Stderr,
		StdinExpanded: paths.Stdin, StdoutExpanded: paths.Stdout, StderrExpanded: paths.Stderr,
		MailType: view.Each(spec.GetMailEvents(), mailType), MailUser: cmp.Or(spec.GetMailUser(), j.GetOwner().GetName()),
	}
}

// filesOf returns a script's files as they were given, and as paths. As in Slurm, standard error is empty unless it was given.
func filesOf(j view.Job) (patterns, paths dialect.Files) {
	if j.GetSpec().GetAllocation() {
		return patterns, paths
	}
	patterns = dialect.FilesOf(j.GetSpec(), j.GetArray() != nil)
	paths = dialect.Files{Stdin: j.Stdin(), Stdout: j.Stdout(), Stderr: j.Stderr()}
	if len(j.GetSpec().GetStderr()) == 0 && patterns.Stderr == patterns.Stdout {
		patterns.Stderr, paths.Stderr = "", ""
	}
	return patterns, paths
}

func mailType(event rpc.MailEvent) string {
	name := strings.TrimPrefix(event.String(), "MAIL_EVENT_")
	if percent, ofLimit := strings.CutPrefix(name, "TIME_LIMIT"); ofLimit {
		return "TIME=" + cmp.Or(strings.TrimPrefix(percent, "_"), "100") + "%"
	}
	if event == rpc.MailEvent_MAIL_EVENT_INVALID_DEPEND {
		return "INVALID_DEPENDENCY"
	}
	return name
}
