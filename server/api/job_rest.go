package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
	"github.com/quorate/quorate/server/history"
)

// restBytes is the size at which a response of GetJobRest ends. Each reads the job anew, so there should be few.
const restBytes = 8 << 20

// jobRest is what a caller has yet to get of a job. It goes by the items' own numbers, which stay the same while the
// job changes. A list whose first number is zero has nothing left.
type jobRest struct {
	job                    uint64
	task                   uint32 // the next index
	attempt, latestAttempt uint32 // the next number, and the one that the caller has
	stepAttempt, step      uint32 // the next step
}

const restTokenForm = "%d.%d.%d.%d.%d.%d"

func (r jobRest) token() string {
	if r.task == 0 && r.attempt == 0 && r.stepAttempt == 0 {
		return ""
	}
	return fmt.Sprintf(restTokenForm, r.job, r.task, r.attempt, r.latestAttempt, r.stepAttempt, r.step)
}

func parseJobRest(token string) (r jobRest, err error) {
	_, err = fmt.Sscanf(token, restTokenForm, &r.job, &r.task, &r.attempt, &r.latestAttempt, &r.stepAttempt, &r.step)
	if err != nil || r.token() != token {
		return r, invalid.Refuse("rest_token", "this is not a rest token").Err()
	}
	return r, nil
}

// cutJob leaves a job's long lists, and all these steps of it, to GetJobRest.
func cutJob(job *rpc.Job, steps []*rpc.Step) {
	rest := jobRest{job: job.Id}
	if tasks := job.Array.GetTasks(); len(tasks) > limits.TaskRanges {
		job.Array.Tasks, rest.task = tasks[:limits.TaskRanges], tasks[limits.TaskRanges].First
	}
	if last := len(job.Attempts) - 1; last > 0 {
		rest.attempt, rest.latestAttempt = job.Attempts[0].Number, job.Attempts[last].Number
		job.Attempts = job.Attempts[last:]
	}
	if len(steps) > 0 {
		rest.stepAttempt, rest.step = steps[0].Attempt, steps[0].Number
	}
	job.RestToken = rest.token()
}

// fitJob cuts a job that would not fit in a message of its own, or fails if the caller does not join parts.
func (c *call) fitJob(job *rpc.Job) error {
	if proto.Size(job) <= c.answerBytes() {
		return nil
	}
	if !c.joinsParts {
		return jobNeedsParts(job.Id)
	}
	cutJob(job, nil)
	return nil
}

func jobNeedsParts(id uint64) error { return needsParts(fmt.Sprint("job ", id)) }

// GetJobRest implements rpc.JobServiceServer.
func (s *Server) GetJobRest(ctx context.Context, request *rpc.GetJobRestRequest) (*rpc.GetJobRestResponse, error) {
	rest, err := parseJobRest(request.RestToken)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	filter := &rpc.JobFilter{Jobs: request.Jobs}
	if err := normalizeAnyFilter(view, filter); err != nil {
		return nil, err
	}
	archive, err := s.archiveOf(ctx, view, rest.job, rest.stepAttempt != 0)
	if err != nil {
		return nil, err
	}
	rights := callOf(ctx).rights
	if !rights.SeesRecord(archive.Job) {
		if !rights.SeesJob(archive.Job) || view.Job(rest.job) == nil {
			return nil, unknownJob(rest.job)
		}
		archive.Steps = nil
	}
	var tasks []*rpc.TaskRange
	if match := fsm.ArchiveMatcher(filter)(archive.Job); match != nil {
		tasks = match.Tasks
	}
	return rest.next(tasks, rights.RedactAttempts(view, archive.Job, archive.Job.Attempts), closeSteps(archive)), nil
}

// archiveOf returns the job whose own id this is, present or past.
func (s *Server) archiveOf(ctx context.Context, view *fsm.State, id uint64, steps bool) (found *fsm.Archive, err error) {
	if job := view.Job(id); job != nil {
		return view.Archive(job), nil
	}
	search, err := s.searchPast(ctx, view, history.Query{FromID: id, Steps: steps})
	if err != nil {
		return nil, err
	}
	search.Skip = func(other uint64) bool { return other != id }
	err = historyError(search.Each(ctx, func(_ uint64, archive *fsm.Archive) bool {
		found = archive
		return false
	}))
	if err == nil && found == nil {
		err = unknownJob(id)
	}
	return found, err
}

// next returns as much of what is left as fits in one response.
func (r jobRest) next(tasks []*rpc.TaskRange, attempts []*rpc.Attempt, steps []*rpc.Step) *rpc.GetJobRestResponse {
	response, room, after := new(rpc.GetJobRestResponse), window{most: restBytes}, jobRest{job: r.job, latestAttempt: r.latestAttempt}
	if r.task != 0 {
		tasks = tasks[sort.Search(len(tasks), func(i int) bool { return tasks[i].Last >= r.task }):]
		response.Tasks = take(&room, tasks)
		if left := tasks[len(response.Tasks):]; len(left) > 0 {
			after.task = max(left[0].First, r.task)
		}
		if len(response.Tasks) > 0 && response.Tasks[0].First < r.task { // the ranges have changed meanwhile
			response.Tasks = taskset.Intersect(response.Tasks, []*rpc.TaskRange{{First: r.task, Last: limits.ArrayIndex, Step: 1}})
		}
	}
	if r.attempt != 0 {
		attempts = slices.DeleteFunc(slices.Clone(attempts), func(a *rpc.Attempt) bool { return a.Number < r.attempt || a.Number >= r.latestAttempt })
		response.Attempts = take(&room, attempts)
		if left := attempts[len(response.Attempts):]; len(left) > 0 {
			after.attempt = left[0].Number
		}
	}
	if r.stepAttempt != 0 {
		steps = steps[sort.Search(len(steps), func(i int) bool {
			return cmp.Or(cmp.Compare(steps[i].Attempt, r.stepAttempt), cmp.Compare(steps[i].Number, r.step)) >= 0
		}):]
		response.Steps = take(&room, steps)
		if left := steps[len(response.Steps):]; len(left) > 0 {
			after.stepAttempt, after.step = left[0].Attempt, left[0].Number
		}
	}
	response.RestToken = after.token()
	return response
}
