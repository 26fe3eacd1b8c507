package slurmjson

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// DBJobsResponse lists jobs past and present, as accounting has them.
type DBJobsResponse struct {
	Jobs List[DBJob] `json:"jobs"`
	Envelope
}

// DBJob is one run of a job.
type DBJob struct {
	JobID uint64 `json:"job_id"`
	Name  string `json:"name"`
	Array struct {
		JobID  uint64 `json:"job_id"`
		TaskID Number `json:"task_id"`
		Task   string `json:"task"`
		Limits struct {
			Max struct {
				Running struct {
					Tasks uint32 `json:"tasks"`
				} `json:"running"`
			} `json:"max"`
		} `json:"limits"`
	} `json:"array"`
	User        string          `json:"user"`
	Group       string          `json:"group"`
	Cluster     string          `json:"cluster"`
	Account     string          `json:"account"`
	Association AssociationName `json:"association"`
	Partition   string          `json:"partition"`
	QOS         string          `json:"qos"`
	Comment     struct {
		Administrator string `json:"administrator"`
		Job           string `json:"job"`
		System        string `json:"system"`
	} `json:"comment"`
	Extra string `json:"extra"`
	State struct {
		Current []string `json:"current"`
		Reason  string   `json:"reason"`
	} `json:"state"`
	Flags           []string  `json:"flags"`
	Hold            bool      `json:"hold"`
	Priority        Number    `json:"priority"`
	RestartCount    uint32    `json:"restart_cnt"`
	ExitCode        ExitCode  `json:"exit_code"`
	DerivedExitCode ExitCode  `json:"derived_exit_code"`
	FailedNode      string    `json:"failed_node"`
	KillRequestUser string    `json:"kill_request_user"`
	Time            DBJobTime `json:"time"`
	Nodes           string    `json:"nodes"`
	AllocationNodes uint32    `json:"allocation_nodes"`
	Tres            struct {
		Allocated []Tres `json:"allocated"`
		Requested []Tres `json:"requested"`
	} `json:"tres"`
	Required struct {
		CPUs          uint32 `json:"CPUs"`
		MemoryPerCPU  Number `json:"memory_per_cpu"`
		MemoryPerNode Number `json:"memory_per_node"`
	} `json:"required"`
	Constraints string `json:"constraints"`
	Licenses    string `json:"licenses"`
	SegmentSize uint32 `json:"segment_size" since:"43"`
	Reservation struct {
		ID        uint32 `json:"id"`
		Name      string `json:"name"`
		Requested string `json:"requested" since:"43"`
	} `json:"reservation"`
	SubmitLine       string       `json:"submit_line"`
	WorkingDirectory string       `json:"working_directory"`
	Container        string       `json:"container"`
	Stdin            string       `json:"stdin"`
	Stdout           string       `json:"stdout"`
	Stderr           string       `json:"stderr"`
	StdinExpanded    string       `json:"stdin_expanded"`
	StdoutExpanded   string       `json:"stdout_expanded"`
	StderrExpanded   string       `json:"stderr_expanded"`
	Steps            List[DBStep] `json:"steps"`
	DBJobUnsupported
	Quorate DBJobFurther `json:"quorate"`
}

// DBJobTime is a run's times. One that is not known is zero.
type DBJobTime struct {
	Submission int64  `json:"submission"`
	Eligible   int64  `json:"eligible"`
	Start      int64  `json:"start"`
	End        int64  `json:"end"`
	Planned    Number `json:"planned"` // the seconds from Eligible to Start
	Elapsed    int64  `json:"elapsed"`
	Suspended  int64  `json:"suspended"`
	Limit      Number `json:"limit"`
	CPUTimes
}

// DBJobUnsupported is the keys of what Quorate does not have or does not record.
type DBJobUnsupported struct {
	Block string `json:"block"`
	Het   struct {
		JobID     uint32 `json:"job_id"`
		JobOffset Number `json:"job_offset"`
	} `json:"het"`
	MCS struct {
		Label string `json:"label"`
	} `json:"mcs"`
	QOSReq   string `json:"qosreq"`
	Script   string `json:"script"`
	UsedGres string `json:"used_gres"`
	Wckey    struct {
		Wckey string   `json:"wckey"`
		Flags []string `json:"flags"`
	} `json:"wckey"`
}

// DBJobs returns the answer that lists some runs, each with those of its steps that pickStep picks. If that is nil, all are listed.
func (e *Encoder) DBJobs(ctx context.Context, runs []view.Run, pickStep func(view.Run, view.Step) bool) (*DBJobsResponse, error) {
	ids, err := e.tresIDsOf(ctx, runs)
	if err != nil {
		return nil, err
	}
	encode := func(r view.Run) DBJob {
		job := e.dbJob(r)
		job.Tres.Allocated, job.Tres.Requested = runTres(r, ids)
		steps := r.Steps
		if pickStep != nil {
			steps = slices.DeleteFunc(slices.Clone(steps), func(s view.Step) bool { return !pickStep(r, s) })
		}
		job.Steps = ListOf(steps, func(s view.Step) DBStep { return dbStep(r.Job, s, ids) })
		return job
	}
	return &DBJobsResponse{Jobs: ListOf(runs, encode), Envelope: e.Envelope}, nil
}

// tresIDsOf reads the nodes only if some run has a resource whose id depends on them.
func (e *Encoder) tresIDsOf(ctx context.Context, runs []view.Run) (TresIDs, error) {
	hasSiteTres := func(r view.Run) bool {
		return r.GetTotals().GetGpus() > 0 || r.Allocated().GetGpus() > 0 || len(r.Resources().GetGres()) > 0 || len(r.Resources().GetLicenses()) > 0
	}
	if slices.ContainsFunc(runs, hasSiteTres) {
		return e.TresIDs(ctx)
	}
	return numberTres(nil), nil
}

func (e *Encoder) dbJob(r view.Run) DBJob {
	spec, asked, cluster := r.GetSpec(), r.Resources(), e.Config.GetName()
	patterns, paths := filesOf(r.Job)
	job := DBJob{
		JobID: r.GetId(), Name: spec.GetName(), User: r.GetOwner().GetName(), Group: r.GetOwner().GetGroup().GetName(),
		Cluster: cluster, Account: r.Account(), Partition: cmp.Or(r.Attempt.GetPartition(), r.Partition()), QOS: r.QOS(), Extra: spec.GetExtra(),
		Hold: r.End == nil && isHeld(r.Job), Priority: Set(r.GetPriority()), RestartCount: r.Restarts(),
		ExitCode: exitCode(r.Exit()), DerivedExitCode: exitCode(r.DerivedExit()), FailedNode: r.Attempt.GetFailedNode(),
		KillRequestUser: canceller(r), Time: runTime(r),
		Nodes: cmp.Or(view.Attempt{Attempt: r.Attempt}.Nodes(), "None assigned"), AllocationNodes: r.Allocated().GetNodes(),
		Constraints: asked.GetConstraint(), Licenses: view.Licenses(asked.GetLicenses()), SegmentSize: asked.GetSegmentNodes(),
		SubmitLine: string(spec.GetSubmitLine()), WorkingDirectory: string(spec.GetWorkDir()), Container: string(spec.GetContainer().GetImage()),
		Stdin: patterns.Stdin, Stdout: patterns.Stdout, Stderr: patterns.Stderr,
		StdinExpanded: paths.Stdin, StdoutExpanded: paths.Stdout, StderrExpanded: paths.Stderr,
		Quorate: DBJobFurther{r.Attempt.GetNumber(), jobFurther(r.Job)},
	}
	job.Array.JobID, job.Array.Limits.Max.Running.Tasks = r.GetArray().GetJobId(), r.GetArray().GetThrottle()
	job.Array.TaskID, job.Array.Task = arrayTasks(r.Job)
	job.Association = AssociationName{Account: job.Account, Cluster: cluster, User: job.User, ID: associationID(job.Account, job.User, "")}
	job.Comment.Job = spec.GetComment()
	job.State.Current, job.State.Reason = []string{r.State.Name()}, r.Reason()
	job.Required.CPUs = r.Size().GetCpus()
	job.Required.MemoryPerCPU, job.Required.MemoryPerNode = memoryAsked(r.Job)
	job.Reservation.Name = cmp.Or(r.Attempt.GetMagneticReservation(), asked.GetReservation())
	if r.Attempt.GetMagneticReservation() == "" {
		job.Reservation.Requested = asked.GetReservation()
	}
	if r.Attempt != nil {
		job.Flags = []string{"START_RECEIVED"}
	}
	return job
}

// canceller returns who cancelled a run. Of anyone but its owner and root, only the uid is recorded.
func canceller(r view.Run) string {
	switch uid := r.GetCancelledByUid(); {
	case r.CancelledByUid == nil || r.State != r.GetState():
		return ""
	case uid == r.GetOwner().GetUid():
		return r.GetOwner().GetName()
	case uid == 0:
		return "root"
	default:
		return strconv.FormatUint(uint64(uid), 10)
	}
}

func runTime(r view.Run) DBJobTime {
	return DBJobTime{
		Submission: r.Submit.GetSeconds(), Eligible: r.Eligible().GetSeconds(), Start: r.Start.GetSeconds(), End: r.End.GetSeconds(),
		Planned: Set(r.Waited() / time.Second), Elapsed: int64(r.Style.Between(r.Start, r.End) / time.Second),
		Limit: Minutes(r.TimeLimit()), CPUTimes: cpuTimes(r.Steps),
	}
}

// runTres returns what a run held, and what it asked for. As in sacct, the two are the same once it has started.
func runTres(r view.Run, ids TresIDs) (allocated, requested []Tres) {
	requested = ids.ofTotals(r.Size())
	if requested == nil {
		return nil, nil
	}
	requested = append(requested, ids.Of("billing", r.Billing()/1000))
	for _, typed := range r.Attempt.GetTypedGpus() {
		requested = append(requested, ids.Of(typed.GetName(), typed.GetCount()))
	}
	for _, other := range r.Resources().GetGres() {
		requested = append(requested, ids.Of(rpc.GresTres(other.GetName(), other.GetType()), other.GetCount()*uint64(r.Size().GetNodes())))
	}
	for _, license := range r.Resources().GetLicenses() {
		requested = append(requested, ids.Of("license/"+strings.ToLower(license.GetName()), uint64(license.GetCount())))
	}
	slices.SortStableFunc(requested, func(a, b Tres) int { return cmp.Compare(a.ID, b.ID) })
	if r.Attempt == nil {
		return nil, requested
	}
	return requested, requested
}
