package sched

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/testseed"
)

// Over two weeks, chance alone takes the smallest share past the bound in one workload of a few hundred. So those
// weeks have the fixed workload of docs/fairshare.md, and a new workload gets longer.
func TestMachineTimeFollowsSharesInEachTree(t *testing.T) {
	const week = 7 * 24 * time.Hour
	t.Run("two weeks", func(t *testing.T) { checkMachineTime(t, rand.New(rand.NewPCG(1, 1)), 2*week) })
	t.Run("eight weeks", func(t *testing.T) { checkMachineTime(t, testseed.Rand(t), 8*week) })
}

// checkMachineTime has three users keep two partitions of the same nodes saturated, with jobs of mixed sizes.
// Their shares in the two trees run opposite ways.
func checkMachineTime(t *testing.T, random *rand.Rand, period time.Duration) {
	c := newCluster(t)
	c.configure(`
partitions: [{name: a, fairshare: up}, {name: b, fairshare: down}]
fairshare:
  - {name: up, entity: user, shares: [{path: ann, shares: 1}, {path: bo, shares: 2}, {path: cy, shares: 4}]}
  - {name: down, entity: user, shares: [{path: ann, shares: 4}, {path: bo, shares: 2}, {path: cy, shares: 1}]}
`)
	c.join("node[1-4]", &rpc.Hardware{Cpus: 8, MemoryMb: 8192})
	type member struct {
		partition, user string
		shares, used    float64
		waiting         int
	}
	members := []*member{
		{partition: "a", user: "ann", shares: 1},
		{partition: "a", user: "bo", shares: 2},
		{partition: "a", user: "cy", shares: 4},
		{partition: "b", user: "ann", shares: 4},
		{partition: "b", user: "bo", shares: 2},
		{partition: "b", user: "cy", shares: 1},
	}
	owners, total := map[uint64]*member{}, map[string]float64{}
	for c.now < epoch+int64(period) {
		for _, m := range members {
			for ; m.waiting < 8; m.waiting++ {
				limit := time.Duration(30+random.IntN(150)) * time.Minute
				resources := &rpc.Resources{Tasks: 2 << random.IntN(3), TimeLimit: fsm.Duration(int64(limit))}
				id, _ := c.submit(m.user, &rpc.JobSpec{Partitions: []string{m.partition}, Resources: resources}, false)
				owners[id] = m
			}
		}
		for _, start := range c.plan().Schedule.GetStarts() {
			m, used := owners[start.JobId], float64(resource.Sum(start.Allocations).CPUs)*time.Duration(start.TimeLimit).Hours()
			m.waiting, m.used, total[m.partition] = m.waiting-1, m.used+used, total[m.partition]+used
		}
		running := c.running()
		c.now = running[0].End
		for _, r := range running {
			if r.End == c.now {
				c.end(r.Job, peer.Ending_ENDING_EXITED)
			}
		}
		c.tick()
	}
	for _, m := range members {
		due := total[m.partition] * m.shares / 7
		t.Logf("%s in %s: %.0f CPU hours, %+.1f%%", m.user, m.partition, m.used, 100*(m.used/due-1))
		if m.used == 0 || math.Abs(m.used/due-1) > 0.05 {
			t.Errorf("that is not within 5%% of %.0f", due)
		}
	}
}
