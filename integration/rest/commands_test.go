//go:build rest

package rest

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/slurmschema"
)

const siteDocument = `
name: lab
licenses: [{name: sim, count: 4}]
nodes:
  - {names: "node[1-2]", gpus: [{type: h100, count: 4}], features: [fast]}
partitions:
  - {name: batch, default: true, default_time: 30m, max_time: 2h, default_memory_per_cpu: 512}
  - {name: gpu, nodes: "node[1-2]", tier: 3}
`

// A site is a cluster whose jobs and nodes stand still in many states. The GPUs of node1 and node2 have a type, node3 is drained
// and node4 is reserved. Each has two sockets of two cores with two threads.
type site struct {
	*harness.Cluster
	t           *testing.T
	me          *user.User
	group       string
	began, idle int64 // before the cluster started, and before the last job on node4 did

	failed, killed, training, requeued, array, held, waiting, later string
}

func startSite(t *testing.T) *site {
	s := &site{t: t, began: time.Now().Unix()}
	s.Cluster = harness.Start(t, harness.Options{Nodes: 4, Sockets: 2, CoresPerSocket: 2, ThreadsPerCore: 2, MemoryMB: 8192, GPUs: 4, Config: siteDocument})
	var err error
	if s.me, err = user.Current(); err != nil {
		t.Fatal(err)
	}
	group, err := user.LookupGroupId(s.me.Gid)
	if err != nil {
		t.Fatal(err)
	}
	s.group = group.Name
	s.Run("sacctmgr", "-iQ", "add", "account", "physics", "MaxJobs=7", "Fairshare=40")
	s.Run("sacctmgr", "-iQ", "add", "account", "optics", "Parent=physics")
	s.Run("sacctmgr", "-iQ", "add", "user", "nobody", "Account=physics,optics")
	s.Run("sacctmgr", "-iQ", "add", "qos", "high", "Priority=10")
	s.Run("scontrol", "update", "NodeName=node3", "State=DRAIN", "Reason=bad fan")

	// Its last_busy must be told from the time at which node4 joined.
	joined := s.Node("node4").GetLastBusyTime().GetSeconds()
	harness.Await(t, "the next second", func() bool { return time.Now().Unix() > joined })
	s.idle = time.Now().Unix()
	s.failed = s.submit("FAILED", "-w", "node4", "-J", "fails", "-t", "5", "--wrap", "srun -J first sh -c 'exit 5'; exit 3")
	s.killed = s.submit("FAILED", "-w", "node4", "--wrap", "kill -KILL $$")
	s.Run("scontrol", "create", "reservation", "ReservationName=course", "StartTime=now", "Duration=60", "Nodes=node4",
		"Users="+s.me.Username, "Accounts=physics", "Flags=DAILY")

	script := s.WriteFile("train.sh", "#!/bin/sh\nsrun -J train -n2 sh -c '"+harness.Gate("train")+"'\n")
	s.training = s.submit("RUNNING", "-J", "trainer-0", "-p", "gpu", "-A", "physics", "-q", "high", "-N2", "-n2", "-c2", "--gpus-per-node=h100:2",
		"--mem=1G", "-t", "90", "-L", "sim:3", "-o", "%x-%j.out", "-e", "err", "--comment=run 7", "--mail-type=END,TIME_LIMIT", script, "fast")
	s.AwaitGate("train")
	s.requeued = s.submit("RUNNING", "-w", "node1", "--wrap", harness.Gate("again$SLURM_RESTART_COUNT"))
	s.AwaitGate("again")
	s.Run("scontrol", "requeue", s.requeued)
	s.AwaitGate("again1")
	s.array = fmt.Sprint(s.Submit("-w", "node2", "-a", "1-5%1", "--wrap", harness.Gate("task")))
	s.AwaitGate("task")
	s.held = s.submit("PENDING", "--hold", "-d", "afterok:"+s.training, "-G", "3", "--wrap", "true")
	s.waiting = s.submit("PENDING", "-p", "gpu", "-n4", "--gpus-per-task=2", "--mem-per-cpu=100", "-t", "10", "--wrap", "true")
	s.later = s.submit("PENDING", "--begin=2090-01-02T03:04:05", "--wrap", "true")
	return s
}

func (s *site) submit(state string, args ...string) string {
	s.t.Helper()
	id := s.Submit(args...)
	s.AwaitState(id, state)
	return fmt.Sprint(id)
}

// answerSchemas has the schema of the answers that have each list.
var answerSchemas = map[string]string{
	"jobs": "openapi_job_info_resp", "nodes": "openapi_nodes_resp", "partitions": "openapi_partition_resp",
	"reservations": "openapi_reservation_resp", "licenses": "openapi_licenses_resp", "pings": "openapi_ping_array_resp",
	"statistics": "openapi_diag_resp", "shares": "openapi_shares_resp", "accounts": "openapi_accounts_resp", "users": "openapi_users_resp",
	"associations": "openapi_assocs_resp", "qos": "openapi_slurmdbd_qos_resp", "TRES": "openapi_tres_resp", "clusters": "openapi_clusters_resp",
}

// printed runs a command line, validates what it prints against the document of the version that it names, and returns the
// member with this key.
func printed(t *testing.T, c *harness.Cluster, key, line string) value {
	t.Helper()
	words := strings.Fields(line)
	text := []byte(c.Run(words[0], words[1:]...))
	version := strings.TrimPrefix(decode(t, text).at("meta.plugin.data_parser").String(), "data_parser/")
	if _, asked, found := strings.Cut(line, "--json="); found && !strings.HasPrefix(asked, version) || !found && version != latest {
		t.Errorf("%s is of the version %s", line, version)
	}
	switch {
	case words[0] == "sacct":
		return validate(t, version, "openapi_slurmdbd_jobs_resp", text).at(key)
	case answerSchemas[key] == "" || strings.Contains(line, "listjobs"):
		return validateUndocumented(t, version, key, text)
	}
	return validate(t, version, answerSchemas[key], text).at(key)
}

// validateUndocumented checks a list that only commands have. The documents describe its envelope, and sinfo's partitions.
func validateUndocumented(t *testing.T, version, key string, text []byte) value {
	t.Helper()
	answer := decode(t, text)
	envelope := map[string]any{}
	for name := range slurmschema.Named(t, version, "openapi_resp").Properties {
		envelope[name] = answer.at(name).raw
	}
	validatePart(t, slurmschema.Named(t, version, "openapi_resp"), value{raw: envelope})
	for _, item := range answer.at(key).items() {
		if key == "sinfo" {
			validatePart(t, slurmschema.Named(t, version, "partition_info"), item.at("partition"))
		}
	}
	return answer.at(key)
}

func validatePart(t *testing.T, schema *openapi3.Schema, part value) {
	t.Helper()
	validateWith(t, schema, []byte(part.String()))
}

func (s *site) print(t *testing.T, key, line string) value {
	t.Helper()
	return printed(t, s.Cluster, key, line)
}

// seconds returns a time, whether it is plain or an object.
func seconds(t *testing.T, v value) int64 {
	t.Helper()
	n, err := strconv.ParseInt(strings.TrimPrefix(v.String(), "*"), 10, 64)
	if err != nil {
		t.Fatalf("%s is %s", v.path, v)
	}
	return n
}

// expectInOrder checks that the times at some paths do not go back, and lie between a time and now.
func expectInOrder(t *testing.T, from int64, v value, paths ...string) {
	t.Helper()
	times := []int64{from}
	for _, path := range paths {
		times = append(times, seconds(t, v.at(path)))
	}
	if times = append(times, time.Now().Unix()); !slices.IsSorted(times) {
		t.Errorf("%s: the start, %s and now are out of order: %d", v.path, strings.Join(paths, ", "), times)
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	for name, test := range map[string]func(*testing.T){
		"versions": s.testVersions, "running job": s.testRunningJob, "other jobs": s.testOtherJobs, "steps": s.testSteps,
		"accounting": s.testAccounting, "nodes": s.testNodes, "partitions": s.testPartitions, "reservations": s.testReservations,
		"sinfo": s.testSinfo, "filters": s.testFilters, "tools": s.testTools,
		"accounts": s.testAccounts, "controllers": s.testControllers,
	} {
		t.Run(name, test)
	}
}

func (s *site) testVersions(t *testing.T) {
	for _, version := range slurmschema.Versions {
		for line, key := range map[string]string{
			"squeue -t all": "jobs", "squeue -s": "steps", "sacct -D": "jobs", "sinfo": "sinfo", "sinfo -T": "reservations",
			"scontrol show job": "jobs", "scontrol show step": "steps", "scontrol show node": "nodes",
			"scontrol show partition": "partitions", "scontrol show reservation": "reservations",
			"scontrol show licenses": "licenses", "scontrol liststeps node1": "steps", "scontrol listpids * node1": "pids",
			"scontrol ping": "pings", "sacctmgr show account withassoc": "accounts", "sacctmgr show user withassoc": "users",
			"sacctmgr show assoc": "associations", "sacctmgr show qos": "qos", "sacctmgr show tres": "TRES", "sacctmgr show cluster": "clusters",
		} {
			if list := s.print(t, key, line+" --json="+version); len(list.items()) == 0 {
				t.Errorf("%s lists nothing", line)
			}
		}
		s.print(t, "statistics", "sdiag --json="+version)
		s.print(t, "shares", "sshare -a --json="+version)
	}
	decode(t, []byte(s.Run("scontrol", "--json", "show", "partition"))).expect(facts{
		"errors": "[]", "warnings": "[]", "meta.command": `["scontrol","--json","show","partition"]`, "meta.slurm.cluster": "lab",
		"meta.slurm.version.major": "25", "meta.slurm.version.minor": "11", "meta.client.user": s.me.Username,
		"meta.slurm.release": strings.Fields(s.Run("sinfo", "--version"))[1],
	})
}

func (s *site) testRunningJob(t *testing.T) {
	harness.ExpectText(t, s.Run("scontrol", "-d", "show", "job", s.training), "Nodes=node2 CPUs=2 Mem=1024 GRES=gpu:h100:2(IDX:0-1)\n")
	for _, line := range []string{"squeue --json -j ", "scontrol --json show job "} {
		job := s.print(t, "jobs", line+s.training).at("0")
		job.expect(facts{
			"job_id": s.training, "step_id.job_id": "*" + s.training, "name": "trainer-0", "user_name": s.me.Username, "user_id": s.me.Uid,
			"group_name": s.group, "group_id": s.me.Gid, "account": "physics", "partition": "gpu", "qos": "high", "cluster": "lab",
			"job_state": `["RUNNING"]`, "state_reason": "None", "hold": "false", "nodes": "node[1-2]", "scheduled_nodes": "",
			"batch_host": "node1", "batch_flag": "true", "command": s.Work + "/train.sh fast", "dependency": "", "comment": "run 7",
			"current_working_directory": s.Work, "standard_output": "%x-%j.out", "stdout_expanded": s.Work + "/trainer-0-" + s.training + ".out",
			"standard_error": "err", "stderr_expanded": s.Work + "/err", "stdin_expanded": "/dev/null", "restart_cnt": "0",
			"cpus": "*4", "node_count": "*2", "tasks": "*2", "cpus_per_task": "*2", "priority": "*1", "time_limit": "*90",
			"array_job_id": "*0", "array_task_id": "*unset", "het_job_id": "*0", "memory_per_node": "*1024", "memory_per_cpu": "*unset",
			"tres_per_job": "", "tres_per_node": "gres/gpu:h100:2", "tres_per_task": "", "licenses": "sim:3", "licenses_allocated": "sim:3",
			"gres_detail":    `["gpu:h100:2(IDX:0-1)","gpu:h100:2(IDX:0-1)"]`,
			"tres_alloc_str": "cpu=4,mem=2G,node=2,billing=36,gres/gpu=4,gres/gpu:h100=4", "billable_tres": "*36",
			"exit_code.status": `["SUCCESS"]`, "exit_code.return_code": "*0", "exit_code.signal.id": "*unset", "mail_type": `["END","TIME=100%"]`,
			"job_resources.cpus": "4", "job_resources.nodes.count": "2", "job_resources.nodes.list": "node[1-2]",
		})
		harness.ExpectText(t, job.at("submit_line").String(), "sbatch --parsable -J trainer-0 -p gpu")
		if _, err := os.Stat(job.at("stdout_expanded").String()); err != nil {
			t.Error(err)
		}
		expectInOrder(t, s.began, job, "submit_time", "eligible_time", "start_time")
		if limit := seconds(t, job.at("end_time")) - seconds(t, job.at("start_time")); limit != 90*60 {
			t.Errorf("it is to end %d s after its start", limit)
		}
		for i, node := range job.at("job_resources.nodes.allocation").items() {
			node.expect(facts{"name": fmt.Sprint("node", i+1), "cpus.count": "2", "cpus.used": "2", "memory.allocated": "1024"})
			if cores := node.at("sockets").String(); strings.Count(cores, `"ALLOCATED"`) != 1 || strings.Count(cores, `"UNALLOCATED"`) != 3 {
				t.Errorf("it should hold one core of four: %s", cores)
			}
		}
	}
}

func (s *site) testOtherJobs(t *testing.T) {
	jobs := s.print(t, "jobs", "squeue --json -t all")
	jobs.where("job_id", s.failed).expect(facts{
		"job_state": `["FAILED"]`, "state_reason": "NonZeroExitCode", "exit_code.status": `["ERROR"]`, "exit_code.return_code": "*3",
		"derived_exit_code.return_code": "*unset", "nodes": "node4", "job_resources.nodes.allocation.0.cpus.used": "0", "gres_detail": "[]",
		"standard_output": "slurm-%j.out", "standard_error": "", "stderr_expanded": "", "quorate.explanation": "exit status 3",
	})
	expectInOrder(t, s.idle, jobs.where("job_id", s.failed), "submit_time", "start_time", "end_time")
	jobs.where("job_id", s.killed).expect(facts{
		"exit_code.status": `["SIGNALED"]`, "exit_code.return_code": "*unset", "exit_code.signal.id": "*9", "exit_code.signal.name": "KILL",
	})
	requeued := jobs.where("job_id", s.requeued)
	requeued.expect(facts{
		"job_state": `["RUNNING"]`, "restart_cnt": "1", "time_limit": "*30", "requeue": "true",
		"quorate.attempts.0.state": `["REQUEUED"]`, "quorate.attempts.0.cause": "request", "quorate.attempts.0.nodes": "node1",
		"quorate.attempts.1.number": "2", "quorate.attempts.1.state": `["RUNNING"]`, "quorate.attempts.1.end_time": "*0",
	})
	requeued.at("quorate.requeues").where("cause", "request").expect(facts{"count": "1", "limit": "*infinite"})
	requeued.at("quorate.requeues").where("cause", "node_failure").expect(facts{"count": "0", "limit": "*2"})
	jobs.where("array_task_id", "*1").expect(facts{
		"array_job_id": "*" + s.array, "array_task_string": "", "job_state": `["RUNNING"]`, "stdout_expanded": s.Work + "/slurm-" + s.array + "_1.out",
	})
	jobs.where("job_id", s.array).expect(facts{
		"array_job_id": "*" + s.array, "array_task_id": "*unset", "array_task_string": "2-5%1", "array_max_tasks": "*1", "state_reason": "JobArrayTaskLimit",
	})
	jobs.where("job_id", s.held).expect(facts{
		"job_state": `["PENDING"]`, "state_reason": "JobHeldUser", "hold": "true", "priority": "*0", "job_resources": "null", "nodes": "",
		"dependency": "afterok:" + s.training + "(unfulfilled)", "tres_per_job": "gres/gpu:3", "tres_alloc_str": "", "start_time": "*0",
	})
	waiting := jobs.where("job_id", s.waiting)
	waiting.expect(facts{
		"state_reason": "Resources", "hold": "false", "scheduled_nodes": "node[1-2]", "tres_per_task": "gres/gpu:2", "memory_per_cpu": "*100",
		"memory_per_node": "*unset", "node_count": "*2", "tasks": "*4", "tres_req_str": "cpu=4,mem=400M,node=2,billing=68,gres/gpu=8",
	})
	if start, free := seconds(t, waiting.at("start_time")), seconds(t, jobs.where("job_id", s.training).at("end_time")); start < free || start > free+120 {
		t.Errorf("it is expected at %d, and its GPUs come free at %d", start, free)
	}
	begin := time.Date(2090, 1, 2, 3, 4, 5, 0, time.Local).Unix()
	jobs.where("job_id", s.later).expect(facts{"state_reason": "BeginTime", "hold": "false", "eligible_time": fmt.Sprint("*", begin)})
}

func (s *site) testSteps(t *testing.T) {
	for _, line := range []string{"squeue --json --steps=", "scontrol --json show step "} {
		step := s.print(t, "steps", line+s.training+".0").at("0")
		step.expect(facts{
			"id": s.training + ".0", "name": "train", "state": `["RUNNING"]`, "nodes": "node[1-2]", "number_tasks": "2", "number_cpus": "4",
			"partition": "gpu", "user": s.me.Username,
		})
		expectInOrder(t, s.began, step, "time.start")
	}
}

func (s *site) testAccounting(t *testing.T) {
	jobs := s.print(t, "jobs", "sacct --json")
	failed := jobs.where("job_id", s.failed)
	failed.expect(facts{
		"name": "fails", "user": s.me.Username, "group": s.group, "partition": "batch", "nodes": "node4", "allocation_nodes": "1",
		"state.current": `["FAILED"]`, "state.reason": "None", "exit_code.status": `["ERROR"]`, "exit_code.return_code": "*3",
		"derived_exit_code.return_code": "*5", "working_directory": s.Work, "time.limit": "*5", "stdout_expanded": s.Work + "/slurm-" + s.failed + ".out",
		"steps.0.step.id": s.failed + ".batch", "steps.0.exit_code.return_code": "*3", "steps.0.nodes.list": `["node4"]`,
		"steps.1.step.id": s.failed + ".0", "steps.1.step.name": "first", "steps.1.state": `["FAILED"]`, "steps.1.exit_code.return_code": "*5",
		"steps.1.tasks.count": "1", "steps.1.tres.requested.total.0.type": "cpu", "steps.1.quorate.peaks.0.node": "node4", "quorate.attempt": "1",
	})
	harness.ExpectText(t, failed.at("submit_line").String(), "sbatch --parsable -w node4 -J fails")
	expectInOrder(t, s.idle, failed, "time.submission", "time.eligible", "time.start", "steps.1.time.start", "steps.1.time.end", "time.end")
	if between := seconds(t, failed.at("time.end")) - seconds(t, failed.at("time.start")); between-seconds(t, failed.at("time.elapsed")) > 1 {
		t.Errorf("%s s elapsed in %d s", failed.at("time.elapsed"), between)
	}

	training := jobs.where("job_id", s.training)
	training.expect(facts{"account": "physics", "qos": "high", "state.current": `["RUNNING"]`, "time.end": "0", "comment.job": "run 7"})
	for _, list := range []string{"tres.allocated", "tres.requested"} {
		var got []string
		for _, tres := range training.at(list).items() {
			got = append(got, fmt.Sprint(tres.at("type"), "|", tres.at("name"), "|", tres.at("id"), "=", tres.at("count")))
		}
		if want := "cpu||1=4 mem||2=2048 node||4=2 billing||5=36 gres|gpu|1001=4 gres|gpu:h100|1002=4 license|sim|1003=3"; strings.Join(got, " ") != want {
			t.Errorf("%s is %s, want %s", list, got, want)
		}
	}
	harness.ExpectText(t, s.Run("sacctmgr", "-P", "show", "tres"), "gres|gpu|1001\ngres|gpu:h100|1002\nlicense|sim|1003")
	jobs.where("job_id", s.held).expect(facts{
		"state.current": `["PENDING"]`, "state.reason": "JobHeldUser", "hold": "true", "nodes": "None assigned", "steps": "[]", "time.start": "0",
		"tres.allocated": "[]", "tres.requested.0.type": "cpu",
	})
	jobs.where("job_id", s.array).expect(facts{"array.job_id": s.array, "array.task": "2-5%1", "array.limits.max.running.tasks": "1"})
	s.print(t, "jobs", "sacct --json -D -j "+s.requeued).expect(facts{
		"0.state.current": `["REQUEUED"]`, "0.quorate.attempt": "1", "1.state.current": `["RUNNING"]`, "1.quorate.attempt": "2", "1.restart_cnt": "1",
	})
}

func (s *site) testNodes(t *testing.T) {
	nodes := s.print(t, "nodes", "scontrol show nodes --json")
	nodes.at("0").expect(facts{
		"name": "node1", "hostname": "node1", "state": `["MIXED"]`, "reason": "", "partitions": `["batch","gpu"]`, "features": `["fast"]`,
		"cpus": "8", "sockets": "2", "cores": "2", "threads": "2", "alloc_cpus": "4", "alloc_idle_cpus": "4", "real_memory": "8192",
		"alloc_memory": "2048", "gres": "gpu:h100:4(S:0-1)", "gres_used": "gpu:h100:2(IDX:0-1)", "tres": "cpu=8,mem=8G,billing=40,gres/gpu=4",
		"tres_used": "cpu=4,mem=2G,gres/gpu=2",
	})
	nodes.at("2").expect(facts{
		"state": `["IDLE","DRAIN"]`, "reason": "bad fan", "reason_set_by_user": s.me.Username, "features": "[]", "gres": "gpu:4(S:0-1)", "gres_used": "gpu:0", "tres_used": "",
	})
	nodes.at("3").expect(facts{"state": `["IDLE","RESERVED"]`, "reservation": "course"})
	expectInOrder(t, s.began, nodes.at("2"), "slurmd_start_time", "last_busy", "reason_changed_at")
	expectInOrder(t, time.Now().Unix()-int64(harness.Patience.Seconds()), nodes.at("0"), "last_busy")
	never, used, busy := seconds(t, nodes.at("2.last_busy")), seconds(t, nodes.at("3.last_busy")), seconds(t, nodes.at("0.last_busy"))
	if ended := seconds(t, s.print(t, "jobs", "scontrol --json show job "+s.killed).at("0.end_time")); never > used || used < s.idle || used < ended || busy < used {
		t.Errorf("node3, node4 and node1 were last busy at %d, %d and %d; the last job on node4 ended at %d", never, used, busy, ended)
	}

	stat, err := os.ReadFile("/proc/stat")
	if err != nil {
		t.Fatal(err)
	}
	var booted int64
	_, rest, _ := strings.Cut(string(stat), "\nbtime ")
	if _, err := fmt.Sscan(rest, &booted); err != nil || max(booted, seconds(t, nodes.at("0.boot_time")))-min(booted, seconds(t, nodes.at("0.boot_time"))) > 2 {
		t.Errorf("boot_time is %s, and the kernel says %d (%v)", nodes.at("0.boot_time"), booted, err)
	}
}

func (s *site) testPartitions(t *testing.T) {
	partitions := s.print(t, "partitions", "scontrol show partitions --json")
	partitions.where("name", "batch").expect(facts{
		"nodes.configured": "node[1-4]", "nodes.total": "4", "cpus.total": "32", "node_sets": "", "partition.state": `["UP"]`,
		"defaults.time": "*30", "maximums.time": "*120", "defaults.partition_memory_per_cpu": "*512", "quorate.default": "true",
	})
	partitions.where("name", "gpu").expect(facts{
		"nodes.configured": "node[1-2]", "defaults.time": "*unset", "maximums.time": "*infinite", "priority.tier": "3",
		"tres.configured": "cpu=16,mem=16G,node=2,billing=80,gres/gpu=8", "quorate.default": "false",
	})
	// This is a real Slurm's value for the same default, and too large to survive as a float.
	harness.ExpectText(t, s.Run("scontrol", "--json", "show", "partition", "batch"), `"memory_per_cpu": -9223372036854775296`)
}

func (s *site) testReservations(t *testing.T) {
	for _, line := range []string{"scontrol --json show reservation course", "sinfo -T --json"} {
		course := s.print(t, "reservations", line).at("0")
		course.expect(facts{
			"name": "course", "users": s.me.Username, "accounts": "physics", "node_list": "node4", "node_count": "1", "core_count": "4",
			"flags": `["DAILY","SPEC_NODES"]`, "tres": "cpu=8", "end_time": fmt.Sprint("*", seconds(t, course.at("start_time"))+3600),
		})
		expectInOrder(t, s.idle, course, "start_time")
	}
}

func (s *site) testSinfo(t *testing.T) {
	groups := s.print(t, "sinfo", "sinfo --json")
	groups.where("partition.name", "gpu").expect(facts{
		"node.state": `["MIXED"]`, "nodes.nodes": `["node1","node2"]`, "nodes.allocated": "2", "nodes.total": "2",
		"cpus.allocated": "8", "cpus.idle": "8", "cpus.total": "16", "cpus.maximum": "8", "sockets.minimum": "2", "memory.maximum": "8192",
		"memory.allocated": "2048", "features.total": "fast", "gres.total": "gpu:h100:4(S:0-1)", "gres.used": "gpu:h100:2(IDX:0-1)",
	})
	groups.where("nodes.nodes", `["node3"]`).expect(facts{
		"node.state": `["IDLE","DRAIN"]`, "nodes.other": "1", "cpus.other": "8", "reason.description": "bad fan", "partition.nodes.total": "4",
	})
}

func (s *site) testAccounts(t *testing.T) {
	s.print(t, "associations", "sacctmgr --json show assoc user=nobody account=optics").expect(facts{
		"0.user": "nobody", "0.account": "optics", "0.cluster": "lab", "0.max.jobs.active": "*7",
	})
	s.print(t, "qos", "sacctmgr show qos high --json").expect(facts{"0.name": "high", "0.priority": "*10"})
	s.print(t, "clusters", "sacctmgr show cluster --json").at("0").expect(facts{
		"name": "lab", "nodes": "node[1-4]", "tres.0.type": "cpu", "tres.0.count": "32", "associations.root.account": "root",
	})
	s.print(t, "shares", "sshare --json -A physics").at("shares").where("name", "physics").expect(facts{"shares": "*40", "parent": "root"})
}

func (s *site) testControllers(t *testing.T) {
	s.print(t, "licenses", "scontrol show licenses --json").at("0").expect(facts{"LicenseName": "sim", "Total": "4", "Used": "3", "Free": "1"})
	s.print(t, "pings", "scontrol ping --json").at("0").expect(facts{
		"hostname": "ctl1", "pinged": "UP", "responding": "true", "mode": "primary", "primary": "true",
	})
	s.print(t, "statistics", "sdiag --json").expect(facts{"jobs_running": "3", "jobs_pending": "7"})
}

func (s *site) testFilters(t *testing.T) {
	task := s.print(t, "jobs", "squeue --json -j "+s.array+"_1").each("job_id")
	for _, test := range []struct{ line, key, path, want string }{
		{"squeue --json", "jobs", "job_id", strings.Join([]string{s.training, s.requeued, s.array, task, s.held, s.waiting, s.later}, " ")},
		{"squeue --json -r -S -i -o %u -t PD -p gpu", "jobs", "job_id", s.waiting},
		{"squeue --json -w node2 -A physics", "jobs", "job_id", s.training},
		{"squeue --json -n nothing", "jobs", "job_id", ""},
		{"squeue --json -s -p gpu", "steps", "id", s.training + ".0 " + s.training + ".batch"},
		{"sacct --json -s F -S now-1hour -E now", "jobs", "job_id", s.failed + " " + s.killed},
		{"sacct --json -X -j " + s.failed, "jobs", "steps", "[]"},
		{"sacct --json -j " + s.failed + ".0", "jobs", "steps.0.step.name", "first"},
		{"sacct --json -j 999", "jobs", "job_id", ""},
		{"sinfo --json -N -p gpu", "sinfo", "nodes.nodes", `["node1"] ["node2"]`},
		{"sinfo --json -t drain", "sinfo", "nodes.nodes", `["node3"]`},
		{"sinfo --json -n node1", "sinfo", "partition.name", "batch gpu"},
		{"scontrol show node node[2-3] --json", "nodes", "name", "node2 node3"},
		{"sacctmgr --json show account optics", "accounts", "name", "optics"},
		{"sacctmgr --json show account user=nobody withassoc", "accounts", "associations.0.user", "nobody nobody"},
		{"sacctmgr --json show user nobody account=optics withassoc", "users", "associations.0.account", "optics"},
		{"sacctmgr --json show user somebody", "users", "name", ""},
		{"sacctmgr --json show assoc account=optics", "associations", "user", " nobody"},
		{"sacctmgr --json show qos normal", "qos", "name", "normal"},
		{"scontrol show --json partition gpu", "partitions", "name", "gpu"},
	} {
		if got := s.print(t, test.key, test.line).each(test.path); got != test.want {
			t.Errorf("%s lists %q, want %q", test.line, got, test.want)
		}
	}
}
