package launch

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// megabytes returns a field of a step that has ended.
func megabytes(t *testing.T, c *harness.Cluster, step, field string) (mb float64) {
	t.Helper()
	text := c.Run("sacct", "-nP", "--units=M", "-o", field, "-j", step)
	if _, err := fmt.Sscanf(text, "%fM", &mb); err != nil {
		t.Errorf("%s of %s is %q", field, step, text)
	}
	return mb
}

func fetch(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

// barrier makes a FIFO named end in the working directory. Reading it blocks until release is called.
func barrier(t *testing.T, c *harness.Cluster) (release func()) {
	t.Helper()
	path := filepath.Join(c.Work, "end")
	if err := syscall.Mkfifo(path, 0o666); err != nil {
		t.Fatal(err)
	}
	writer, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	release = func() { _ = writer.Close() }
	t.Cleanup(release)
	return release
}

// hold.sh NAME MB holds so much memory until the barrier is released. dd fills its buffer, and then waits to write it.
const holdScript = `dd if=/dev/zero bs=$2M count=1 2>/dev/null | { head -c1 >/dev/null; { : >$1.held; read _ <&3; } 3<end; }`

func TestMemoryUsedIsEachTasksOwn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2})
	expectUsageOfTasks(t, c)
	c.Shell("rm end *.held").Succeeded(t)
	c.Run("quorate", "config", "apply", c.WriteFile("unconfined.yaml", "confine: false"))
	t.Log("without cgroups")
	expectUsageOfTasks(t, c)
}

func expectUsageOfTasks(t *testing.T, c *harness.Cluster) {
	c.WriteFile("hold.sh", holdScript)
	release := barrier(t, c)
	expect := func(step, field string, low, high float64) {
		t.Helper()
		if mb := megabytes(t, c, step, field); mb < low || mb > high {
			t.Errorf("%s of %s is %v MiB, want %v to %v", field, step, mb, low, high)
		}
	}

	// Task 3 has two processes that hold memory. The shell of task 0 holds 10 MB, and shares it with twelve subshells.
	c.WriteFile("tasks.sh", `case $SLURM_PROCID in
0) x=$(head -c 10M /dev/zero | tr '\0' x); for i in $(seq 12); do { : >0-$i.held; read _; } <end & done;;
3) sh hold.sh 3a 100 & sh hold.sh 3b 100 &;;
*) sh hold.sh $SLURM_PROCID 20;;
esac; wait`)
	id := c.Submit("-N2", "--ntasks-per-node=2", "--mem=500M", "--wrap", "srun sh tasks.sh")
	harness.Await(t, "the tasks to hold their memory", func() bool {
		held, _ := filepath.Glob(filepath.Join(c.Work, "*.held"))
		return len(held) == 16
	})
	step := fmt.Sprint(id, ".0")
	var live int
	harness.Await(t, "sstat to see both processes", func() bool {
		_, err := fmt.Sscanf(c.Run("sstat", "-nP", "-o", "MaxRSS,MaxRSSNode,MaxRSSTask", step), "%dK|node2|3", &live)
		return err == nil && live >= 200<<10
	})
	release()
	c.AwaitState(id, "COMPLETED")
	expect(step, "MaxRSS", 200, 215)
	// The shell takes a few times its variable's size while it reads it.
	expect(step, "AveRSS", (200+20+20+10)/4, (215+30+30+45)/4)
	harness.ExpectText(t, c.Run("sacct", "-nP", "-o", "MaxRSSNode,MaxRSSTask,NTasks", "-j", step), "node2|3|4")
	var percent float64
	_, verdict, _ := strings.Cut(c.Run("seff", fmt.Sprint(id)), "Memory Efficiency: ")
	if _, err := fmt.Sscanf(verdict, "%f%% of 1000.00 MB", &percent); err != nil || percent < 24 || percent > 35 {
		t.Errorf("seff says %s", verdict)
	}
	page := fetch(t, fmt.Sprint(c.Dashboard(), "job?id=", id))
	if !regexp.MustCompile(`Memory used<dd>[23]\d\d[^<]* · [23]\d%`).MatchString(page) {
		t.Errorf("the dashboard shows:\n%s", page)
	}

	// A file passes through the cache, and a short task ends between two samples.
	id = c.Submit("--wait", "--mem=500M", "--wrap",
		"srun sh -c 'dd if=/dev/zero of=file bs=64k count=1600; sleep 0.2'; rm file; srun dd if=/dev/zero of=/dev/null bs=120M count=1")
	expect(fmt.Sprint(id, ".0"), "MaxRSS", 0, 8)
	expect(fmt.Sprint(id, ".0"), "MaxDiskWrite", 100, 101)
	expect(fmt.Sprint(id, ".0"), "AveDiskRead", 100, 101)
	expect(fmt.Sprint(id, ".1"), "MaxRSS", 119, 125)
}

// The report has the elements that matter of a real one. Tasks 0 and 1 share the first GPU, and task 1 also has the second.
const busyNvidiaSMI = `#!/bin/sh
cd "$(dirname "$0")"
[ -e hang ] && touch hung && exec sleep 600
process() { [ -e $1.pid ] && echo "<process_info><pid>$(cat $1.pid)</pid><type>C</type><used_memory>$2 MiB</used_memory></process_info>"; }
gpu() { echo "<gpu><product_name>NVIDIA A100</product_name><minor_number>N/A</minor_number><utilization><gpu_util>$1</gpu_util></utilization><processes>$2</processes></gpu>"; }
echo '<?xml version="1.0" ?><nvidia_smi_log>'
gpu '80 %' "$(process 0 1000; process 1 2000)"
gpu 'N/A' "$(process 1 500)"
echo '</nvidia_smi_log>'
`

func TestGPUUseComesFromNvidiaSMI(t *testing.T) {
	t.Parallel()
	tools := harness.TempDir(t)
	if err := os.WriteFile(filepath.Join(tools, "nvidia-smi"), []byte(busyNvidiaSMI), 0o755); err != nil {
		t.Fatal(err)
	}
	c := harness.Start(t, harness.Options{Nodes: 1, GPUs: 2, Env: []string{"PATH=" + tools + ":" + os.Getenv("PATH")}})
	release := barrier(t, c)
	id := c.Submit("-n2", "--gpus=2", "--wrap", `srun sh -c 'exec <end; echo $$ >`+tools+`/$SLURM_PROCID.pid; read _ || true'`)
	step := fmt.Sprint(id, ".0")
	harness.Await(t, "a sample of both tasks", func() bool {
		return strings.Contains(c.Try("sstat", "-nP", "-o", "TRESUsageInTot", step).Stdout, fmt.Sprintf("gres/gpumem=%dK", 3500<<10))
	})

	// A tool that hangs holds nothing up.
	if err := os.WriteFile(filepath.Join(tools, "hang"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "nvidia-smi to hang", func() bool {
		_, err := os.Stat(filepath.Join(tools, "hung"))
		return err == nil
	})
	release()
	c.AwaitState(id, "COMPLETED")
	// On a slow machine, the mean also covers a sample from before the tasks had written their ids.
	var memory, use int
	_, figures, _ := strings.Cut(c.Run("sacct", "-nP", "--units=M", "-o", "TRESUsageInMax", "-j", step), "gres/")
	if _, err := fmt.Sscanf(figures, "gpumem=%dM,gres/gpuutil=%d", &memory, &use); err != nil || memory != 2500 || use < 10 || use > 80 {
		t.Errorf("the tasks used at most %s", figures)
	}
	harness.ExpectText(t, c.Run("sacct", "-nP", "-o", "TRESUsageInTot", "-j", fmt.Sprint(id, ".batch")), "gres/gpumem=0,gres/gpuutil=0,")
}
