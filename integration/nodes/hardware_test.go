package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// fakeSMI is an nvidia-smi that a test can change while the cluster runs.
type fakeSMI struct {
	t   *testing.T
	dir string
}

func newFakeSMI(t *testing.T) fakeSMI {
	smi := fakeSMI{t, harness.TempDir(t)}
	if err := os.WriteFile(filepath.Join(smi.dir, "nvidia-smi"), []byte("#!/bin/sh\n. '"+smi.dir+"/script'\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return smi
}

func (s fakeSMI) environment() []string { return []string{"PATH=" + s.dir + ":" + os.Getenv("PATH")} }

func (s fakeSMI) runs(script string) {
	next := filepath.Join(s.dir, "next")
	if err := os.WriteFile(next, []byte(script+"\n"), 0o644); err != nil {
		s.t.Fatal(err)
	}
	if err := os.Rename(next, filepath.Join(s.dir, "script")); err != nil {
		s.t.Fatal(err)
	}
}

func (s fakeSMI) lists(count int) {
	gpu := "<gpu><product_name>NVIDIA A100</product_name><minor_number>N/A</minor_number></gpu>"
	s.runs("echo '<nvidia_smi_log>" + strings.Repeat(gpu, count) + "</nvidia_smi_log>'")
}

func TestANodeWithLessThanTheDocumentDeclaresIsDrained(t *testing.T) {
	t.Parallel()
	// The flags claim more than any machine has, and count as what the node has.
	c := harness.Start(t, harness.Options{CPUs: 5000, MemoryMB: 90_000_000, GPUs: 2, Config: "nodes: [{names: node1, cpus: 5000, gpus: 2}]"})
	c.Run("srun", "-c5000", "--gpus=2", "true")
	for declared, want := range map[string]string{
		"cpus: 5001":       "Too few CPUs: the node has 5000 and the cluster document declares 5001",
		"memory: 90000001": "Too little memory: the node has 90000000 MiB and the cluster document declares 90000001 MiB",
		"gpus: 3":          "Too few GPUs: the node has 2 and the cluster document declares 3",
	} {
		c.Run("quorate", "config", "apply", c.WriteFile("more.yaml", "nodes: [{names: node1, "+declared+"}]"))
		if got := awaitDrain(t, c, "node1"); got != want {
			t.Errorf("%s: drained for %q", declared, got)
		}
		// Resuming the node mends nothing, and a job that slips in must not run.
		id := c.Submit("--wrap", "echo ran > ran$SLURM_JOB_ID")
		c.Run("scontrol", "update", "NodeName=node1", "State=RESUME")
		awaitDrain(t, c, "node1")
		c.AwaitState(id, "PENDING")
		if c.ReadFile(fmt.Sprint("ran", id)) != "" {
			t.Errorf("%s: a job ran", declared)
		}
		c.Run("quorate", "config", "apply", c.WriteFile("same.yaml", "{}"))
		resumeUntilCompleted(t, c, id)
	}
}

// resumeUntilCompleted repeats the resume, since a request to drain may be on its way when a fault is mended.
func resumeUntilCompleted(t *testing.T, c *harness.Cluster, id uint64) {
	t.Helper()
	harness.Await(t, "the job to complete", func() bool {
		c.Try("scontrol", "update", "NodeName=node1", "State=RESUME")
		return c.Job(id).GetState().Name() == "COMPLETED"
	})
}

func TestANodeThatLosesAGPUIsDrained(t *testing.T) {
	t.Parallel()
	smi := newFakeSMI(t)
	smi.lists(2)
	c := harness.Start(t, harness.Options{Env: smi.environment(), Config: "health_check_interval: 1s"})
	c.Run("srun", "--gpus=2", "true")
	smi.lists(1)
	harness.ExpectText(t, awaitDrain(t, c, "node1"), "Too few GPUs: the node has 1 and had 2")
	smi.lists(2)
	resumeUntilCompleted(t, c, c.Submit("--gpus=2", "--wrap", "true"))
	smi.runs("echo 'Unable to determine the device handle for GPU 0000:3B:00.0: GPU is lost'; exit 15")
	harness.ExpectText(t, awaitDrain(t, c, "node1"), "the node has 0 and had 2", "exit status 15", "GPU is lost")
}

func TestANodeWhoseNvidiaSMIFailsIsDrained(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ script, config, want string }{
		"declared": {"echo no driver; exit 9", "nodes: [{names: node1, gpus: 4}]", "the node has 0 and the cluster document declares 4; nvidia-smi"},
		"detected": {"echo version mismatch; exit 18", "", "Cannot detect the GPUs: nvidia-smi"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			smi := newFakeSMI(t)
			smi.runs(test.script)
			c := harness.Start(t, harness.Options{Env: smi.environment(), Config: test.config})
			harness.ExpectText(t, awaitDrain(t, c, "node1"), test.want)
		})
	}
}

func TestGPUsThatNothingDetectsAreCheckedByTheirFiles(t *testing.T) {
	t.Parallel()
	dev := harness.TempDir(t)
	for name, device := range map[string]string{"accel0": "/dev/zero", "accel1": "/dev/full"} {
		if err := os.Symlink(device, filepath.Join(dev, name)); err != nil {
			t.Fatal(err)
		}
	}
	c := harness.Start(t, harness.Options{Config: "health_check_interval: 1s\nnodes: [{names: node1, gpus: [{files: '" + dev + "/accel[0-1]'}]}]"})
	c.Run("srun", "--gpus=2", "true")
	if err := os.Remove(dev + "/accel1"); err != nil {
		t.Fatal(err)
	}
	harness.ExpectText(t, awaitDrain(t, c, "node1"), "the node has 1 and the cluster document declares 2; "+dev+"/accel1 is missing")
}

func TestEachTaskGetsItsOwnGPUByItsVendorsVariable(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, GPUs: 2, Config: "nodes: [{names: node2, gpus: [{type: mi250, count: 2}]}]"})
	show := c.WriteFile("show", "#!/bin/sh\necho $(env | grep -E '^(CUDA_VIS|ROCR_VIS|GPU_DEVICE|ZE_AFF)')\n")
	for node, variable := range map[string]string{"node1": "CUDA_VISIBLE_DEVICES", "node2": "ROCR_VISIBLE_DEVICES"} {
		// What the submitter had set is for some other host.
		const stale = "CUDA_VISIBLE_DEVICES=7 GPU_DEVICE_ORDINAL=7 "
		c.Shell(stale + "sbatch -W -o out -w " + node + " -n2 --gpus-per-task=1 --wrap '" + show + "; srun -l -n2 " + show + " | sort'").Succeeded(t)
		if got, want := c.ReadFile("out"), fmt.Sprintf("%[1]s=0,1\n0: %[1]s=0\n1: %[1]s=1", variable); got != want {
			t.Errorf("%s: got %q, want %q", node, got, want)
		}
	}
}
