package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/sched"
)

const nodeName = "n1"

// node is a cluster of one node: the real state machine and scheduler, and the node's choice of CPUs for each job.
type node struct {
	t        *testing.T
	random   *rand.Rand
	document string
	state    *fsm.State

	hardware    *rpc.Hardware // as it is offered
	processors  *wire.Processors
	gpus        []*wire.Gpu
	socketOfGPU []uint32
	jobs        []*job
}

// job is a running job.
type job struct {
	id         uint64
	launch     *peer.Launch
	held, cpus placement.CPUs // the second are less those that it leaves to the system
	gpus       []*wire.Gpu
}

func (j *job) onNode() placement.Job {
	return placement.Job{Node: nodeName, CPUs: j.cpus, GPUs: j.gpus}
}

// newNode gives a host four GPUs, each near some NUMA node, and random settings.
func newNode(t *testing.T, host *topology.Host, random *rand.Rand) *node {
	n := &node{t: t, random: random, state: fsm.New()}
	all, detected := host.Describe()
	detected.MemoryMb, detected.GpuTypes, detected.GpuSockets = 1<<20, nil, nil
	for index := range uint32(4) {
		home, gpu := all.Cores[random.IntN(len(all.Cores))], &wire.Gpu{Index: index}
		for _, core := range all.Cores {
			if core.NumaNode == home.NumaNode && core.Socket == home.Socket {
				gpu.NearCpus = append(gpu.NearCpus, core.Threads...)
			}
		}
		n.gpus, n.socketOfGPU = append(n.gpus, gpu), append(n.socketOfGPU, home.Socket)
		detected.GpuTypes, detected.GpuSockets = append(detected.GpuTypes, ""), append(detected.GpuSockets, 1<<home.Socket)
	}
	settings := []string{"", "", "", "unit: core", "share_cores: true", "one_task_per_core: true", "fill_sockets: true"}
	n.document = fmt.Sprintf("{cpus: {%s}, nodes: [{names: %s, reserved_cores: %d}]}", settings[random.IntN(len(settings))], nodeName, n.sometimes(2))
	parsed, err := config.Parse([]byte(n.document))
	if err != nil {
		t.Fatal(err)
	}
	n.apply(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: parsed}}})
	n.apply(&fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: nodeName, Hello: &peer.Hello{Hardware: detected}}}})
	n.hardware = n.state.Layout().Machine(nodeName).Hardware
	n.processors = topology.Offered(all, n.hardware)
	return n
}

func (n *node) site() *rpc.CpuConfig { return n.state.Config().GetCpus() }

func (n *node) now() int64 { return int64(n.state.Index()+1) * 1000 }

func (n *node) apply(cmd *fsm.Command) *fsm.Result {
	cmd.Time = n.now()
	result, _ := n.state.Apply(n.state.Index()+1, 1, cmd)
	if result.Failure != nil {
		n.t.Fatalf("%v was refused: %s", cmd, result.Failure.Message)
	}
	return result
}

// submit queues a job, unless no node could run it.
func (n *node) submit(r *rpc.Resources) {
	r.TimeLimit = fsm.Duration(int64(1+n.random.IntN(5)) * 3600e9)
	spec := &rpc.JobSpec{Resources: r, Partitions: []string{n.state.Layout().Partition("").Name}, Qos: accounts.NormalQos}
	owner, empty := &rpc.User{Uid: 1000, Name: "alice", Group: &rpc.Group{Name: "staff"}}, &fsm.Blob{Hash: []byte{1}, Content: []byte{}}
	if sched.Admit(n.state, spec, owner, n.now()) == nil {
		n.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{Spec: spec, Owner: owner, Script: empty, Environment: empty}}})
	}
}

// startJobs starts what the scheduler picks. The node hears of those jobs in any order.
func (n *node) startJobs() (started []*job) {
	schedule := sched.Plan(n.state, n.now()).Schedule
	if pending, _ := n.state.JobCounts(); schedule == nil && pending > 0 && len(n.jobs) == 0 {
		for id := range n.state.NextJobID() {
			if waiting := n.state.Job(id); waiting.GetState() == rpc.JobState_JOB_STATE_PENDING {
				n.t.Fatalf("the node is empty, and a job does not start\nsite: %s\nnode: %v\njob: %v", n.document, n.hardware, waiting.Shape.Resources)
			}
		}
	}
	if schedule == nil {
		return nil
	}
	if result := n.apply(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: schedule}}); int(result.Jobs.Changed) != len(schedule.Starts) {
		n.t.Fatalf("only %d of these starts held: %v", result.Jobs.Changed, schedule)
	}
	for _, i := range n.random.Perm(len(schedule.Starts)) {
		started = append(started, n.start(schedule.Starts[i]))
	}
	return started
}

func (n *node) start(start *fsm.Start) *job {
	allocation := start.Allocations[0]
	j := &job{id: start.JobId, launch: &peer.Launch{
		Spec: n.state.Job(start.JobId).Spec(), Allocation: allocation, Allocations: start.Allocations, Hardware: []*rpc.Hardware{n.hardware},
	}}
	for _, index := range allocation.GpuIndexes {
		j.gpus = append(j.gpus, n.gpus[index])
	}
	taken := map[uint32]bool{}
	for _, other := range n.jobs {
		for _, thread := range other.held.Threads() {
			taken[thread] = true
		}
	}
	var err error
	j.held, err = placement.Choose(placement.OfNode(n.processors), func(cpu placement.CPU) bool { return !taken[cpu.Threads[0]] }, allocation, j.gpus)
	if err != nil {
		n.t.Fatal(err)
	}
	j.cpus = j.held.WithoutSpecialized(j.launch.Spec.Resources.SpecializedCores)
	n.jobs = append(n.jobs, j)
	return j
}

func (n *node) end(j *job) {
	report := &peer.Report{Id: &peer.AttemptId{JobId: j.id, Attempt: 1}, Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_EXITED, Ran: true}
	n.apply(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: nodeName, Reports: []*peer.Report{report}}}})
	n.jobs = slices.DeleteFunc(n.jobs, func(other *job) bool { return other == j })
}
