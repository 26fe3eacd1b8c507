package ui

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

const jobsPerPage = 100

const invalid = rpc.Problem_PROBLEM_INVALID_VALUE

// The phases of a job's life, as addresses name them.
const running, waiting, finished = "running", "waiting", "finished"

func phaseOf(state rpc.JobState) string {
	switch {
	case state == rpc.JobState_JOB_STATE_PENDING:
		return waiting
	case state.Finished():
		return finished
	}
	return running
}

func statesOf(phase string) (states []rpc.JobState) {
	for _, number := range slices.Sorted(maps.Keys(rpc.JobState_name))[1:] {
		if state := rpc.JobState(number); phaseOf(state) == phase {
			states = append(states, state)
		}
	}
	return states
}

// tally counts jobs by phase, and under "" all of them.
type tally struct{ jobs, records map[string]uint64 }

func (t *tally) add(count *rpc.JobCount) {
	if t.jobs == nil {
		t.jobs, t.records = map[string]uint64{}, map[string]uint64{}
	}
	for _, phase := range []string{"", phaseOf(count.State)} {
		t.jobs[phase] += count.Jobs
		t.records[phase] += count.Records
	}
}

// In counts the jobs of a phase, with each task of an array as one.
func (t tally) In(phase string) uint64 { return t.jobs[phase] }

// jobRow is a job in a table.
type jobRow struct{ view.Job }

func (v *pageRequest) jobRow(job *rpc.Job) jobRow {
	return jobRow{view.NewJob(job, &view.Style{Now: v.Now})}
}

// Ref names the job in an address. An array's waiting tasks go by the array's id.
func (j jobRow) Ref() string {
	if taskset.Count(j.Array.GetTasks()) == 1 {
		return j.Label()
	}
	return fmt.Sprint(j.ArrayID())
}

// Held reports whether the job has a hold.
func (j jobRow) Held() bool {
	return j.Reason == rpc.JobReason_JOB_REASON_JOB_HELD_USER || j.Reason == rpc.JobReason_JOB_REASON_JOB_HELD_ADMIN ||
		j.Reason == rpc.JobReason_JOB_REASON_JOB_HELD_COORDINATOR || j.Reason == rpc.JobReason_JOB_REASON_JOB_HOLD_MAX_REQUEUE
}

// StateWords returns the job's state for a badge.
func (j jobRow) StateWords() string {
	if j.Pending() && j.Held() {
		return "held"
	}
	return words(j.State.Name())
}

// Progress is the part of its time limit that the job has used.
func (j jobRow) Progress() float64 { return float64(j.Elapsed()) / float64(j.Limit()) }

// Waited returns the time since the job was submitted.
func (j jobRow) Waited() time.Duration { return j.Style.Now.Sub(j.SubmitTime.AsTime()) }

type queue struct {
	Jobs  []jobRow
	Tally tally
	Pages uint64
	Pager pager
}

func (d *Dashboard) queue(ctx context.Context, v *pageRequest) (*queue, error) {
	filter, err := filterOf(v.Query)
	if err != nil {
		return nil, err
	}
	counts, err := d.cluster.CountJobs(ctx, &rpc.CountJobsRequest{Filter: filter})
	if err != nil {
		return nil, err
	}
	phase := v.Query.Get("state")
	filter.States = statesOf(phase)
	if phase != "" && filter.States == nil {
		return nil, invalid.Refuse("state", "the state is %s, %s or %s", running, waiting, finished).Err()
	}
	list, err := d.cluster.ListJobs(ctx, &rpc.ListJobsRequest{Filter: filter, PageSize: jobsPerPage, PageToken: v.Query.pageToken()})
	if err != nil {
		return nil, err
	}
	q := &queue{Jobs: view.Each(list.Jobs, v.jobRow), Pager: v.Query.pager(list.NextPageToken)}
	for _, count := range counts.Counts {
		q.Tally.add(count)
	}
	q.Pages = max((q.Tally.records[phase]+jobsPerPage-1)/jobsPerPage, uint64(q.Pager.Number))
	return q, nil
}

// filterOf reads the queue's form, except for the state.
func filterOf(q query) (filter *rpc.JobFilter, err error) {
	filter = &rpc.JobFilter{Users: q.list("user"), Partitions: q.list("partition"), Accounts: q.list("account"), Nodes: q.Get("nodes")}
	if name := q.Get("name"); name != "" {
		filter.Names = []string{name}
	}
	if ids := q.list("job"); len(ids) > 0 {
		filter.Jobs, err = notation.ParseJobs(strings.Join(ids, ","))
		if err != nil {
			return nil, invalid.Refuse("job", "%.80q is not a list of job ids, such as 7,9_3", q.Get("job")).Err()
		}
	}
	return filter, nil
}
