package nodes

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestANodeReportsItsShapeAndItsLoad(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		Sockets: 2, CoresPerSocket: 400, ThreadsPerCore: 2, GPUs: 2,
		Config: `nodes: [{names: node1, reserved_cores: 1, reserved_memory: 96, tmp_disk: 1, gpus: [{type: a100}, {type: t4}], gres: {name: scratch, count: 10G}}]`,
	})
	harness.ExpectText(t, c.Run("scontrol", "show", "node"),
		"CoresPerSocket=400", "CPUEfctv=1598 CPUTot=1600 ", "RealMemory=4096 ", "Sockets=2 ", "CoreSpecCount=1 MemSpecLimit=96\n",
		"ThreadsPerCore=2 TmpDisk=1 ", "Gres=gpu:a100:1(S:0),gpu:t4:1(S:1),scratch:10G\n", "CPUs: the node claims 1600 and the host has")
	if got := c.Run("sinfo", "-ho", "%X %Y %Z %z %d %c %m"); got != "2 400 2 2:400:2 1 1598 4000" {
		t.Errorf("sinfo says %q", got)
	}
	harness.Await(t, "the node's load", func() bool {
		return regexp.MustCompile(`^\d+\.\d\d [1-9]\d*$`).MatchString(c.Run("sinfo", "-ho", "%O %e"))
	})
	c.Submit("--gpus=t4:1", "--wrap", harness.Gate("holder"))
	c.AwaitGate("holder")
	harness.ExpectText(t, c.Run("scontrol", "-d", "show", "node"), "GresUsed=gpu:a100:0(IDX:N/A),gpu:t4:1(IDX:1),scratch:0\n")

	c.Run("quorate", "config", "apply", c.WriteFile("more.yaml", "nodes: [{names: node1, sockets: 4}]"))
	harness.ExpectText(t, awaitDrain(t, c, "node1"), "Too few sockets: the node has 2 and the cluster document declares 4")
}

func TestANodeThatDetectsItsMemoryKeepsSomeForTheSystem(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Detect: true})
	var host struct {
		MemoryMB uint64 `json:"memory_mb"`
		Offered  struct {
			CPUs     uint64 `json:"cpus"`
			MemoryMB uint64 `json:"memory_mb"`
		}
	}
	if err := json.Unmarshal([]byte(c.Run("quorate", "hardware", "--json")), &host); err != nil {
		t.Fatal(err)
	}
	if got := c.Run("sinfo", "-ho", "%c %m"); got != fmt.Sprint(host.Offered.CPUs, host.Offered.MemoryMB) || host.Offered.MemoryMB >= host.MemoryMB {
		t.Errorf("sinfo says %q, and the host is %+v", got, host)
	}
	all := fmt.Sprint("--mem=", host.MemoryMB)
	if result := c.Try("srun", all, "true"); result.Code == 0 {
		t.Errorf("a job got all of the host's memory: %+v", result)
	}
	c.Run("quorate", "config", "apply", c.WriteFile("all.yaml", fmt.Sprintf("nodes: [{names: node1, memory: %d}]", host.MemoryMB)))
	c.Run("srun", all, "true")
}

func TestMIGInstancesAreScheduledAsTypes(t *testing.T) {
	t.Parallel()
	smi := newFakeSMI(t)
	smi.runs(`[ "$1" = -L ] && exec printf '%s\n' 'GPU 0: NVIDIA A100 (UUID: GPU-card)' \
		'  MIG 3g.40gb     Device  0: (UUID: MIG-large)' '  MIG 1g.10gb     Device  1: (UUID: MIG-small)'
	echo '<nvidia_smi_log><gpu><product_name>NVIDIA A100</product_name><mig_mode><current_mig>Enabled</current_mig></mig_mode></gpu></nvidia_smi_log>'`)
	c := harness.Start(t, harness.Options{Env: smi.environment(), Config: "nodes: [{names: node1, gres: {name: shard, count: 4}}]"})
	harness.ExpectText(t, c.Run("sinfo", "-ho", "%G"), "gpu:3g.40gb:1,gpu:1g.10gb:1,shard:4")
	for gres, want := range map[string]string{"gpu:1g.10gb:1": "MIG-small", "gpu:3g.40gb": "MIG-large", "shard:1": "MIG-large"} {
		if got := c.Run("srun", "--gres="+gres, "printenv", "CUDA_VISIBLE_DEVICES"); got != want {
			t.Errorf("--gres=%s selects %q, want %s", gres, got, want)
		}
		c.AwaitAllFinished()
	}
	if result := c.Try("srun", "--gres=gpu:a100", "true"); result.Code == 0 {
		t.Errorf("a job got the whole card: %+v", result)
	}
}
