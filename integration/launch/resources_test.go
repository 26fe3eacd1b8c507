package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestResourceLimitsFollowAJob(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "unpropagated_limits: [CORE]"})
	const (
		lower = "ulimit -Sn 321; ulimit -Ss 4321; ulimit -Sl 12; ulimit -Sc 7 2>/dev/null; "
		show  = `'echo $(ulimit -Sn) $(ulimit -Ss) $(ulimit -Sl) $(ulimit -Sc)'`
	)
	var files, stack, locked, core string
	if _, err := fmt.Sscan(c.Shell("srun --propagate=NONE sh -c "+show).Succeeded(t), &files, &stack, &locked, &core); err != nil || locked == "12" {
		t.Fatalf("the node's limits are %s %s %s: %v", files, stack, locked, err)
	}
	for line, want := range map[string]string{
		"srun sh -c " + show:                             "321 4321 " + locked,
		"sbatch -QW -o out --wrap " + show + "; cat out": "321 4321 " + locked,
		"srun --propagate=STACK sh -c " + show:           files + " 4321 " + locked,
		"srun --propagate=ALL sh -c " + show:             "321 4321 12",
		"srun --propagate=MEMLOCK sh -c " + show:         files + " " + stack + " 12",
		"srun --propagate=NONE sh -c " + show:            files + " " + stack + " " + locked,
	} {
		if got := c.Shell(lower + line).Succeeded(t); got != want+" "+core {
			t.Errorf("%s: got %q, want %q", line, got, want+" "+core)
		}
	}
}

func TestWithoutCgroupsMemoryIsMeasuredAndNotLimited(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "confine: false"})
	peakOf := func(script string) string {
		return c.Run("sacct", "-nP", "--units=M", "-o", "MaxRSS", "-j", fmt.Sprint(c.Submit("--wait", "--mem=10M", "--wrap", script), ".batch"))
	}
	var peakMB float64
	_, err := fmt.Sscanf(peakOf("head -c 150M /dev/zero | tail -n1 > /dev/null"), "%fM", &peakMB)
	if peakMB < 150 || peakMB > 200 {
		t.Errorf("a job that held 150 MiB peaked at %v: %v", peakMB, err)
	}
	// A child inherits the keeper's own peak, which must not count.
	peak := peakOf("true")
	if _, err := fmt.Sscanf(peak, "%fM", &peakMB); peak != "" && (err != nil || peakMB > 5) {
		t.Errorf("a job that did nothing peaked at %s", peak)
	}
}

// The report has the elements that matter of a real one. Its GPUs are not in the order of their devices.
const nvidiaSMI = `#!/bin/sh
cat <<END
<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
	<gpu id="00000000:18:00.0"><product_name>NVIDIA H100 80GB HBM3</product_name><minor_number>N/A</minor_number></gpu>
	<gpu id="00000000:2A:00.0"><product_name>NVIDIA A100-SXM4-40GB</product_name><minor_number>1</minor_number></gpu>
	<gpu id="00000000:3B:00.0"><product_name>NVIDIA A100-SXM4-40GB</product_name><minor_number>0</minor_number></gpu>
</nvidia_smi_log>
END
`

func TestDetectedGPUsAreDealtOutByType(t *testing.T) {
	t.Parallel()
	bin := harness.TempDir(t)
	if err := os.WriteFile(filepath.Join(bin, "nvidia-smi"), []byte(nvidiaSMI), 0o755); err != nil {
		t.Fatal(err)
	}
	c := harness.Start(t, harness.Options{CPUs: runtime.NumCPU() + 3, Env: []string{"PATH=" + bin + ":" + os.Getenv("PATH")}})
	harness.ExpectText(t, c.Run("scontrol", "show", "node"), "Gres=gpu:h100:1,gpu:a100:2", "Unenforced=", fmt.Sprint("CPUs: the node claims ", runtime.NumCPU()+3))
	const show = ` -l sh -c 'echo $CUDA_VISIBLE_DEVICES/$ROCR_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE'`
	for options, want := range map[string]string{
		"":                                 "0: / 1\n",
		"--gres=gpu:h100":                  "0: 0/ 1\n",
		"-n2 --gpus-per-node=a100:2":       "0: 1,2/ 2\n1: 1,2/ 2\n",
		"-n2 --gpus-per-task=a100:1":       "0: 1/ 2\n1: 2/ 2\n",
		"--gpus=a100:2 --cpus-per-gpu=2":   "0: 1,2/ 4\n",
		"--gpus=a100:2 --ntasks-per-gpu=1": "0: 1/ 2\n1: 2/ 2\n",
	} {
		if got := c.Shell("srun " + options + show); sortedLines(got.Stdout) != want {
			t.Errorf("srun %s: got %+v, want %q", options, got, want)
		}
	}
	c.AwaitAllFinished()
	c.Submit("--gpus=a100:1", "--mem-per-gpu=300", "--wrap", harness.Gate("holder"))
	c.AwaitGate("holder")
	harness.ExpectText(t, c.Run("scontrol", "show", "node"), "AllocMem=300 ")
	if got := c.Run("srun", "--gpus=a100:1", "printenv", "CUDA_VISIBLE_DEVICES"); got != "2" {
		t.Errorf("beside a job that holds GPU 1, another got %q", got)
	}
}
