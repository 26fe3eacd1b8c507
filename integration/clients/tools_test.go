//go:build clients

package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

// toolPatience allows for tools that poll at long intervals.
const toolPatience = 4 * time.Minute

func TestMain(m *testing.M) { harness.Main(m) }

// start returns a cluster of two nodes, with the files of testdata in its working directory.
func start(t *testing.T) *harness.Cluster {
	t.Helper()
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 2})
	if err := os.CopyFS(c.Work, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	// Tools keep their jobs' logs all over the directory.
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Shell(`sacct; find . -name '*.out' -o -name '*.err' -o -name '*.log' | xargs tail -n 15`).Stdout)
		}
	})
	return c
}

// tool prepares a line of shell that finds the conda-forge programs after the cluster's own.
func tool(t *testing.T, c *harness.Cluster, line string) *exec.Cmd {
	t.Helper()
	bin := filepath.Join(os.Getenv("CLIENTS"), "bin")
	if _, err := os.Stat(filepath.Join(bin, "Rscript")); err != nil {
		t.Fatalf("run .ci/install, and then make test-clients: %v", err)
	}
	cmd := c.Command("/bin/sh", "-c", `export USER="$(id -un)"; unset XDG_CONFIG_HOME; exec `+line)
	cmd.Env = append(cmd.Env, "HOME="+c.Work, "PATH="+filepath.Join(c.Dir, "bin")+":"+bin+":/usr/bin:/bin")
	return cmd
}

func expectLastLine(t *testing.T, result harness.Result, want string) {
	t.Helper()
	if output := result.Succeeded(t); !strings.HasSuffix("\n"+output, "\n"+want) {
		t.Errorf("want the last line %q in:\n%s\n%s", want, output, result.Stderr)
	}
}

// killLeaderAtGate runs a tool, and kills the leader while one of its jobs stands at the gate "midway".
func killLeaderAtGate(t *testing.T, c *harness.Cluster, line string) harness.Result {
	t.Helper()
	cmd, ended := tool(t, c, line), make(chan harness.Result, 1)
	go func() { ended <- harness.ExecuteWithin(t, cmd, toolPatience) }()
	harness.Await(t, "a job to reach the gate", func() bool { return len(ended) > 0 || c.ReadFile("midway.pid") != "" })
	c.Dev("kill", "leader")
	c.Open("midway")
	return <-ended
}

func run(t *testing.T, c *harness.Cluster, line string) harness.Result {
	t.Helper()
	return harness.ExecuteWithin(t, tool(t, c, line), toolPatience)
}

func TestSubmititArray(t *testing.T) {
	c := start(t)
	expectLastLine(t, killLeaderAtGate(t, c, "python submitit_jobs.py array"), "[0, 1, 4, 9] ['COMPLETED']")
}

func TestSubmititCheckpointsAndRequeuesOnASignal(t *testing.T) {
	c := start(t)
	expectLastLine(t, killLeaderAtGate(t, c, "python submitit_jobs.py checkpoint"), "resumed from the checkpoint, restart 1")
}

func TestDaskJobqueue(t *testing.T) {
	c := start(t)
	expectLastLine(t, run(t, c, "python dask_workers.py"), "285 from 2 jobs")
	harness.Await(t, "dask to cancel its workers", func() bool { return c.Run("squeue", "--noheader") == "" })
}

func TestParsl(t *testing.T) {
	c := start(t)
	expectLastLine(t, run(t, c, "python parsl_apps.py"), "[0, 2, 4, 6] node[1-2]")
	harness.Await(t, "Parsl to cancel its block", func() bool { return c.Run("squeue", "--noheader") == "" })
}

func TestBatchtools(t *testing.T) {
	expectLastLine(t, run(t, start(t), "Rscript batchtools.R"), "14 from 3 jobs")
}

func TestSnakemake(t *testing.T) {
	c := start(t)
	c.Submit("--wait", "--wrap", "true") // Snakemake guesses the account from the user's history
	killLeaderAtGate(t, c, "/usr/bin/snakemake --slurm --jobs 2 --default-resources mem_mb=500 disk_mb=0 runtime=5").Succeeded(t)
	if got := c.ReadFile("all.txt"); got != "a in step 0\nb in step 0" {
		t.Errorf("the workflow made %q", got)
	}
}

func TestClusterShell(t *testing.T) {
	c := start(t)
	id := c.Submit("-w", "node2", "--wrap", harness.Gate("job"))
	c.AwaitGate("job")
	c.Shell(`mkdir -p .config/clustershell && cd .config/clustershell &&
		(echo [Main]; echo default: sp; cat /etc/clustershell/groups.conf.d/slurm.conf.example) > groups.conf`).Succeeded(t)
	for query, want := range map[string]string{
		"-f @sp:batch":            "node[1-2]",
		"-f @st:idle":             "node1",
		"-s st -r node2":          "@st:mixed",
		fmt.Sprint("-f @sj:", id): "node2",
		"-f @su:$USER":            "node2",
		"-s sp -l":                "@sp:batch",
	} {
		expectLastLine(t, run(t, c, "/usr/bin/nodeset "+query), want)
	}
}
