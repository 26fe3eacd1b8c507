package scheduling

import (
	"math"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// usageIn returns the usage of each top-level member of a tree.
func usageIn(t *testing.T, c *harness.Cluster, tree string) map[string]float64 {
	t.Helper()
	response, err := c.Client.ListShares(t.Context(), &rpc.ListSharesRequest{Tree: tree})
	if err != nil {
		t.Fatal(err)
	}
	usage := map[string]float64{}
	for _, share := range response.Shares {
		if len(share.Path) == 1 {
			usage[share.Path[0]] = share.Usage
		}
	}
	return usage
}

// PBS Pro PP-1217: two trees share a node. The same jobs run twice, under two accounts, and the second
// time the leader dies under them. Real runs differ in length, so each is held to its own jobs' times.
func TestTwoTreesAreChargedOnceThroughAFailover(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 1, CPUs: 4, Config: `
partitions: [{name: short, max_time: 2h}, {name: owners, tier: 2, fairshare: physics}]
fairshare: [{name: default, half_life: 3650d}, {name: physics, half_life: 3650d}]
submit_rules: [{when: 'partition == "owners"', set: {account: '"resv-" + account'}}]
`})
	for account, disturb := range map[string]func(){"calm": func() {}, "rough": func() { c.Dev("start", c.Dev("kill", "leader")) }} {
		submit := func(partition, cpus, script string) uint64 {
			return c.Submit("-A", account, "-p", partition, "-c", cpus, "--wrap", script)
		}
		short, owners := submit("short", "1", harness.Gate(account+"1")), submit("owners", "3", harness.Gate(account+"2"))
		c.AwaitGate(account + "1")
		c.AwaitGate(account + "2")
		earlier, later := submit("short", "4", "true"), submit("owners", "4", "true")
		harness.Await(t, "usage to accrue while the jobs run", func() bool { return usageIn(t, c, "default")[account] > 0.5 })
		disturb()
		c.Open(account + "1")
		c.Open(account + "2")

		if c.AwaitState(earlier, "COMPLETED").StartTime.AsTime().Before(c.AwaitState(later, "COMPLETED").EndTime.AsTime()) {
			t.Errorf("%s: the owners' job did not go first", account)
		}
		cost := func(ids ...uint64) (cpuSeconds float64) {
			for _, id := range ids {
				job := c.AwaitState(id, "COMPLETED")
				cpuSeconds += float64(job.Totals.Cpus) * job.EndTime.AsTime().Sub(job.StartTime.AsTime()).Seconds()
			}
			return cpuSeconds
		}
		for tree, want := range map[string]map[string]float64{
			"default": {account: cost(short, earlier)}, "physics": {"resv-" + account: cost(owners, later)},
		} {
			got := usageIn(t, c, tree)
			for _, name := range []string{account, "resv-" + account} {
				if math.Abs(got[name]-want[name]) > 0.05 {
					t.Errorf("in tree %s, %s has a usage of %.3f, and its jobs there held %.3f CPU seconds", tree, name, got[name], want[name])
				}
			}
		}
	}
}
