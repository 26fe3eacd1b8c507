//go:build faults

package faults

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
)

type attemptID struct {
	job    uint64
	number uint32
}

// attemptRecord is what one attempt's script said of itself.
type attemptRecord struct {
	node       string
	start, end time.Time
	status     uint32
}

// readEvidence returns what the jobs recorded, and fails on whatever they found wrong.
func (s *site) readEvidence() map[attemptID]*attemptRecord {
	s.t.Helper()
	text, err := os.ReadFile(s.path("evidence"))
	if err != nil {
		s.t.Fatal(err)
	}
	seen := map[attemptID]*attemptRecord{}
	for line := range strings.Lines(string(text)) {
		var word, node string
		var id attemptID
		var at int64
		var status uint32
		n, _ := fmt.Sscan(line, &word, &id.job, &id.number, &node, &at, &status)
		switch {
		case n == 5 && (word == "start" || word == "end"): // it was being killed, and date went first
		case word == "start" && seen[id] == nil:
			seen[id] = &attemptRecord{node: node, start: time.Unix(0, at)}
		case word == "end" && seen[id] != nil:
			seen[id].end, seen[id].status = time.Unix(0, at), status
		default:
			s.t.Errorf("a job saw what must not be: %s", line)
		}
	}
	return seen
}

// audit compares the cluster's account of its jobs with the submissions and with the evidence. It returns
// how many jobs there were, and how many requeues.
func (s *site) audit(submitted map[string]submission) (jobs, requeues int) {
	s.t.Helper()
	seen, tasks, charged := s.readEvidence(), map[string]int{}, 0.0
	drains := s.drains()
	// A fault may make an srun fail, which is then the job's true end. But most must get to take their locks.
	surplus := map[bool]int{} // by whether a job has several nodes: those that did their work, less those that did not
	for job, err := range s.login.client.Jobs(s.t.Context(), &rpc.ListJobsRequest{Details: true}) {
		if err != nil {
			s.t.Fatal(err)
		}
		if strings.HasPrefix(job.Spec.Name, "register") {
			continue
		}
		if acknowledged := submitted[job.Spec.Name].id; job.Id != acknowledged && job.Array.GetJobId() != acknowledged {
			s.t.Errorf("%s was acknowledged as %d, and is also %d", job.Spec.Name, acknowledged, job.Id)
		}
		tasks[job.Spec.Name]++
		jobs, requeues = jobs+1, requeues+len(job.Attempts)-1
		charged += s.auditJob(job, seen, drains)
		several := job.Totals.GetNodes() > 1
		if len(job.Attempts) > 0 && fmt.Sprint(job.Attempts[len(job.Attempts)-1].ExitCode) == string(job.Spec.Arguments[1]) {
			surplus[several]++
		} else {
			surplus[several]--
		}
	}
	if surplus[false] <= 0 || surplus[true] <= 0 {
		s.t.Errorf("most jobs of one kind did not do their work: %v", surplus)
	}
	for name, submission := range submitted {
		if tasks[name] != submission.tasks {
			s.t.Errorf("%s, acknowledged as %d with %d tasks, has %d", name, submission.id, submission.tasks, tasks[name])
		}
	}
	for id := range seen {
		s.t.Errorf("attempt %d of job %d ran, and the cluster does not know it", id.number, id.job)
	}
	tree, err := s.login.client.ListShares(s.t.Context(), new(rpc.ListSharesRequest))
	if shares := tree.GetShares(); len(shares) == 0 || math.Abs(shares[len(shares)-1].Usage-charged) > 1+charged/1000 {
		s.t.Errorf("the attempts come to a usage of %.1f, and the tree has %v, %v", charged, shares, err)
	}
	return jobs, requeues
}

// drains returns the periods in which a node was drained.
func (s *site) drains() (periods []*rpc.Period) {
	s.t.Helper()
	for request := new(rpc.ListPeriodsRequest); ; {
		page, err := s.login.client.ListPeriods(s.t.Context(), request)
		if err != nil {
			s.t.Fatal(err)
		}
		periods = append(periods, slices.DeleteFunc(page.Periods, func(period *rpc.Period) bool {
			return !slices.Contains(period.GetNode().GetConditions(), rpc.NodeCondition_NODE_CONDITION_DRAINED)
		})...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return periods
		}
	}
}

// mayBeExcused reports whether an attempt failed to launch on a node that was drained before the next began. Such a
// failure does not count if the leader heard of the drain first.
func mayBeExcused(attempt, next *rpc.Attempt, drains []*rpc.Period) bool {
	return attempt.Cause == rpc.RequeueCause_REQUEUE_CAUSE_LAUNCH_FAILURE && slices.ContainsFunc(drains, func(drain *rpc.Period) bool {
		began := drain.StartTime.AsTime()
		return drain.GetNode().Name == attempt.FailedNode && !began.Before(attempt.StartTime.AsTime()) && !began.After(next.StartTime.AsTime())
	})
}

// auditJob takes a job's attempts out of those that were seen, and returns what it should have been charged.
func (s *site) auditJob(job *rpc.Job, seen map[attemptID]*attemptRecord, drains []*rpc.Period) (charge float64) {
	s.t.Helper()
	causes, excusable := map[rpc.RequeueCause]uint32{}, map[rpc.RequeueCause]uint32{}
	for i, attempt := range job.Attempts {
		id := attemptID{job.Id, attempt.Number}
		ran, last := seen[id], i == len(job.Attempts)-1
		delete(seen, id)
		start, end := attempt.StartTime.AsTime(), attempt.EndTime.AsTime()
		switch {
		case ran != nil && (ran.node != attempt.Allocations[0].Node || ran.start.Before(start)):
			s.t.Errorf("job %d ran as %+v, and the cluster has %v", job.Id, ran, attempt)
		case !last && attempt.Cause == rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED:
			s.t.Errorf("job %d was requeued without a cause: %v", job.Id, attempt)
		case !last && mayBeExcused(attempt, job.Attempts[i+1], drains):
			excusable[attempt.Cause]++
		case !last:
			causes[attempt.Cause]++
		case ran == nil || ran.end.IsZero() || ran.status != attempt.ExitCode || end.Sub(start) < ran.end.Sub(ran.start):
			s.t.Errorf("job %d ended as %+v, and the cluster has %v", job.Id, ran, attempt)
		}
		if last {
			charge += end.Sub(start).Seconds() * float64(attempt.BillingThousandths) / 1000
		}
	}
	if len(job.Attempts) == 0 || !job.State.Finished() || len(job.Requeues) == 0 {
		s.t.Errorf("job %d has not run to its end, or has no counters: %v", job.Id, job)
	}
	for _, counter := range job.Requeues {
		if least := causes[counter.Cause]; counter.Count < least || counter.Count > least+excusable[counter.Cause] {
			s.t.Errorf("job %d has the counter %v, and the attempts %v", job.Id, counter, job.Attempts)
		}
	}
	return charge
}
