package view

import (
	"testing"

	"github.com/quorate/quorate/rpc"
)

func TestANodeIsPricedByTheDearestPartitionThatTheCallerSees(t *testing.T) {
	node := Node{&rpc.Node{Partitions: []string{"cheap", "dear"}, Hardware: &rpc.Hardware{Cpus: 4}}}
	partition := func(name string, weight float64) *rpc.PartitionConfig {
		return &rpc.PartitionConfig{Name: name, Billing: &rpc.BillingConfig{Cpu: weight}}
	}
	cheap, dear, other := partition("cheap", 1), partition("dear", 3), partition("other", 9)
	for name, c := range map[string]struct {
		seen  []*rpc.PartitionConfig
		want  uint64
		known bool
	}{
		"all":                {[]*rpc.PartitionConfig{dear, cheap, other}, 12000, true},
		"the cheaper":        {[]*rpc.PartitionConfig{cheap}, 4000, true},
		"none of the node's": {[]*rpc.PartitionConfig{other}, 0, false},
		"none":               {nil, 0, false},
	} {
		if got, known := node.Billing(&rpc.Config{Partitions: c.seen}); got != c.want || known != c.known {
			t.Errorf("seeing %s: got %d, %t, want %d, %t", name, got, known, c.want, c.known)
		}
	}
}
