//go:build hardware

package hardware

import (
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// probe returns a program that prints its task's rank, and what the kernel says that it may run on and take memory from.
func probe(c *harness.Cluster) string {
	return c.WriteFile("probe", `#!/bin/sh
while read -r name value; do [ "$name" = Cpus_allowed_list: ] && cpus=$value; done </proc/$$/status
read -r _ policy _ </proc/$$/numa_maps
[ "$policy" = default ] && policy=
echo "$SLURM_PROCID $cpus${policy:+/$policy}"
`)
}

// byRank returns what the probes printed, without their ranks and in that order.
func byRank(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	slices.Sort(lines) // No test has more than ten tasks.
	for i, line := range lines {
		_, lines[i], _ = strings.Cut(line, " ")
	}
	return strings.Join(lines, " ")
}

// awaitIdle waits until no job holds a core, so that the next gets the first ones.
func awaitIdle(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.Await(t, "an idle node", func() bool { return c.Node("node1").GetAllocatedCpus() == 0 })
}

func expectTasks(t *testing.T, c *harness.Cluster, rows [][2]string) {
	t.Helper()
	program := probe(c)
	for _, row := range rows {
		awaitIdle(t, c)
		if got := byRank(c.Shell(row[0] + " " + program).Succeeded(t)); got != row[1] {
			t.Errorf("%s: the tasks may use %s, want %s", row[0], got, row[1])
		}
	}
}

func TestEachTaskRunsOnItsOwnCPUs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Detect: true})
	expectTasks(t, c, [][2]string{
		{"srun -n4 -c2", "0-1 2-3 4-5 6-7"},
		{"srun -n4 -c2 --hint=nomultithread", "0,2 8,10 4,6 12,14"},
		{"srun -n2 --exclusive --cpu-bind=map_cpu:9,3", "9 3"},
		{"srun -n4", "0 2 1 3"},
		{"srun -n2 --exclusive", "0-7 8-15"},
		{"srun -N1 --exclusive -c4 -m block:block", "0-3 4-7 8-11 12-15"},
		{"srun -n2 --ntasks-per-socket=1", "0-1 8-9"},
		{"srun -n2 --ntasks-per-core=1 --cpu-bind=threads", "0 2"},
		{"srun -n2 --exclusive --cpu-bind=mask_cpu:0x300,0x11", "8-9 0,4"},
		{"srun -n2 --exclusive --cpu-bind=map_ldom:1,0", "8-15 0-7"},
		{"srun -n2 -c2 --cpu-bind=none", "0-3 0-3"},
		{"srun -n1 --core-spec=2", "0-5,8-13"},
		{"salloc -Q -n2 -c4 srun", "0-3 4-7"},
		{"srun -n2 --exclusive --mem-bind=local", "0-7/bind:0 8-15/bind:1"},
		{"srun -n2 --exclusive --mem-bind=map_mem:1,0", "0-7/bind:1 8-15/bind:0"},
		{"srun --mem-bind=mask_mem:3", "0-1/bind:0-1"},
		{"salloc -Q --mem-bind=prefer,map_mem:1 srun", "0-1/prefer:1"},
	})

	awaitIdle(t, c)
	c.Try("srun", "-c2", "--cpu-bind=map_cpu:9", "touch", "started").Refused(t, "asks for CPU 9, and on node1 the job has 0-1")
	c.Try("srun", "--mem-bind=map_mem:2", "touch", "started").Refused(t, "asks for NUMA node 2, and node1 has memory on 0-1")
	c.Shell("! test -e started").Succeeded(t)

	// Two jobs of one task have a core each, and so have two steps that run side by side.
	awaitIdle(t, c)
	for _, name := range []string{"first", "second"} {
		c.Submit("-o", name+".out", "--wrap", probe(c)+"; "+harness.Gate(name))
		c.AwaitGate(name)
	}
	step := func(name string) string {
		return "srun -n1 -o " + name + ".out " + c.WriteFile(name+".sh", "#!/bin/sh\n"+probe(c)+"; "+harness.Gate(name))
	}
	c.Submit("-n2", "-c2", "--wrap", step("third")+" & "+step("fourth")+"; wait")
	c.AwaitGate("third")
	c.AwaitGate("fourth")
	var got []string
	for _, name := range []string{"first", "second", "third", "fourth"} {
		got = append(got, byRank(c.AwaitFile(name+".out")))
	}
	if slices.Sort(got[2:]); strings.Join(got, " ") != "0-1 2-3 4-5 6-7" {
		t.Errorf("two jobs and then two steps may use %q", got)
	}
}

func TestAnImportedSiteThatCountsCoresHasThemAll(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Detect: true})
	slurm := c.WriteFile("slurm.conf", "ClusterName=dev\nSelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\nTaskPlugin=task/affinity,task/cgroup\n"+
		"NodeName=node1 CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=2000\nPartitionName=batch Nodes=node1 Default=YES\n")
	c.Run("quorate", "config", "apply", c.WriteFile("imported.yaml", c.Run("quorate", "import", slurm)))
	expectTasks(t, c, [][2]string{
		{"srun -c8", "0-15"},
		{"srun -n2", "0-1 2-3"},
		{"srun -n2 --hint=nomultithread", "0 2"},
	})
}
