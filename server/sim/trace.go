package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

const second = int64(time.Second)

// Trace is a machine and the jobs that were submitted to it.
type Trace struct {
	// Dropped counts the rows or records that describe no job that could be replayed.
	Dropped int

	nodes    []*rpc.Node // those without a name are given one
	accounts *rpc.Accounts
	jobs     []job // in order of submission
	// date is when the first job of a cluster's history arrived. It is zero for a file.
	date int64
}

// job is one job of a trace, with times in nanoseconds.
type job struct {
	submit, run int64
	recorded    *rpc.Job // from a cluster's history; the fields below are for a row of a file

	limit      int64
	cpus, user uint32
	widest     uint32 // the greater of the CPUs that it asked for and got
}

// Jobs returns the number of jobs to replay.
func (t *Trace) Jobs() int { return len(t.jobs) }

// Size returns the machine's nodes and CPUs.
func (t *Trace) Size() (nodes int, cpus int64) {
	for _, node := range t.nodes {
		cpus += int64(node.Hardware.Cpus)
	}
	return len(t.nodes), cpus
}

// sort puts the jobs in order, and counts their times from the first one's, which it returns.
func (t *Trace) sort() (origin int64) {
	slices.SortStableFunc(t.jobs, func(a, b job) int { return cmp.Compare(a.submit, b.submit) })
	origin = t.jobs[0].submit
	for i := range t.jobs {
		t.jobs[i].submit -= origin
	}
	return origin
}

func (j *job) account() string { return j.recorded.GetSpec().GetAccount() }

// submission returns what the job asks of a cluster.
func (j *job) submission(layout *layout.Layout) (*rpc.JobSpec, *rpc.User) {
	if j.recorded != nil {
		return recordedSpec(j.recorded, layout), j.recorded.Owner
	}
	return &rpc.JobSpec{
		Partitions: []string{layout.Partition("").Name}, Qos: accounts.NormalQos,
		Resources: &rpc.Resources{Tasks: j.cpus, TimeLimit: fsm.Duration(j.limit)},
	}, &rpc.User{Uid: j.user, Name: fmt.Sprint("user", j.user)}
}
