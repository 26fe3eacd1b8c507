package slurm

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

func queue(t testing.TB) []*rpc.Job {
	const owner = ` owner{uid:1001 name:"alice" group{gid:100 name:"users"}} submit_time{seconds:1799999000}`
	var jobs []*rpc.Job
	for _, text := range []string{
		`id:2 state:JOB_STATE_RUNNING priority:5 nodes:"node[1-2]" time_limit{seconds:93780} totals{nodes:2 tasks:2 cpus:16 memory_mb:2048 gpus:2}
		 spec{name:"a_rather_long_name" partitions:"short" partitions:"batch" work_dir:"/home" stdout:"%x-%4j.%N" resources{gpus_per_node:1}}
		 attempts{number:1 allocations{node:"node3"} outcome:JOB_STATE_NODE_FAIL cause:REQUEUE_CAUSE_NODE_FAILURE failed_node:"node3"}
		 attempts{number:2 partition:"batch" billing_thousandths:32000 allocations{node:"node1"} allocations{node:"node2"} start_time{seconds:1799999964}}
		 requeues{cause:REQUEUE_CAUSE_NODE_FAILURE count:1 limit{count:2}} requeues{cause:REQUEUE_CAUSE_PREEMPTION limit{unlimited:true}}`,
		`id:4 state:JOB_STATE_PENDING reason:JOB_REASON_JOB_HELD_USER totals{nodes:1 cpus:1}
		 spec{name:"\x1b]0;x\x07" comment:"a\nb\u009b2J\u202e" work_dir:"/\x1b\xff" partitions:"batch"}`,
		`id:9 state:JOB_STATE_PENDING reason:JOB_REASON_PRIORITY priority:3 totals{nodes:1 cpus:1} start_time{seconds:1800000600} planned_nodes:"node4"
		 spec{name:"arr" partitions:"batch"} array{job_id:9 tasks{first:1 last:3 step:1} throttle:2}`,
	} {
		jobs = append(jobs, parse(t, &rpc.Job{}, text+owner))
	}
	return jobs
}

func TestSqueue(t *testing.T) {
	f := serve(t, &fake{jobs: queue(t), config: &rpc.Config{Name: "lab"}})
	f.expect(t, "squeue", `
             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)
         9_[1-3%2]     batch      arr    alice PD       0:00      1 (Priority)
                 4     batch   ?]0;x?    alice PD       0:00      1 (JobHeldUser)
                 2     batch a_rather    alice  R       0:36      2 node[1-2]
`)
	f.expect(t, "squeue -hr -S -i -o%i", "9_3\n9_2\n9_1\n4\n2\n")
	f.expect(t, "SQUEUE_FORMAT=%A squeue -M lab -S i", "CLUSTER: lab\nJOBID\n2\n4\n9\n")
	f.expect(t, "SLURM_TIME_FORMAT=%s squeue -h --start -o %A,%S,%Y", "9,1800000600,node4\n2,N/A,(null)\n4,N/A,(null)\n")
	f.expect(t, "squeue -h -Si -o %F|%K|%B|%.4l|%L|%m|%b", `
2|N/A|node1|1-02:03:00|1-02:02:24|1G|gres/gpu:1
4|N/A|n/a|UNLIMITED|UNLIMITED|0|N/A
9|1-3%2|n/a|UNLIMITED|UNLIMITED|0|N/A
`)
	f.expect(t, "squeue -h -t S,CF", "")
	f.refuses(t, "squeue -M other", "", 1, "this host is in 'lab'")
	f.refuses(t, "squeue -j abc", "", 1, "squeue: error: Invalid job id: abc")
	f.refuses(t, "squeue 2", "", 1, "Unrecognized option: 2")
}

// Open OnDemand asks for these fields, and fails if any is missing.
func TestSqueueHasTheFieldsOfOpenOnDemand(t *testing.T) {
	names := strings.Fields(`Account JobID BatchHost MinCpus NumCPUs MinTmpDisk NumNodes EndTime Dependency Feature ArrayJobID GroupName
		GroupID OverSubscribe Sockets JobArrayID Cores Name Threads Comment ArrayTaskID TimeLimit TimeLeft MinMemory TimeUsed ReqNodes
		NodeList Command Contiguous QOS Partition PriorityLong Reason StartTime StateCompact State UserName UserID Reservation SubmitTime
		WCKey Licenses ExcNodes CoreSpec Nice SchedNodes SCT WorkDir tres-alloc tres-per-node`)
	got := serve(t, &fake{jobs: queue(t)}).run("squeue --all --states=all --noconvert -O "+strings.Join(names, ":\x1f,")+":\x1f,", "")
	if strings.Count(got.stdout, "\x1f") != 4*len(names) || strings.Count(got.stdout, "\x1f\n") != 4 || !strings.Contains(got.stdout, "mem=2048M") {
		t.Errorf("%+v", got)
	}
}

func TestUsersTextCannotControlTheTerminal(t *testing.T) {
	f := serve(t, &fake{jobs: queue(t)})
	for _, line := range []string{"squeue -o %all", "squeue --json", "scontrol show job", "scontrol --json show job"} {
		got := f.run(line, "")
		if got.status != 0 || strings.ContainsFunc(got.stdout, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%s: %q", line, got.stdout+got.stderr)
		}
	}
	var listing struct{ Jobs []struct{ Comment string } }
	if err := json.Unmarshal([]byte(f.run("squeue --json -Si", "").stdout), &listing); err != nil || listing.Jobs[1].Comment != "a\nb\u009b2J\u202e" {
		t.Errorf("JSON lost the text: %q, %v", listing, err)
	}
}

func TestScontrolShowJob(t *testing.T) {
	words := strings.Fields(serve(t, &fake{jobs: queue(t)[:1]}).run("scontrol -o show jobid=2", "").stdout)
	for _, word := range words {
		if !strings.Contains(word, "=") {
			t.Errorf("%q is not Key=value", word)
		}
	}
	for _, want := range []string{
		"JobId=2 JobName=a_rather_long_name UserId=alice(1001)", "Restarts=1", "RunTime=00:00:36 TimeLimit=1-02:03:00", "Partition=batch ",
		"AllocTRES=cpu=16,mem=2G,node=2,billing=32,gres/gpu=2", "StdOut=/home/a_rather_long_name-0002.node1",
		"RequeueCounts=node_failure:1/2,preemption:0/unlimited", "Attempt=1 RanOn=node3", "Outcome=NODE_FAIL Status=0:0 Cause=node_failure FailedOn=node3",
	} {
		if !strings.Contains(strings.Join(words, " "), want) {
			t.Errorf("no %s in %s", want, words)
		}
	}
}

func machineRoom(t *testing.T) *fake {
	f := &fake{config: parse(t, &rpc.Config{}, `partitions{name:"batch" default:true} partitions{name:"short" max_time{seconds:600}}
		topology{switches{name:"core" switches:"s[1-2]"} switches{name:"s1" nodes:"node[1-2]"} switches{name:"s2" nodes:"node[3-6]"}}`)}
	for i, text := range []string{
		`responding:true partitions:"short" allocated_cpus:8`,
		`responding:true partitions:"short" allocated_cpus:2 allocated_gpu_indexes:1`,
		`responding:true drain{reason:"a disk with a very long story" actor:"root" time{seconds:1800000000}}`,
		`responding:true`,
		`responding:true`,
		`down{reason:"Not responding" time{seconds:1800000001}}`,
	} {
		hardware := fmt.Sprintf(` name:"node%d" partitions:"batch" agent{} hardware{cpus:%d memory_mb:16000 gpu_types:"" gpu_types:""}`, i+1, 8+8*(i/4))
		f.nodes = append(f.nodes, parse(t, &rpc.Node{}, text+hardware))
	}
	return serve(t, f)
}

func TestSinfo(t *testing.T) {
	f := machineRoom(t)
	f.expect(t, "sinfo", `
PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST
batch*       up   infinite      1  down* node6
batch*       up   infinite      1  drain node3
batch*       up   infinite      1    mix node2
batch*       up   infinite      1  alloc node1
batch*       up   infinite      2   idle node[4-5]
short        up      10:00      1    mix node2
short        up      10:00      1  alloc node1
`)
	f.expect(t, "sinfo -s", `
PARTITION AVAIL  TIMELIMIT   NODES(A/I/O/T) NODELIST
batch*       up   infinite          2/2/2/6 node[1-6]
short        up      10:00          2/0/0/2 node[1-2]
`)
	f.expect(t, "SLURM_TIME_FORMAT=%s sinfo -R", `
REASON               USER      TIMESTAMP           NODELIST
Not responding       quorate   1800000001          node6
a disk with a very l root      1800000000          node3
`)
	f.expect(t, "sinfo -N -n node[1,3]", "NODELIST   NODES PARTITION STATE \n"+
		"node1          1    batch* alloc \nnode1          1     short alloc \nnode3          1    batch* drain \n")
	f.expect(t, "sinfo -aho~%F/%C", " 2/2/2/6/10/30/24/64\n")
	f.expect(t, "sinfo -h -o %D,%c", "6,8+\n")
	f.expect(t, "sinfo -he -S-c -o %D,%c", "2,16\n4,8\n")
	f.expect(t, "sinfo -h -t idle -o %R,%t,%N", "batch,drain,node3\nbatch,idle,node[4-5]\nshort,n/a,\n")
	f.expect(t, "sinfo -h -t idle&drain -o %N", "node3\n")
	f.expect(t, "sinfo -hd -o %N", "node6\n")
	f.expect(t, "sinfo -o %t~%E -hn node4", "idle none\n")
	f.expect(t, "sinfo -hN -p short -O nodehost:6,gres:6,gresused:", "node1 gpu:2 gpu:0\nnode2 gpu:2 gpu:1\n")
	f.refuses(t, "sinfo -t bogus", "", 1, "no_respond")
}

func TestScontrolShowsTheCluster(t *testing.T) {
	f := machineRoom(t)
	f.expect(t, "scontrol show topology node2", `
SwitchName=core Level=1 LinkSpeed=1 Nodes=node[1-6] Switches=s[1-2]
SwitchName=s1 Level=0 LinkSpeed=1 Nodes=node[1-2]
`)
	f.expect(t, "scontrol show topology unit=s1", f.run("scontrol show topology s1", "").stdout)
	f.expect(t, "SLURM_NODELIST=n[1-2] scontrol show hostname", "n1\nn2\n")
	f.expect(t, "scontrol show hostlistsorted n3,n1,n2,n2", "n[1-2,2-3]\n")
	f.refuses(t, "scontrol show hostnames n[3-1]", "", 1, "Invalid hostlist: n[3-1]")
	f.refuses(t, "scontrol show bogus", "", 1, "invalid entity:bogus for keyword:show")
	for word := range strings.FieldsSeq(f.run("scontrol show part -o", "").stdout) {
		if key, value, _ := strings.Cut(word, "="); key == "" || value == "" {
			t.Errorf("%q is not Key=value", word)
		}
	}
	if got := f.run("scontrol show node node6", "").stdout; !strings.Contains(got, "State=DOWN+NOT_RESPONDING ") {
		t.Errorf("node6 is %s", got)
	}
}

func TestScontrolUpdatesNodes(t *testing.T) {
	f := machineRoom(t)
	for args, want := range map[string]string{
		"State=DRAIN NodeName=n1 Reason=NHC:~a=b":        `nodes:"n1" action:NODE_ACTION_DRAIN reason:"NHC: a=b"`,
		"nodename=ALL state=resume":                      `nodes:"node[1-6]" action:NODE_ACTION_RESUME`,
		"node n1 State=DOWN PoweredOff=yes Reason=fused": `nodes:"n1" action:NODE_ACTION_OFF reason:"fused"`,
	} {
		f.expect(t, "scontrol update "+args, "")
		if got := f.request.Load(); got == nil || !proto.Equal(*got, parse(t, &rpc.UpdateNodesRequest{}, want)) {
			t.Errorf("%s: sent %v", args, got)
		}
	}
	for args, words := range map[string]string{
		"NodeName=n1 State=DRAIN":                         "You must specify a reason",
		"NodeName=n1 State=BOGUS":                         "Invalid input: State=BOGUS",
		"NodeName=n1 State=DRAIN Reason=x PoweredOff=yes": "goes with State=DOWN",
		"NodeName=n1 Weight=5":                            "not supported: Weight=5",
		"JobId=3 Bogus=1":                                 "Update of this parameter is not supported: Bogus=1",
		"PartitionName=short MaxTime=soon":                "MaxTime=soon",
	} {
		f.refuses(t, "scontrol update "+args, "", 1, words)
	}
}

func TestScancelNeverWidensAFilter(t *testing.T) {
	f := serve(t, &fake{})
	f.refuses(t, "scancel", "", 1, "No job identification provided")
	f.refuses(t, "scancel --me --name=", "", 1, "the value is empty")
	f.refuses(t, "scancel --me --nodelist=,", "", 1, "the value is empty")
	f.refuses(t, "scancel --me 1 ~", "", 1, "Invalid job id")
	f.refuses(t, "scancel 9.batch", "", 1, "Invalid job id 9.batch")
	f.expect(t, "scancel --me -t SUSPENDED", "") // the fake fails any call to cancel
}

func TestUnreachableClusterHasSlurmsWords(t *testing.T) {
	t.Setenv("QUORATE_PATIENCE", "50ms")
	f := &fake{socket: t.TempDir() + "/none"}
	for line, want := range map[string]string{
		"squeue -h -j 1":     "slurm_load_jobs error: Unable to contact slurm controller",
		"squeue -M lab":      "slurm_load_jobs error: Unable to contact slurm controller",
		"scontrol show job":  "slurm_load_jobs error: Unable to contact slurm controller",
		"sinfo":              "slurm_load_partitions: Unable to contact slurm controller",
		"sbatch --wrap true": "sbatch: error: Batch job submission failed: Unable to contact slurm controller (connect failure)\n",
	} {
		if got := f.run(line, ""); got.status != 1 || got.stdout != "" || !strings.HasPrefix(got.stderr, want) {
			t.Errorf("%s: %+v", line, got)
		}
	}
}

func BenchmarkSqueueOf100000Jobs(b *testing.B) {
	f, template := &fake{}, queue(b)[1]
	for id := range uint64(100_000) {
		job := proto.CloneOf(template)
		job.Id, job.Priority, job.Spec.Name = id+1, id*7919%1000, "job"
		f.jobs = append(f.jobs, job)
	}
	serve(b, f)
	for b.Loop() {
		if lines := strings.Count(f.run("squeue -h", "").stdout, "\n"); lines != len(f.jobs) {
			b.Fatalf("%d lines", lines)
		}
	}
}
