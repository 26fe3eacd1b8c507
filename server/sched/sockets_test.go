package sched

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

// The twin knows nothing of sockets. Package integration/placement checks one node's cores, and this a job's several nodes.
func TestAJobThatIsAdmittedStartsOnEmptyNodesOfAnyShape(t *testing.T) {
	admitted := 0
	for seed := range testseed.Range(t, 3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		sometimes := func(most uint32) uint32 { return random.Uint32N(3) / 2 * (1 + random.Uint32N(most)) }
		c := newCluster(t)
		if random.IntN(4) == 0 {
			c.configure(`nodes: [{names: n0, weight: 2}]`)
		}
		for node := range 1 + random.IntN(3) {
			threads, first, second := 1+random.Uint32N(2), 2+random.Uint32N(3), 2+random.Uint32N(3)
			hardware := &rpc.Hardware{Cpus: (first + second) * threads, MemoryMb: 16000, Sockets: 2, ThreadsPerCore: threads, SocketCores: []uint32{first, second}}
			for range 1 + random.IntN(4) {
				hardware.GpuTypes, hardware.GpuSockets = append(hardware.GpuTypes, ""), append(hardware.GpuSockets, 1+random.Uint64N(2))
			}
			c.join(fmt.Sprint("n", node), hardware)
		}
		r := &rpc.Resources{
			MinNodes: sometimes(2), Tasks: sometimes(4) + sometimes(8), CpusPerTask: sometimes(4), ThreadsPerCore: sometimes(1), TasksPerCore: sometimes(1),
			TasksPerSocket: sometimes(3), CpusNearGpus: random.IntN(2) == 0, SpreadOverNodes: random.IntN(8) == 0,
		}
		if random.IntN(4) == 0 {
			r.RequiredNodes = "n0"
		}
		switch random.IntN(6) {
		case 0:
			r.Gpus, r.CpusPerGpu = 1+sometimes(5), sometimes(3)
		case 1:
			r.Gpus, r.TasksPerGpu = 1+sometimes(5), 1+sometimes(2)
			r.Tasks = r.Gpus * r.TasksPerGpu
		case 2:
			r.GpusPerTask = 1
		case 3:
			r.GpusPerNode = 1 + sometimes(2)
		case 4:
			r.GpusPerSocket, r.SocketsPerNode = 1, 1+sometimes(1)
		}
		id, failure := c.submit("alice", &rpc.JobSpec{Resources: r}, false)
		if failure != nil {
			continue
		}
		admitted++
		least := LeastSize(c.state, "batch", r, func(*rpc.Totals) *rpc.Failure { return nil })
		c.settle()
		size := SizeOf(c.state.Job(id).LastAttempt().GetAllocations())
		if size.Nodes == 0 || r.Tasks > 0 && size.Tasks != r.Tasks || size.Gpus < r.Gpus || size.Cpus < least.Cpus {
			var nodes []*rpc.Hardware
			for _, machine := range c.state.Layout().Machines {
				nodes = append(nodes, machine.Hardware)
			}
			t.Fatalf("seed %d: %v gets %v, and its least size is %v, on %v", seed, r, size, least, nodes)
		}
	}
	if admitted < 1000 {
		t.Errorf("only %d jobs were admitted", admitted)
	}
}
