package slurm

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc"
)

// These tests have the states that are hard to hold still on the real cluster of integration/rest. Under make test-rest, their answers
// too are checked against Slurm's documents.

// expectParts checks that a command prints valid JSON, in which these parts stand in any order.
func (f *fake) expectParts(t *testing.T, line string, parts ...string) {
	t.Helper()
	got := f.run("SLURM_JSON=compact "+line, "")
	if got.status != 0 || !json.Valid([]byte(got.stdout)) || strings.Count(got.stdout, "\n") != 1 {
		t.Fatalf("%s: %+v", line, got)
	}
	for _, part := range parts {
		if !strings.Contains(got.stdout, part) {
			t.Errorf("%s: %s is missing from %s", line, part, got.stdout)
		}
	}
}

func TestJSONOfAJobThatEnds(t *testing.T) {
	for attempt, want := range map[string]string{
		`outcome:JOB_STATE_CANCELLED`:                                  `"job_state":["CANCELLED","COMPLETING"]`,
		`outcome:JOB_STATE_NODE_FAIL`:                                  `"job_state":["NODE_FAIL","COMPLETING"]`,
		`outcome:JOB_STATE_NODE_FAIL cause:REQUEUE_CAUSE_NODE_FAILURE`: `"job_state":["PENDING","COMPLETING"]`,
	} {
		job := parse(t, &rpc.Job{}, `id:1 state:JOB_STATE_COMPLETING nodes:"n1" totals{nodes:1} attempts{number:1 allocations{node:"n1"} `+attempt+`}`)
		serve(t, &fake{jobs: []*rpc.Job{job}}).expectParts(t, "squeue --json", want)
	}
}

func TestJSONOfWhatAJobHolds(t *testing.T) {
	// It has lost n2, and n3 is not among the nodes that the caller sees.
	job := parse(t, &rpc.Job{}, `id:1 state:JOB_STATE_RUNNING nodes:"n[1,3]" totals{nodes:2 cpus:3} attempts{number:1 lost_nodes:"n2"
		allocations{node:"n1" cpus:2 socket_cpus:[0,2] gpu_indexes:[0,1,2] gres{name:"scratch" count:5}}
		allocations{node:"n2" cpus:1} allocations{node:"n3" cpus:1}}`)
	node := parse(t, &rpc.Node{}, `name:"n1" hardware{cpus:6 socket_cores:[1,2] gpu_types:["a100","h100","h100"]}`)
	serve(t, &fake{jobs: []*rpc.Job{job}, nodes: []*rpc.Node{node}}).expectParts(t, "scontrol show job --json",
		`"gres_detail":["gpu:a100:1(IDX:0),gpu:h100:2(IDX:1-2),scratch:5",""]`,
		`"sockets":[{"index":0,"cores":[{"index":0,"status":["UNALLOCATED"]}]},`+
			`{"index":1,"cores":[{"index":0,"status":["ALLOCATED"]},{"index":1,"status":["UNALLOCATED"]}]}]},{"index":1,"name":"n3"`,
		`"sockets":[{"index":0,"cores":[{"index":0,"status":["ALLOCATED"]}]}]}]}`, `"lost_nodes":"n2"`)
}

func TestJSONOptions(t *testing.T) {
	f := serve(t, &fake{jobs: queue(t), config: &rpc.Config{Name: "lab"}})
	f.expectParts(t, "squeue --json", `"data_parser":"data_parser/v0.0.44"`, `"command":["squeue","--json"]`, `"cluster":"lab"`,
		`"errors":[],"warnings":[]`, `"submit_line":""`, `"stdout_expanded":"/home/a_rather_long_name-0002.node1"`)
	for version, later := range map[string]string{"v0.0.42": "stdout_expanded", "v0.0.43": "submit_line"} {
		if got := f.run("squeue --json="+version, "").stdout; !strings.Contains(got, "data_parser/"+version) || strings.Contains(got, later) {
			t.Errorf("%s has %s, or is of another version: %s", version, later, got)
		}
	}
	if got := f.run("sacct --json=list", ""); got.status != 0 || got.stdout != "data_parser/v0.0.42\ndata_parser/v0.0.43\ndata_parser/v0.0.44\n" {
		t.Errorf("--json=list: %+v", got)
	}
	f.refuses(t, "squeue --json=v0.0.40", "", 1, `"v0.0.40" is not one of the versions v0.0.42 to v0.0.44`)
	f.refuses(t, "squeue --json=v0.0.44+complex", "", 1, "such as +complex, are not supported")
	f.refuses(t, "sinfo --yaml", "", 1, "--yaml is not supported: use --json")
	f.refuses(t, "SLURM_JSON=tidy squeue --json", "", 1, `SLURM_JSON is "tidy", and must be compact or pretty`)
	f.refuses(t, "scontrol show node n9 --json", "", 1, "scontrol: error: Node n9 not found")
}
