package harness

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/quorate/quorate/rpc"
)

// Submit runs sbatch with these arguments, and returns the job's id.
func (c *Cluster) Submit(args ...string) uint64 {
	c.t.Helper()
	id, err := strconv.ParseUint(c.Run("sbatch", append([]string{"--parsable"}, args...)...), 10, 64)
	if err != nil {
		c.t.Fatal(err)
	}
	return id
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

// Status returns the cluster's status, which needs a controller but no leader.
func (c *Cluster) Status() *rpc.GetStatusResponse {
	c.t.Helper()
	status, err := c.Client.GetStatus(c.t.Context(), &rpc.GetStatusRequest{})
	if err != nil {
		c.t.Fatal(err)
	}
	return status
}

// AwaitLeader waits for a leader that is none of these controllers, and returns its name.
func (c *Cluster) AwaitLeader(not ...string) (leader string) {
	c.t.Helper()
	Await(c.t, fmt.Sprint("a leader other than ", not), func() bool {
		leader = c.Status().Leader
		return leader != "" && !slices.Contains(not, leader)
	})
	return leader
}

// AwaitControllers waits until there is a leader, and every controller has caught up with it.
func (c *Cluster) AwaitControllers() {
	c.t.Helper()
	Await(c.t, "every controller to catch up", func() bool {
		status := c.Status()
		return status.Leader != "" &&
			!slices.ContainsFunc(status.Controllers, func(c *rpc.Controller) bool { return !c.Reachable || c.Lag > 0 })
	})
}
