package view

import "fmt"

// A Tally counts what is allocated, idle, or neither because its node is out of service.
type Tally struct{ Allocated, Idle, Other uint32 }

// Total returns the sum of the three.
func (t Tally) Total() uint32 { return t.Allocated + t.Idle + t.Other }

func (t Tally) String() string {
	return fmt.Sprintf("%d/%d/%d/%d", t.Allocated, t.Idle, t.Other, t.Total())
}

func (t *Tally) add(n Node, allocated, total uint32) {
	t.Allocated += allocated
	free := total - min(allocated, total)
	if n.InService() {
		t.Idle += free
	} else {
		t.Other += free
	}
}

// CountNodes counts a node as allocated if a job holds any of it.
func CountNodes(nodes []Node) (t Tally) {
	for _, n := range nodes {
		if n.Busy() {
			t.add(n, 1, 1)
		} else {
			t.add(n, 0, 1)
		}
	}
	return t
}

// CountCPUs counts the CPUs that jobs can get.
func CountCPUs(nodes []Node) (t Tally) {
	for _, n := range nodes {
		t.add(n, n.GetAllocatedCpus(), n.GetHardware().GetCpus())
	}
	return t
}
