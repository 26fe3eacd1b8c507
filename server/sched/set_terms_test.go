package sched

import (
	"testing"
	"time"

	"github.com/quorate/quorate/rpc"
)

// TestReservedStartOfCountsTakesFewTries is for a job whose sums suffice some 500 releases before it fits.
func TestReservedStartOfCountsTakesFewTries(t *testing.T) {
	const nodes = 1000
	for _, last := range []int{nodes - 100, nodes} {
		c := newCluster(t)
		c.configure(`nodes: [{names: "node[1-50]", features: a}, {names: "node[851-1000]", features: b}]`)
		c.join("node[1-1000]", &rpc.Hardware{Cpus: 1, MemoryMb: 1024})
		for i := range nodes {
			c.mustSubmit("resident", minutes(1+i))
		}
		c.settle()
		r := &rpc.Resources{MinNodes: 400, Constraint: "[a*50&(a|b)*50]"}
		if last == nodes {
			r.Constraint = "[a*50&(a|b)*50&(a|b)*50&(a|b)*50]"
		}
		c.mustSubmit("alice", r)
		p := NewForecast(c.state, c.now).lock()
		if len(p.booked.all) != 1 || p.booked.all[0].start != c.now+int64(last)*int64(time.Minute) {
			t.Errorf("%s: the job has no reserved start at the end of job %d", r.Constraint, last)
		}
		if p.looks > 2*vainLooks {
			t.Errorf("%s: the pass took %d looks at %d nodes", r.Constraint, p.looks, nodes)
		}
	}
}
