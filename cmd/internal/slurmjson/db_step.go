package slurmjson

import (
	"strconv"
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/usage"
)

// DBStep is a step of a DBJob, or its script.
type DBStep struct {
	Step struct {
		ID             string `json:"id"`
		Name           string `json:"name"`
		Stdin          string `json:"stdin" since:"43"`
		Stdout         string `json:"stdout" since:"43"`
		Stderr         string `json:"stderr" since:"43"`
		StdinExpanded  string `json:"stdin_expanded" since:"43"`
		StdoutExpanded string `json:"stdout_expanded" since:"43"`
		StderrExpanded string `json:"stderr_expanded" since:"43"`
	} `json:"step"`
	State    []string `json:"state"`
	ExitCode ExitCode `json:"exit_code"`
	Time     struct {
		Start     Number `json:"start"`
		End       Number `json:"end"`
		Elapsed   int64  `json:"elapsed"`
		Suspended int64  `json:"suspended"`
		Limit     Number `json:"limit" since:"43"`
		CPUTimes
	} `json:"time"`
	Nodes struct {
		Count uint32   `json:"count"`
		Range string   `json:"range"`
		List  []string `json:"list"`
	} `json:"nodes"`
	Tasks struct {
		Count uint32 `json:"count"`
	} `json:"tasks"`
	Tres struct {
		Requested TresUsage `json:"requested"` // what sacct calls TRESUsageIn
		Consumed  TresUsage `json:"consumed"`  // TRESUsageOut
		Allocated []Tres    `json:"allocated"`
	} `json:"tres"`
	DBStepUnsupported
	Quorate DBStepFurther `json:"quorate"`
}

// TresUsage sums up what a step's tasks have used. CPU time is in milliseconds, and sizes are in bytes.
type TresUsage struct {
	Max     []Tres `json:"max"`
	Min     []Tres `json:"min"`
	Average []Tres `json:"average"`
	Total   []Tres `json:"total"`
}

// CPUTimes is the CPU time of a step or a job.
type CPUTimes struct {
	System CPUTime `json:"system"`
	Total  CPUTime `json:"total"`
	User   CPUTime `json:"user"`
}

// CPUTime is whole seconds, and the rest.
type CPUTime struct {
	Seconds      int64 `json:"seconds"`
	Microseconds int64 `json:"microseconds"`
}

// DBStepUnsupported is the keys of what Quorate does not have or does not record.
type DBStepUnsupported struct {
	PID string `json:"pid"`
	CPU struct {
		RequestedFrequency struct {
			Min Number `json:"min"`
			Max Number `json:"max"`
		} `json:"requested_frequency"`
		Governor string `json:"governor"`
	} `json:"CPU"`
	KillRequestUser string `json:"kill_request_user"`
	Statistics      struct {
		CPU struct {
			ActualFrequency uint64 `json:"actual_frequency"`
		} `json:"CPU"`
		Energy struct {
			Consumed Number `json:"consumed"`
		} `json:"energy"`
	} `json:"statistics"`
	Task struct {
		Distribution string `json:"distribution"`
	} `json:"task"`
}

// stepID has the job's own id, also in an array.
func stepID(j view.Job, s view.Step) string { return strconv.FormatUint(j.GetId(), 10) + "." + s.ID() }

func dbStep(j view.Job, s view.Step, ids TresIDs) DBStep {
	step := DBStep{State: []string{s.GetState().Name()}, ExitCode: exitCode(s.Exit())}
	step.Step.ID, step.Step.Name = stepID(j, s), s.GetName()
	step.Time.Start, step.Time.End, step.Time.Limit = Time(s.GetStartTime()), Time(s.GetEndTime()), Minutes(s.GetTimeLimit().AsDuration())
	step.Time.Elapsed = int64(j.Style.Between(s.GetStartTime(), s.GetEndTime()) / time.Second)
	step.Time.CPUTimes = cpuTimes([]view.Step{s})
	step.Nodes.Count, step.Nodes.Range = s.GetTotals().GetNodes(), s.GetNodes()
	step.Nodes.List, _ = hostlist.Expand(s.GetNodes()) // the cluster has checked it
	step.Tasks.Count = s.GetTotals().GetTasks()
	step.Tres.Allocated = ids.ofTotals(s.GetTotals())
	step.Quorate.PeakMemoryBytes = s.GetUsage().GetPeakMemoryBytes()
	step.addUsage(s, ids, view.UsageIn, &step.Tres.Requested)
	step.addUsage(s, ids, view.UsageOut, &step.Tres.Consumed)

	step.CPU.RequestedFrequency.Min, step.CPU.RequestedFrequency.Max, step.CPU.Governor = Set(0), Set(0), "0"
	step.Statistics.Energy.Consumed, step.Task.Distribution = Set(0), "Unknown"
	return step
}

func (step *DBStep) addUsage(s view.Step, ids TresIDs, resources []view.UsageTres, to *TresUsage) {
	for _, resource := range resources {
		f, measured := usage.Of(s.GetUsage(), resource.Metric)
		if !measured {
			continue
		}
		to.Max, to.Min = append(to.Max, ids.Of(resource.Name, f.GetMax())), append(to.Min, ids.Of(resource.Name, f.GetMin()))
		to.Average, to.Total = append(to.Average, ids.Of(resource.Name, f.Mean)), append(to.Total, ids.Of(resource.Name, f.Total))
		peak := Peak{Metric: view.MetricName(resource.Metric), Task: f.GetMaxTask()}
		if int(f.GetMaxNode()) < len(step.Nodes.List) {
			peak.Node = step.Nodes.List[f.GetMaxNode()]
		}
		step.Quorate.Peaks = append(step.Quorate.Peaks, peak)
	}
}

func cpuTimes(steps []view.Step) CPUTimes {
	split := func(d time.Duration) CPUTime {
		return CPUTime{int64(d / time.Second), (d % time.Second).Microseconds()}
	}
	user, system := view.CPUTime(steps)
	return CPUTimes{System: split(system), Total: split(user + system), User: split(user)}
}
