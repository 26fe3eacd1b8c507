package slurm

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

func (f *fake) UpdateJob(_ context.Context, r *rpc.UpdateJobRequest) (*rpc.UpdateJobResponse, error) {
	f.keep(r)
	return new(rpc.UpdateJobResponse), nil
}

func (f *fake) CreatePartition(_ context.Context, r *rpc.CreatePartitionRequest) (*rpc.CreatePartitionResponse, error) {
	f.keep(r)
	return new(rpc.CreatePartitionResponse), nil
}

func TestScontrolReadsCommandsFromItsInput(t *testing.T) {
	f := machineRoom(t)
	for input, want := range map[string]result{
		"show hostnames a[1-2]\n!!\n\n # why\nquit\nshow hostnames b": {stdout: "a1\na2\na1\na2\n"},
		"\uFEFF\tshow  hostlist\t'a1',\"a2\"\r\nEXIT\r\n":             {stdout: "a[1-2]\n"},
		"!!\nshow hostnames a":                                        {stdout: "a\n"},
		"bogus\nshow hostnames a\n":                                   {"a\n", "invalid keyword: bogus\n", 1},
		"show hostnames 'a\nshow hostnames b\n":                       {"b\n", "scontrol: error: the quote in 'a is not closed\n", 1},
		strings.Repeat("a", 2<<20):                                    {"", "scontrol: error: a line has more than 1048576 bytes\n", 1},
	} {
		if got := f.run("scontrol", input); got != want {
			t.Errorf("%.60q: got %+v, want %+v", input, got, want)
		}
	}
	if got, want := f.run("scontrol", "oneliner\ndetails\nshow node node1\n"), f.run("scontrol -od show node node1", ""); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	f.run("scontrol", `update NodeName=n1 State=DRAIN Reason="a 'bad'  fan"`)
	if got := (*f.request.Load()).(*rpc.UpdateNodesRequest).GetReason(); got != "a 'bad'  fan" {
		t.Errorf("the reason is %q", got)
	}
	if got, want := f.run("sacctmgr -nP", "show account format=account\nquit\n"), (result{stdout: "hep\nphysics\nroot\n"}); got != want {
		t.Errorf("sacctmgr: got %+v, want %+v", got, want)
	}
}

func TestScontrolResizesWaitingJobs(t *testing.T) {
	const one, wide = `totals {nodes: 1 tasks: 1}`, `spec {resources {min_nodes: 2 tasks: 4 cpus_per_task: 2 gpus_per_node: 1 gpu_type: "a100"}}`
	for _, c := range []struct{ job, settings, resources, fields string }{
		{one, "NumCPUs=4", "cpus_per_task: 4", "cpus_per_task"},
		{wide, "NumCPUs=12", "tasks: 6", "tasks"},
		{wide, "NumCPUs=12 NumTasks=2", "tasks: 2 cpus_per_task: 6", "tasks cpus_per_task"},
		{wide, "NumNodes=6", "min_nodes: 6 tasks: 6", "min_nodes max_nodes node_counts tasks"},
		{wide, "ReqProcs=1", "min_nodes: 1 tasks: 1", "tasks min_nodes max_nodes node_counts"},
		{one, "TresPerJob=gres/gpu:h100:2", `gpus: 2 gpu_type: "h100"`, "gpus gpu_type"},
		{wide, "TresPerJob=", "", "gpus"},
		{one, "TresPerNode=gres/gpu=2,gres/scratch:3", `gpus_per_node: 2 gres {name: "scratch" count: 3}`, "gpus_per_node gpu_type gres"},
		{one, "TresPerTask=cpu=3,gres:gpu:1", "cpus_per_task: 3 gpus_per_task: 1", "cpus_per_task gpus_per_task gpu_type"},
		{wide, "CpusPerTres=gres/gpu:4 MemPerTres=gres/gpu:512", "cpus_per_gpu: 4 memory_per_gpu_mb: 512", "cpus_per_gpu memory_per_gpu_mb"},
		{one, "OverSubscribe=NO Contiguous=yes", "exclusive: true contiguous: true", "exclusive exclusive_user contiguous"},
	} {
		f := serve(t, &fake{jobs: []*rpc.Job{parse(t, new(rpc.Job), "id: 7 state: JOB_STATE_PENDING "+c.job)}})
		f.expect(t, "scontrol update JobId=7 "+c.settings, "")
		if f.request.Load() == nil {
			continue
		}
		sent := (*f.request.Load()).(*rpc.UpdateJobRequest)
		fields := strings.ReplaceAll(strings.Join(sent.GetUpdateMask().GetPaths(), " "), "resources.", "")
		if !proto.Equal(sent.GetSpec().GetResources(), parse(t, new(rpc.Resources), c.resources)) || fields != c.fields {
			t.Errorf("%s: sent {%v} for %s", c.settings, sent.GetSpec().GetResources(), fields)
		}
		if c.job == wide {
			f.refuses(t, "scontrol update JobId=7 NumCPUs=7", "", 1, "its NumTasks (4) times its CPUsPerTask (2)")
		}
	}
}

func TestScontrolCreatesPartitions(t *testing.T) {
	f := serve(t, &fake{})
	f.expect(t, "scontrol create PartitionName=p Nodes=ALL Priority=3 LLN=no MaxNodes=UNLIMITED TRESBillingWeights=CPU=2,Mem=0.25G", "")
	const want = `{"billing":{"cpu":2,"gpu":0,"memory":0.25},"nodes":null,"priority":3,"tier":3}`
	if got := (*f.request.Load()).(*rpc.CreatePartitionRequest); got.GetName() != "p" || got.GetKeys() != want {
		t.Errorf("sent %v", got)
	}
}

// Whatever Slurm's manual has is known by name, and a refusal speaks of the thing that the user named.
func TestScontrolRefusesByName(t *testing.T) {
	f := serve(t, &fake{config: &rpc.Config{Name: "lab"}})
	for line, words := range map[string]string{
		"create PartitionName=p":                    "partition p needs Nodes",
		"create PartitionName=p Nodes=n1 Users=ann": "The parameters are PartitionName, State",
		"create PartitionName=DEFAULT Nodes=n1":     `cannot be "DEFAULT"`,
		"create NodeName=n9 State=CLOUD":            "create NodeName is not supported",
		"create Foo=1":                              "Invalid creation entity: Foo=1",
		"create reservation":                        "a reservation needs a StartTime",
		"create res Features=ib":                    "Features is not supported",
		"delete JobId=1":                            "Invalid deletion entity: JobId=1",
		"delete PartitionName=":                     "delete PartitionName=NAME",
		"update PartitionName=p MaxNodes=4":         "MaxNodes is not supported: give the partition a QoS",
		"update PartitionName=p Nodes+=n1":          "Nodes takes neither += nor -=",
		"update NodeName=n1 Reason=fan":             "needs a State",
		"update NodeName=n1 State=FAIL Reason=fan":  "State=FAIL is not supported",
		"update NodeName=n1 AvailableFeatures=ib":   "set in the cluster document",
		"update JobId=1 WCKey=a":                    "WCKey is not supported",
		"update JobId=1 ResetAccrueTime":            "hold and release the job",
		"update JobId=1 TimeLimit":                  "TimeLimit needs a value",
		"update JobId=1 UserID=ann Nice=1":          "owner cannot be changed",
		"update SuspendExcNodes+=n1":                "update SuspendExcNodes is not supported",
		"requeue State=SpecialExit 1":               "goes with requeuehold",
		"power sideways n1":                         "scontrol power up HOSTS",
		"cluster other":                             "this host is in 'lab'",
		"show config Bogus":                         `no key "Bogus"`,
		"show assoc_mgr colour=red":                 "invalid entity: colour=red",
		"show assoc_mgr flags=x":                    "invalid flag 'x'",
	} {
		f.refuses(t, "scontrol "+line, "", 1, words)
	}
	for name := range strings.FieldsSeq(`abort errnumstr fsdampeningfactor reconfigure resume schedloglevel setdebug setdebugflags shutdown suspend takeover
		show~bbstat show~burstbuffer show~daemons show~dwstat show~federation show~frontend show~resources show~slurmd show~topoconf`) {
		f.refuses(t, "scontrol "+strings.ReplaceAll(name, "~", " "), "", 1, strings.TrimPrefix(name, "show~")+" is not supported: ")
	}
}

func TestScontrolShowsWhatTheClusterCanDo(t *testing.T) {
	config := parse(t, new(rpc.Config), `confine: true licenses {name: "Matlab" count: 2} unpropagated_limits: ["AS", "CORE"] scheduler {user_top: true}
		cpus {fill_nodes: true} partitions {name: "a" preempt: PREEMPT_MODE_OFF} partitions {name: "b" preempt: PREEMPT_MODE_CANCEL}`)
	node := parse(t, new(rpc.Node), `name: "n1" hardware {gpu_types: "a100" gres {name: "scratch" count: 9}} agent {unenforced: "CPUs: no cgroup"}`)
	f := serve(t, &fake{config: config, nodes: []*rpc.Node{node}})
	for key, want := range map[string]string{
		"AccountingStorageTRES":   "cpu,mem,node,billing,gres/gpu,gres/gpu:a100,gres/scratch,license/matlab",
		"GresTypes":               "gpu,scratch",
		"ProctrackType":           "proctrack/cgroup",
		"TaskPlugin":              "task/affinity",
		"PropagateResourceLimits": "CPU,DATA,FSIZE,NOFILE,NPROC,RSS,STACK",
		"SelectTypeParameters":    "CR_CORE_MEMORY,CR_PACK_NODES",
		"SchedulerParameters":     "enable_user_top",
		"PreemptMode":             "CANCEL",
	} {
		f.expect(t, "scontrol show config "+strings.ToLower(key), key+strings.Repeat(" ", 23-len(key))+" = "+want+"\n")
	}
}
