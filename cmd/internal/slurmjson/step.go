package slurmjson

import (
	"time"

	"github.com/quorate/quorate/cmd/internal/view"
)

// StepsResponse lists steps that run. Only commands give it, so Slurm's documents do not describe it.
type StepsResponse struct {
	Steps      List[Step] `json:"steps"`
	LastUpdate Number     `json:"last_update"`
	Envelope
}

// Step is a step that runs.
type Step struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Array struct {
		JobID  uint64 `json:"job_id"`
		TaskID Number `json:"task_id"`
	} `json:"array"`
	User        string   `json:"user"`
	Cluster     string   `json:"cluster"`
	Partition   string   `json:"partition"`
	State       []string `json:"state"`
	Nodes       string   `json:"nodes"`
	NumberCPUs  uint32   `json:"number_cpus"`
	NumberTasks uint32   `json:"number_tasks"`
	Time        struct {
		Start   Number `json:"start"`
		Running int64  `json:"running"`
		Limit   Number `json:"limit"`
	} `json:"time"`
	Tres struct {
		Allocation string `json:"allocation"`
	} `json:"tres"`
}

// Steps returns the answer that lists some running steps.
func (e *Encoder) Steps(steps []view.LiveStep) *StepsResponse {
	return &StepsResponse{Steps: ListOf(steps, e.step), LastUpdate: e.now(), Envelope: e.Envelope}
}

func (e *Encoder) step(s view.LiveStep) Step {
	j, totals := s.Job, s.GetTotals()
	step := Step{
		ID: stepID(j, s.Step), Name: s.GetName(), User: j.GetOwner().GetName(), Cluster: e.Config.GetName(), Partition: j.Partition(),
		State: []string{s.GetState().Name()}, Nodes: s.GetNodes(), NumberCPUs: totals.GetCpus(), NumberTasks: totals.GetTasks(),
	}
	step.Array.JobID = j.GetArray().GetJobId()
	step.Array.TaskID, _ = arrayTasks(j)
	step.Time.Start, step.Time.Limit = Time(s.GetStartTime()), Minutes(s.GetTimeLimit().AsDuration())
	step.Time.Running = int64(j.Style.Between(s.GetStartTime(), nil) / time.Second)
	step.Tres.Allocation = j.Style.StepTRES(totals)
	return step
}
