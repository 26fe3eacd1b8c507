package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/sched"
)

// GetJob implements rpc.JobServiceServer.
func (s *Server) GetJob(ctx context.Context, request *rpc.GetJobRequest) (*rpc.GetJobResponse, error) {
	found, err := s.lookUp(ctx, request.Job, false)
	return &rpc.GetJobResponse{Job: found.GetJob()}, err
}

// ExplainJob implements rpc.JobServiceServer.
func (s *Server) ExplainJob(ctx context.Context, request *rpc.ExplainJobRequest) (*rpc.ExplainJobResponse, error) {
	return s.lookUp(ctx, request.Job, true)
}

// lookUp describes one job, present or past. For several tasks of an array, that is the most telling.
func (s *Server) lookUp(ctx context.Context, ref *rpc.JobRef, explain bool) (*rpc.ExplainJobResponse, error) {
	c := callOf(ctx)
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	found, err := s.summarizeJob(ctx, view, ref)
	if err != nil {
		return nil, err
	}
	job, forecast := found.job, s.forecasts.of(view)
	response := &rpc.ExplainJobResponse{Job: c.describeJob(view, forecast, job, true)}
	response.Job.Array = found.array.Info(job)
	if err := c.fitJob(response.Job); err != nil {
		return nil, err
	}

	explanation := new(rpc.JobExplanation)
	if explain && job.State == rpc.JobState_JOB_STATE_PENDING {
		explanation = forecast.ExplainJob(job)
	} else {
		explanation.Sentences = sched.ExplainRun(view, job)
	}
	c.rights.RedactAll(view, job, explanation.Sentences)
	if job.State == rpc.JobState_JOB_STATE_PENDING && explain && !c.rights.SeesWhy(job) {
		explanation.Sentences, explanation.Alternatives = []string{"Why another user's job waits is private here (private_data)."}, nil
	}
	if found.total() > 1 {
		explanation.Sentences = append(explanation.Sentences, found.summary())
	}
	if len(explanation.Sentences) > 0 {
		response.Explanation = explanation
	}
	return response, nil
}

// statePrecedence orders the states by how much a task in one says about its array. An array is not over
// while a task waits or runs, and has not completed unless every task has.
var statePrecedence = []rpc.JobState{
	rpc.JobState_JOB_STATE_PENDING, rpc.JobState_JOB_STATE_RUNNING, rpc.JobState_JOB_STATE_COMPLETING,
	rpc.JobState_JOB_STATE_FAILED, rpc.JobState_JOB_STATE_OUT_OF_MEMORY, rpc.JobState_JOB_STATE_TIMEOUT,
	rpc.JobState_JOB_STATE_NODE_FAIL, rpc.JobState_JOB_STATE_PREEMPTED, rpc.JobState_JOB_STATE_DEADLINE,
	rpc.JobState_JOB_STATE_CANCELLED, rpc.JobState_JOB_STATE_COMPLETED,
}

// jobSummary is what a reference names, in the queue and in the history.
type jobSummary struct {
	job    *fsm.Job   // the first in the most telling state
	array  *fsm.Array // that job's, if any
	counts map[rpc.JobState]uint32
}

func (s *Server) summarizeJob(ctx context.Context, view *fsm.State, ref *rpc.JobRef) (*jobSummary, error) {
	if ref == nil {
		return nil, invalid.Refuse("job", "no job is named").Err()
	}
	filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}
	if err := s.normalizeFilter(ctx, view, filter); err != nil {
		return nil, err
	}
	found := &jobSummary{counts: map[rpc.JobState]uint32{}}
	rights := callOf(ctx).rights
	for match := range callOf(ctx).visibleJobs(view, filter, 0) {
		found.add(match, view.Array(match.Job.ArrayId))
	}

	// The history is read only for what the state cannot tell, since an array may have a million rows there.
	array, whole := view.Array(ref.Id), len(ref.Tasks) == 0
	switch {
	case array == nil && found.job != nil, !whole && found.total() == taskset.Count(ref.Tasks):
		return found, nil
	case array != nil && whole && found.job != nil && found.unsuccessful() == array.Unsuccessful:
		found.counts[rpc.JobState_JOB_STATE_COMPLETED] += array.Count - found.total()
		return found, nil
	}
	err := s.pastJobs(ctx, view, history.Query{Filter: filter, Details: true}, func(archive *fsm.Archive, match *fsm.Match) bool {
		if rights.SeesRecord(archive.Job) {
			found.add(*match, archive.Array)
		}
		return true
	})
	if err == nil && found.job == nil {
		err = unknownJob(ref.Id)
	}
	return found, err
}

func (s *jobSummary) add(match fsm.Match, array *fsm.Array) {
	job := match.Job
	s.counts[job.State] += max(taskset.Count(match.Tasks), 1)
	if s.job == nil || slices.Index(statePrecedence, job.State) < slices.Index(statePrecedence, s.job.State) {
		s.job, s.array = job, array
	}
}

func (s *jobSummary) total() (total uint32) {
	for _, count := range s.counts {
		total += count
	}
	return total
}

func (s *jobSummary) unsuccessful() (total uint32) {
	for state, count := range s.counts {
		if state.Finished() && state != rpc.JobState_JOB_STATE_COMPLETED {
			total += count
		}
	}
	return total
}

// summary counts the tasks by state, in a sentence.
func (s *jobSummary) summary() string {
	var counts []string
	for _, state := range statePrecedence {
		if s.counts[state] > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", s.counts[state], state.Name()))
		}
	}
	return fmt.Sprintf("Of %d tasks of array %d: %s.", s.total(), s.job.ArrayId, strings.Join(counts, ", "))
}
