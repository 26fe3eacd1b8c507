package view

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// JobJSON is a job in --json. Times are RFC 3339 in UTC, and null where unknown or unlimited.
type JobJSON struct {
	ID               uint64        `json:"id"`
	Label            string        `json:"label"`
	ArrayJobID       *uint64       `json:"array_job_id"`
	ArrayTasks       string        `json:"array_tasks"`
	Name             string        `json:"name"`
	User             string        `json:"user"`
	UID              uint32        `json:"uid"`
	Group            string        `json:"group"`
	Account          string        `json:"account"`
	QOS              string        `json:"qos"`
	Partition        string        `json:"partition"`
	State            string        `json:"state"`
	Reason           string        `json:"reason"`
	ReasonDetail     string        `json:"reason_detail"`
	Priority         uint64        `json:"priority"`
	Dependency       string        `json:"dependency"`
	Reservation      string        `json:"reservation"`
	SubmitTime       *time.Time    `json:"submit_time"`
	StartTime        *time.Time    `json:"start_time"`
	EndTime          *time.Time    `json:"end_time"`
	ElapsedSeconds   int64         `json:"elapsed_seconds"`
	TimeLimitSeconds *int64        `json:"time_limit_seconds"`
	Nodes            string        `json:"nodes"`
	PlannedNodes     string        `json:"planned_nodes"`
	NodeCount        uint32        `json:"node_count"`
	Tasks            uint32        `json:"tasks"`
	CPUs             uint32        `json:"cpus"`
	MemoryMB         uint64        `json:"memory_mb"`
	GPUs             uint32        `json:"gpus"`
	ExitCode         uint32        `json:"exit_code"`
	ExitSignal       uint32        `json:"exit_signal"`
	Command          string        `json:"command"`
	WorkDir          string        `json:"work_dir"`
	Stdout           string        `json:"stdout"`
	Stderr           string        `json:"stderr"`
	Comment          string        `json:"comment"`
	Attempts         []attemptJSON `json:"attempts"`
	Requeues         []requeueJSON `json:"requeues,omitempty"`
}

type attemptJSON struct {
	Number     uint32     `json:"number"`
	Nodes      string     `json:"nodes"`
	StartTime  *time.Time `json:"start_time"`
	EndTime    *time.Time `json:"end_time"`
	State      string     `json:"state"`
	Cause      string     `json:"cause"`
	ExitCode   uint32     `json:"exit_code"`
	ExitSignal uint32     `json:"exit_signal"`
	FailedNode string     `json:"failed_node"`
	Detail     string     `json:"detail"`
}

type requeueJSON struct {
	Cause string  `json:"cause"`
	Count uint32  `json:"count"`
	Limit *uint32 `json:"limit"`
}

// JSON returns the job for --json.
func (j Job) JSON() JobJSON {
	spec, totals := j.GetSpec(), j.GetTotals()
	out := JobJSON{
		ID: j.GetId(), Label: j.Label(), ArrayTasks: j.Tasks(), Name: spec.GetName(),
		User: j.GetOwner().GetName(), UID: j.GetOwner().GetUid(), Group: j.GetOwner().GetGroup().GetName(),
		Account: spec.GetAccount(), QOS: spec.GetQos(), Partition: j.Partition(),
		State: j.GetState().Name(), Reason: j.GetReason().Name(), ReasonDetail: j.GetReasonDetail(),
		Priority: j.GetPriority(), Dependency: j.Dependency(), Reservation: j.Resources().GetReservation(),
		SubmitTime: moment(j.GetSubmitTime()), StartTime: moment(j.GetStartTime()), EndTime: moment(j.GetEndTime()),
		ElapsedSeconds: int64(j.Elapsed() / time.Second), TimeLimitSeconds: seconds(j.Limit()),
		Nodes: j.GetNodes(), PlannedNodes: j.GetPlannedNodes(), NodeCount: totals.GetNodes(),
		Tasks: totals.GetTasks(), CPUs: totals.GetCpus(), MemoryMB: totals.GetMemoryMb(), GPUs: totals.GetGpus(),
		ExitCode: j.Current().GetExitCode(), ExitSignal: j.Current().GetExitSignal(),
		Command: j.Command(), WorkDir: string(spec.GetWorkDir()), Stdout: j.Stdout(), Stderr: j.Stderr(),
		Comment: spec.GetComment(), Attempts: []attemptJSON{},
	}
	if j.GetArray() != nil {
		out.ArrayJobID = new(j.ArrayID())
	}
	for _, attempt := range j.GetAttempts() {
		a := Attempt{attempt}
		out.Attempts = append(out.Attempts, attemptJSON{
			Number: a.GetNumber(), Nodes: a.Nodes(), StartTime: moment(a.GetStartTime()), EndTime: moment(a.GetEndTime()),
			State: a.State(), Cause: a.CauseName(), ExitCode: a.GetExitCode(), ExitSignal: a.GetExitSignal(),
			FailedNode: a.GetFailedNode(), Detail: a.GetDetail(),
		})
	}
	for _, counter := range j.GetRequeues() {
		out.Requeues = append(out.Requeues, requeueJSON{counter.GetCause().Name(), counter.GetCount(), Bound(counter.GetLimit())})
	}
	return out
}

// Bound returns a limit's count, or nil if there is no limit.
func Bound(limit *rpc.Limit) *uint32 {
	if limit == nil || limit.GetUnlimited() {
		return nil
	}
	return new(limit.GetCount())
}

// Attempt is one try at running a job.
type Attempt struct{ *rpc.Attempt }

// Nodes returns the host list of the attempt's nodes.
func (a Attempt) Nodes() string {
	var names []string
	for _, allocation := range a.GetAllocations() {
		names = append(names, allocation.GetNode())
	}
	return hostlist.Compress(names)
}

// State returns how the attempt ended, or RUNNING.
func (a Attempt) State() string {
	if a.GetOutcome() == rpc.JobState_JOB_STATE_UNSPECIFIED {
		return rpc.JobState_JOB_STATE_RUNNING.Name()
	}
	return a.GetOutcome().Name()
}

// CauseName returns the kind of requeue that the attempt's end called for, or "".
func (a Attempt) CauseName() string {
	if a.GetCause() == rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED {
		return ""
	}
	return a.GetCause().Name()
}

// NodeJSON is a node in --json.
type NodeJSON struct {
	Name              string     `json:"name"`
	State             string     `json:"state"`
	Flags             []string   `json:"flags"`
	Partitions        []string   `json:"partitions"`
	Features          []string   `json:"features"`
	Weight            uint32     `json:"weight"`
	CPUs              uint32     `json:"cpus"`
	AllocatedCPUs     uint32     `json:"allocated_cpus"`
	MemoryMB          uint64     `json:"memory_mb"`
	AllocatedMemoryMB uint64     `json:"allocated_memory_mb"`
	GPUs              int        `json:"gpus"`
	AllocatedGPUs     int        `json:"allocated_gpus"`
	GPUTypes          []string   `json:"gpu_types"`
	Reservation       string     `json:"reservation"`
	Reason            string     `json:"reason"`
	ReasonUser        string     `json:"reason_user"`
	ReasonTime        *time.Time `json:"reason_time"`
	Address           string     `json:"address"`
	Version           string     `json:"version"`
	Sockets           uint32     `json:"sockets"`
	CoresPerSocket    uint32     `json:"cores_per_socket"`
	ThreadsPerCore    uint32     `json:"threads_per_core"`
	TmpDiskMB         uint64     `json:"tmp_disk_mb"`
	CPULoad           *float64   `json:"cpu_load"`
	FreeMemoryMB      *uint64    `json:"free_memory_mb"`
}

// JSON returns the node for --json.
func (n Node) JSON() NodeJSON {
	h, states := n.GetHardware(), n.States()
	node := NodeJSON{
		Name: n.GetName(), State: states[0], Flags: states[1:], Partitions: list(n.GetPartitions()),
		Features: list(n.GetFeatures()), Weight: n.GetWeight(), CPUs: h.GetCpus(), AllocatedCPUs: n.GetAllocatedCpus(),
		MemoryMB: h.GetMemoryMb(), AllocatedMemoryMB: n.GetAllocatedMemoryMb(),
		GPUs: len(h.GetGpuTypes()), AllocatedGPUs: len(n.GetAllocatedGpuIndexes()), GPUTypes: list(h.GetGpuTypes()),
		Reservation: n.GetReservation(), Reason: n.Mark().GetReason(), ReasonUser: n.Mark().GetActor(),
		ReasonTime: moment(n.Mark().GetTime()), Address: n.GetAgent().GetAddress(), Version: n.GetAgent().GetVersion(),
		TmpDiskMB: h.GetTmpDiskMb(),
	}
	node.Sockets, node.CoresPerSocket, node.ThreadsPerCore = n.Layout()
	if load := n.GetLoad(); load != nil {
		node.CPULoad, node.FreeMemoryMB = &load.CpuLoad, &load.FreeMemoryMb
	}
	return node
}

// PartitionJSON is a partition in --json.
type PartitionJSON struct {
	Name               string `json:"name"`
	State              string `json:"state"`
	Default            bool   `json:"default"`
	Nodes              string `json:"nodes"`
	NodeCount          uint32 `json:"node_count"`
	CPUs               uint32 `json:"cpus"`
	MemoryMB           uint64 `json:"memory_mb"`
	GPUs               uint32 `json:"gpus"`
	DefaultTimeSeconds *int64 `json:"default_time_seconds"`
	MaxTimeSeconds     *int64 `json:"max_time_seconds"`
	Exclusive          bool   `json:"exclusive"`
	Tier               uint32 `json:"tier"`
	Preempt            string `json:"preempt"`
}

// JSON returns the partition for --json.
func (p Partition) JSON() PartitionJSON {
	t := p.Totals()
	return PartitionJSON{
		Name: p.GetName(), State: p.State(), Default: p.GetDefault(), Nodes: Names(p.Members), NodeCount: t.GetNodes(),
		CPUs: t.GetCpus(), MemoryMB: t.GetMemoryMb(), GPUs: t.GetGpus(),
		DefaultTimeSeconds: seconds(p.DefaultLimit()), MaxTimeSeconds: seconds(p.Limit()),
		Exclusive: p.GetExclusive(), Tier: p.GetTier(), Preempt: p.PreemptMode(),
	}
}

// ReservationJSON is an advance reservation in --json.
type ReservationJSON struct {
	Name        string            `json:"name"`
	StartTime   *time.Time        `json:"start_time"`
	EndTime     *time.Time        `json:"end_time"`
	Nodes       string            `json:"nodes"`
	Users       []string          `json:"users"`
	Maintenance bool              `json:"maintenance"`
	Groups      []string          `json:"groups"`
	Accounts    []string          `json:"accounts"`
	CPUs        map[string]uint32 `json:"cpus"` // of each node in a host list, if it is of cores
	Licenses    string            `json:"licenses"`
	Flags       []string          `json:"flags"`
}

// JSON returns the reservation for --json.
func (r Reservation) JSON() ReservationJSON {
	cpus := map[string]uint32{}
	for _, part := range r.GetCpus() {
		cpus[part.GetNodes()] = part.GetCpus()
	}
	return ReservationJSON{
		Name: r.GetName(), StartTime: moment(r.GetStartTime()), EndTime: moment(r.GetEndTime()), Nodes: r.GetNodes(),
		Users: list(r.SignedUsers()), Maintenance: r.GetMaintenance(), Groups: list(r.GetGroups()), Accounts: list(r.SignedAccounts()),
		CPUs: cpus, Licenses: Licenses(r.GetLicenses()), Flags: r.Flags(),
	}
}

// Each returns what convert makes of each item.
func Each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func moment(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime().Truncate(time.Second))
}

func seconds(d time.Duration) *int64 {
	if d == Unlimited {
		return nil
	}
	return new(int64(d / time.Second))
}

// list keeps an empty list from being written as null.
func list(items []string) []string { return append([]string{}, items...) }
