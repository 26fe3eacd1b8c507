package fsmtest

import (
	"testing"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// Cluster is a state in which each command comes a second after the last.
type Cluster struct {
	*fsm.State
	t testing.TB
}

// New returns a cluster with a document and some large nodes.
func New(t testing.TB, document string, nodes ...string) *Cluster {
	t.Helper()
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	c := &Cluster{fsm.New(), t}
	c.Do(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: parsed}}})
	for _, name := range nodes {
		hello := &peer.Hello{Hardware: &rpc.Hardware{Cpus: 1024, MemoryMb: 1 << 20}}
		c.Do(&fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: name, Hello: hello}}})
	}
	return c
}

// Do applies a command that must not be refused.
func (c *Cluster) Do(cmd *fsm.Command) *fsm.Result {
	c.t.Helper()
	cmd.Time = int64(c.Index()+1) * int64(time.Second)
	result, _ := c.Apply(c.Index()+1, 1, cmd)
	if result.Failure != nil {
		c.t.Fatalf("%v was refused: %s", cmd, result.Failure.Message)
	}
	return result
}

// Start submits a job to the default partition, and starts it on one CPU of each of some nodes.
func (c *Cluster) Start(uid uint32, account string, nodes ...string) uint64 {
	c.t.Helper()
	partition, script := c.Layout().Partition("").Name, &fsm.Blob{Hash: []byte{1}, Content: []byte{}}
	spec := &rpc.JobSpec{Account: account, Partitions: []string{partition}, Resources: new(rpc.Resources)}
	submit := &fsm.Submit{Spec: spec, Owner: &rpc.User{Uid: uid, Name: "ann"}, Script: script, Environment: script}
	start := &fsm.Start{JobId: c.Do(&fsm.Command{Op: &fsm.Command_Submit{Submit: submit}}).Id, Attempt: 1, Partition: partition}
	for _, name := range nodes {
		start.Allocations = append(start.Allocations, &rpc.Allocation{Node: name, Tasks: 1, Cpus: 1})
	}
	c.Do(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: &fsm.Schedule{PlannedAt: c.Index(), Starts: []*fsm.Start{start}}}})
	if c.Job(start.JobId).Run == nil {
		c.t.Fatalf("%v did not hold", start)
	}
	return start.JobId
}

// End has a node report that a job has ended there.
func (c *Cluster) End(id uint64, node string, ending peer.Ending) {
	c.t.Helper()
	report := &peer.Report{Id: c.Job(id).AttemptID(), Phase: peer.Phase_PHASE_ENDED, Ending: ending, Ran: true}
	c.Do(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: node, Reports: []*peer.Report{report}}}})
}
