package layout

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/testseed"
)

// sometimes returns zero, which is "not given", about half of the time.
func sometimes(random *rand.Rand, most uint32) uint32 {
	return random.Uint32N(2) * random.Uint32N(most+1)
}

func randomJob(random *rand.Rand) *peer.Launch {
	launch := &peer.Launch{}
	for i := range 1 + random.IntN(4) {
		launch.Allocations = append(launch.Allocations, &rpc.Allocation{
			Node: fmt.Sprint("n", i), Cpus: 1 + random.Uint32N(8), MemoryMb: 8, GpuIndexes: []uint32{1, 3, 4}[:random.IntN(4)],
		})
	}
	return launch
}

func randomShape(random *rand.Rand) *peer.StepShape {
	return &peer.StepShape{
		Tasks: sometimes(random, 8), MinNodes: sometimes(random, 3), TasksPerNode: sometimes(random, 3), CpusPerTask: sometimes(random, 2),
		MemoryPerCpuMb: uint64(sometimes(random, 2)), GpusPerTask: sometimes(random, 1), Gpus: sometimes(random, 2),
		Cyclic: random.IntN(2) == 0, Exact: random.IntN(2) == 0,
	}
}

func TestStepsNeverHoldMoreThanTheirJob(t *testing.T) {
	placed, waited := 0, 0
	for seed := range testseed.Range(t, 500) {
		random := rand.New(rand.NewPCG(seed, 0))
		job := randomJob(random)
		pool := NewPool(1, job, nil)
		var running []*peer.Layout
		for range 20 {
			if len(running) > 0 && random.IntN(3) == 0 {
				at := random.IntN(len(running))
				pool.Return(running[at])
				running = slices.Delete(running, at, at+1)
			}
			shape := randomShape(random)
			layout, err := pool.Take(shape)
			if errors.Is(err, ErrBusy) {
				waited++
				if len(running) == 0 {
					t.Fatalf("seed %d: %v waits in an idle job", seed, shape)
				}
			}
			if err != nil {
				continue
			}
			placed, running = placed+1, append(running, layout)
			if err := errors.Join(checkLayout(layout), checkShares(job, running)); err != nil {
				t.Fatalf("seed %d: %v\njob: %v\nstep: %v", seed, err, job, layout)
			}
		}
	}
	if placed < 1000 || waited < 1000 {
		t.Errorf("only %d steps were placed and %d had to wait", placed, waited)
	}
}

func checkLayout(layout *peer.Layout) error {
	shape, totals := layout.GetShape(), Totals(layout)
	if shape.Tasks > 0 && totals.Tasks != shape.Tasks || totals.Gpus < shape.Gpus {
		return fmt.Errorf("it has %v", totals)
	}
	for _, p := range layout.GetNodes() {
		tasks := uint32(len(p.Ranks))
		if p.Cpus < tasks*max(shape.CpusPerTask, 1) || uint32(len(p.Gpus)) < tasks*shape.GpusPerTask || shape.TasksPerNode > 0 && tasks > shape.TasksPerNode {
			return fmt.Errorf("its tasks do not fit on %s", p.Node)
		}
		if _, _, err := Locate(layout, &rpc.Allocation{Node: p.Node}); err != nil {
			return err
		}
	}
	return nil
}

func checkShares(job *peer.Launch, running []*peer.Layout) error {
	for _, node := range job.Allocations {
		cpus, memory, gpus := int(node.Cpus), int(node.MemoryMb), slices.Clone(node.GpuIndexes)
		for _, layout := range running {
			at := slices.IndexFunc(layout.Nodes, func(p *peer.Placement) bool { return p.Node == node.Node })
			if at < 0 {
				continue
			}
			p, before := layout.Nodes[at], len(gpus)
			cpus, memory = cpus-int(p.Cpus), memory-int(p.MemoryMb)
			gpus = slices.DeleteFunc(gpus, func(gpu uint32) bool { return slices.Contains(p.Gpus, gpu) })
			if cpus < 0 || memory < 0 || len(gpus) != before-len(p.Gpus) {
				return fmt.Errorf("%s is overcommitted", node.Node)
			}
		}
	}
	return nil
}

func TestAJobThatHasLostANodeLaysStepsOutOnTheRest(t *testing.T) {
	job := &peer.Launch{}
	for _, name := range []string{"n1", "n2", "n3"} {
		job.Allocations = append(job.Allocations, &rpc.Allocation{Node: name, Tasks: 2, Cpus: 2})
	}
	pool := NewPool(1, job, nil)
	whole := &peer.StepShape{Tasks: 6, MinNodes: 3, InheritsTasks: true, InheritsNodes: true}
	before, err := pool.Take(whole)
	if err != nil {
		t.Fatal(err)
	}
	pool.Lose("n2")
	pool.Lose("n2")
	pool.Return(before)
	for _, shape := range []*peer.StepShape{{Tasks: 6, MinNodes: 3, InheritsTasks: true}, {Tasks: 1, RequiredNodes: "n2"}, {Tasks: 5}} {
		if _, err := pool.Take(shape); err == nil || !strings.Contains(err.Error(), "and has lost n2") {
			t.Errorf("{%v} gets %v", shape, err)
		}
	}
	after, err := pool.Take(whole)
	if err != nil || Nodes(after) != "n[1,3]" || Totals(after).GetTasks() != 4 {
		t.Errorf("got %v, %v", after, err)
	}
}
