package admission

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// expectSize starts a job, and checks that it gets the CPUs and memory with which it was admitted.
func (c *cluster) expectSize(text string, cpus uint32, memory uint64) {
	c.Helper()
	id := c.submit(text)
	c.plan()
	job := c.state.Job(id)
	admitted, got := job.Shape.AdmittedSize, sched.SizeOf(job.LastAttempt().GetAllocations())
	if got.Cpus != cpus || got.MemoryMb != memory || admitted.Cpus != cpus || admitted.MemoryMb != memory {
		c.Fatalf("{%s} is admitted with {%v} and gets {%v}, not %d CPUs and %d MiB", text, admitted, got, cpus, memory)
	}
	c.end(id)
}

// The first ten are what Slurm gives.
func TestAPartitionsDefaultsAndMostMemory(t *testing.T) {
	c := newCluster(t, `partitions:
  - {name: a, max_memory_per_cpu: 2000, default_memory_per_cpu: 1000, default_cpus_per_gpu: 3, default_memory_per_gpu: 2500}
  - {name: node, default_memory_per_node: 3000, max_memory_per_cpu: 1000}
  - {name: share, max_memory_per_cpu: 500}`)
	c.expectSize(`resources {memory_per_cpu_mb: 5000}`, 3, 5001)
	c.expectSize(`resources {memory_per_cpu_mb: 5000 cpus_per_task: 2}`, 6, 10002)
	c.expectSize(`resources {memory_per_cpu_mb: 3000 tasks: 2}`, 4, 6000)
	c.expectSize(`resources {memory_per_node_mb: 9000}`, 5, 9000)
	c.expectSize(`resources {memory_per_node_mb: 9000 tasks: 2}`, 5, 9000)
	c.expectSize(`resources {memory_per_node_mb: 0}`, 8, 16000)
	c.expectSize(`resources {gpus_per_node: 1}`, 3, 2500)
	c.expectSize(`resources {gpus_per_node: 1 tasks: 4}`, 4, 2500)
	c.expectSize(`resources {gpus_per_node: 1 memory_per_node_mb: 500}`, 3, 500)
	c.expectSize(`resources {gpus: 1 min_cpus_per_node: 1}`, 3, 2500)

	c.expectSize(``, 1, 1000)
	c.expectSize(`resources {gpus_per_node: 1 cpus_per_task: 1 memory_per_node_mb: 1}`, 1, 1)
	c.expectSize(`resources {gpus_per_node: 1 memory_per_gpu_mb: 9000}`, 5, 9000)
	c.expectSize(`partitions: "node"`, 3, 3000)
	c.expectSize(`partitions: "share" resources {tasks: 2}`, 2, 1000)
	c.expect(c.refusal(`resources {memory_per_node_mb: 16001}`), "9 CPUs")
}

// Jobs that differ only in their memory share a compiled shape, which must not lend one the CPUs of another.
func TestEveryAmountOfMemoryGetsItsOwnCPUs(t *testing.T) {
	c := newCluster(t, `{min_job_age: 0, partitions: [{name: a, max_memory_per_cpu: 1000}]}`)
	for _, memory := range []uint64{1000, 1001, 999, 2000, 1999, 2001, 7999, 8000, 1} {
		cpus := (memory + 999) / 1000
		c.expectSize(fmt.Sprintf(`resources {memory_per_node_mb: %d}`, memory), uint32(cpus), memory)
		c.expectSize(fmt.Sprintf(`resources {memory_per_gpu_mb: %d gpus: 1}`, memory), uint32(cpus), memory)
		c.expectSize(fmt.Sprintf(`resources {memory_per_cpu_mb: %d}`, memory), uint32(cpus), (memory+cpus-1)/cpus*cpus)
	}
}

func TestEachPartitionGivesItsOwnDefaults(t *testing.T) {
	c := newCluster(t, `
partitions:
  - {name: a, nodes: node1, default_cpus_per_gpu: 8}
  - {name: b, nodes: node2, default_cpus_per_gpu: 2, default_memory_per_gpu: 100}
  - {name: c, nodes: node3}
submit_rules:
  - {when: 'partition == "c" && default_memory', set: {memory_per_cpu: 'gpus * 300', requeue: 'false'}}`)
	for _, want := range []string{"a 8 16384 false", "b 8 400 false", "c 1 1200 true"} {
		gpus := map[byte]int{'a': 1, 'b': 4, 'c': 4}[want[0]]
		id := c.submit(fmt.Sprintf(`partitions: ["a", "b", "c"] resources {gpus_per_node: %d}`, gpus))
		c.plan()
		job := c.state.Job(id)
		size := sched.SizeOf(job.LastAttempt().GetAllocations())
		if got := fmt.Sprint(job.LastAttempt().GetPartition(), " ", size.Cpus, size.MemoryMb, job.Shape.NoRequeue); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func (c *cluster) expectRequeueable(id uint64, want bool) {
	c.Helper()
	if c.state.Job(id).Shape.NoRequeue == want {
		c.Errorf("job %d is {%v}", id, c.state.Job(id).Spec())
	}
}

func TestJobsFollowJobRequeueUnlessTheySay(t *testing.T) {
	c := newCluster(t, `
job_requeue: false
partitions: [{name: batch}, {name: scavenge}, {name: once}]
submit_rules:
  - {when: 'partition == "scavenge"', set: {requeue: 'true'}}
  - {when: 'partition == "once" && requeue', set: {requeue: 'false'}}`)
	for text, want := range map[string]bool{
		``: false, `requeue: true`: true, `auto_resume: true`: true, `requeue: true no_requeue: true`: false,
		`partitions: "scavenge"`: true, `partitions: "scavenge" allocation: true`: false, `partitions: "once" requeue: true`: false,
	} {
		c.expectRequeueable(c.submit(text), want)
	}
	c.expect(c.refusal(`partitions: "once" auto_resume: true`), "a rule of the site forbids")

	for text, field := range map[string]string{`auto_resume: true`: "auto_resume", `no_requeue: false`: "no_requeue"} {
		id := c.submit(``)
		c.expect(c.update(id, false, text, field), "")
		c.expect(c.update(id, false, `name: "other"`, "name"), "")
		c.expectRequeueable(id, true)
	}
	id := c.submit(``)
	c.plan()
	c.expect(c.update(id, false, `auto_resume: true`, "auto_resume"), "the site's settings")
}

func TestKillInvalidDepend(t *testing.T) {
	c := newCluster(t, `kill_invalid_depend: true`)
	first := c.submit(``)
	condition := fmt.Sprintf(`conditions {kind: DEPENDENCY_KIND_AFTER_NOT_OK job_id: %d}`, first)
	killed, kept := c.submit(`dependencies {`+condition+`}`), c.submit(`dependencies {keep_if_never: true `+condition+`}`)
	c.plan()
	c.end(first)
	c.expectJob(killed, "CANCELLED batch")
	c.expectJob(kept, "PENDING batch")
}

func TestVersion1TakesTheOptionsThatOverrideTheSite(t *testing.T) {
	c := newClusterAt(t, 1, ``)
	first := c.submit(`requeue: true`)
	c.submit(fmt.Sprintf(`dependencies {keep_if_never: true conditions {kind: DEPENDENCY_KIND_AFTER job_id: %d}}`, first))
	c.expect(c.update(first, false, ``, "no_requeue"), "")
}

func TestRulesSeeTheWorkingDirectory(t *testing.T) {
	c := newCluster(t, `submit_rules: [{when: 'work_dir startsWith "/home/" && cpus > 1', reject: use /scratch}]`)
	submit := func(dir string) (uint64, *rpc.Failure) {
		request := c.request(`resources {tasks: 2}`)
		request.Spec.WorkDir = []byte(dir)
		return c.trySubmit(request)
	}
	_, failure := submit("/scratch/../home/alice")
	c.expect(failure, "use /scratch")
	id, _ := submit("/scratch/alice")
	c.configure(`submit_rules: [{when: 'work_dir startsWith "/scratch/" && cpus > 1', reject: it is full}]`)
	c.plan()
	c.expectJob(id, "PENDING batch")
}

func TestWhomAPartitionDenies(t *testing.T) {
	const partitions = `
partitions:
  - {name: open}
  - {name: short, max_time: 1h}
  - {name: picky, deny_accounts: ci, deny_qos: low, allow_hosts: "login[1-2]"}`
	c := newCluster(t, partitions)
	c.changeAccounts(`put {accounts {name: "ci" parent: "root"} accounts {name: "nightly" parent: "ci"}}`)
	c.expect(c.refusal(`partitions: "picky" account: "nightly"`), "closed to account nightly")
	c.expect(c.refusal(`partitions: "picky" qos: "low"`), "closed to QOS low")
	for host, want := range map[string]string{"login2": "", "login3": "only from login[1-2], not from login3"} {
		request := c.request(`partitions: "picky"`)
		request.Host = host
		_, failure := c.trySubmit(request)
		c.expect(failure, want)
	}

	const long, denied = `partitions: ["open", "short"] resources {time_limit {seconds: 7200}}`, `partitions: ["open", "picky"] account: "ci"`
	queued := c.submit(long)
	c.submit(denied)
	c.configure("enforce_all_partitions: true" + partitions)
	c.expect(c.refusal(long), "partition short allows at most 1h")
	c.expect(c.refusal(denied), "closed to account ci")
	c.expect(c.update(queued, false, `name: "other"`, "name"), "")
	c.expect(c.update(queued, false, `resources {tasks: 2}`, "resources.tasks"), "partition short")
}

func TestWhatAChangeStrands(t *testing.T) {
	c := newCluster(t, `partitions: [{name: batch}, {name: old}, {name: group}, {name: shut}, {name: down, state: down}]`)
	want := map[uint64]Stranding{}
	for text, verdict := range map[string]Stranding{
		``:                                       {},
		`partitions: ["old", "batch"]`:           {},
		`partitions: "down"`:                     {},
		`partitions: "old"`:                      {Reason: "there is no partition old"},
		`partitions: "shut"`:                     {Reason: "partition shut starts no jobs"},
		`resources {time_limit {seconds: 7200}}`: {Reason: "the job needs 2h, and partition batch allows at most 1h"},
		`resources {tasks: 3}`:                   {Reason: "too large"},
		`partitions: "group"`:                    {Reason: "partition group is only for members of ml", WouldStart: true},
		`name: "bad"`:                            {Reason: "a bad name", WouldStart: true},
	} {
		want[c.submit(text)] = verdict
	}
	before := c.state
	c.state = before.Fork()
	c.configure(`
partitions: [{name: batch, max_time: 1h}, {name: group, allow_groups: ml}, {name: shut, state: inactive}]
submit_rules: [{when: 'cpus > 2', reject: too large}, {when: 'name == "bad"', reject: a bad name}]`)
	change := NewChange(before, c.state, noon)
	for id, verdict := range want {
		if got := change.Strands(c.state.Job(id), alice); got != verdict {
			t.Errorf("{%v} gets %+v, not %+v", fsm.SettingsOf(c.state.Job(id).Spec()), got, verdict)
		}
	}
}
