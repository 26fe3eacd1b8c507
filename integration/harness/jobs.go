package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// Submit runs sbatch with these arguments, and returns the job's id.
func (c *Cluster) Submit(args ...string) uint64 {
	c.t.Helper()
	return c.jobID(c.Try("sbatch", append([]string{"--parsable"}, args...)...))
}

// jobID returns the id that sbatch --parsable printed.
func (c *Cluster) jobID(sbatch Result) uint64 {
	c.t.Helper()
	id, err := strconv.ParseUint(sbatch.Succeeded(c.t), 10, 64)
	if err != nil {
		c.t.Fatal(err)
	}
	return id
}

// Request returns a request to run some lines of shell in Work, for a test that submits through the API.
func (c *Cluster) Request(script string) *rpc.SubmitJobRequest {
	return &rpc.SubmitJobRequest{
		Spec:        &rpc.JobSpec{Name: "test", WorkDir: []byte(c.Work), Resources: &rpc.Resources{}},
		Script:      []byte("#!/bin/sh\n" + script + "\n"),
		Environment: [][]byte{[]byte("PATH=/usr/bin:/bin")},
	}
}

// Gate returns a line of shell that writes the script's pid to NAME.pid, and then waits for Open(name).
func Gate(name string) string {
	return fmt.Sprintf("echo $$ > %[1]s.pid; until [ -e %[1]s.open ]; do sleep 0.05; done", name)
}

// AwaitGate waits until a job stands at a Gate, and returns its script's pid.
func (c *Cluster) AwaitGate(name string) string {
	c.t.Helper()
	return c.AwaitFile(name + ".pid")
}

// Open lets jobs through a Gate.
func (c *Cluster) Open(name string) {
	c.t.Helper()
	c.WriteFile(name+".open", "")
}

// Jobs returns every job, with details.
func (c *Cluster) Jobs() []*rpc.Job {
	c.t.Helper()
	return c.list(nil)
}

// Job returns one job, with details.
func (c *Cluster) Job(id uint64) *rpc.Job {
	c.t.Helper()
	jobs := c.list(&rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}})
	at := slices.IndexFunc(jobs, func(job *rpc.Job) bool { return job.Id == id })
	if at < 0 {
		c.t.Fatalf("there is no job %d", id)
	}
	return jobs[at]
}

func (c *Cluster) list(filter *rpc.JobFilter) (jobs []*rpc.Job) {
	c.t.Helper()
	for job, err := range c.Client.Jobs(c.t.Context(), &rpc.ListJobsRequest{Filter: filter, Details: true}) {
		if err != nil {
			c.t.Fatal(err)
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// AwaitState waits until a job is in the state of this name, such as RUNNING, and returns it. A job
// that finishes in another state ends the test.
func (c *Cluster) AwaitState(id uint64, state string) (job *rpc.Job) {
	c.t.Helper()
	Await(c.t, fmt.Sprintf("job %d to be %s", id, state), func() bool {
		job = c.Job(id)
		return job.State.Name() == state || job.State.Finished()
	})
	if job.State.Name() != state {
		c.t.Fatalf("job %d is %s, not %s: %v", id, job.State.Name(), state, job)
	}
	return job
}

// AwaitOneRun is AwaitState for a final state, which the job must have reached in one attempt.
func (c *Cluster) AwaitOneRun(id uint64, state string) *rpc.Job {
	c.t.Helper()
	job := c.AwaitState(id, state)
	finishes := slices.DeleteFunc(slices.Clone(job.Events), func(e *rpc.JobEvent) bool { return e.Kind != rpc.JobEventKind_JOB_EVENT_KIND_FINISHED })
	if len(job.Attempts) != 1 || len(finishes) != 1 {
		c.t.Fatalf("job %d has %d attempts and finished %d times: %v", id, len(job.Attempts), len(finishes), job)
	}
	return job
}

// AwaitAllFinished waits until no job waits or holds anything. An srun returns before its job has let go.
func (c *Cluster) AwaitAllFinished() {
	c.t.Helper()
	Await(c.t, "every job to finish", func() bool {
		return !slices.ContainsFunc(c.Jobs(), func(job *rpc.Job) bool { return !job.State.Finished() })
	})
}

// AwaitEmptyQueue waits until every job has left the state for the history.
func (c *Cluster) AwaitEmptyQueue() {
	c.t.Helper()
	Await(c.t, "every job to leave the queue", func() bool { return len(c.Jobs()) == 0 })
}

// RequeueCounts returns a job's requeue counters that are not zero, as cause=count.
func RequeueCounts(job *rpc.Job) string {
	var counters []string
	for _, counter := range job.Requeues {
		if counter.Count > 0 {
			counters = append(counters, fmt.Sprintf("%s=%d", counter.Cause.Name(), counter.Count))
		}
	}
	return strings.Join(counters, " ")
}

// Node returns one node.
func (c *Cluster) Node(name string) *rpc.Node {
	c.t.Helper()
	for node, err := range c.Client.Nodes(c.t.Context(), nil) {
		if err != nil {
			c.t.Fatal(err)
		}
		if node.Name == name {
			return node
		}
	}
	c.t.Fatalf("there is no node %s", name)
	return nil
}
