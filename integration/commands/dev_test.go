package commands

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// devDir is a directory for quorate dev, used as a person would, without the harness's Cluster.
type devDir struct {
	t    *testing.T
	path string
}

func newDevDir(t *testing.T, name string) devDir {
	d := devDir{t, filepath.Join(harness.TempDir(t), name)}
	t.Cleanup(func() { d.try("down").Succeeded(t) })
	return d
}

func (d devDir) command(args ...string) *exec.Cmd {
	cmd := exec.Command(harness.Quorate(d.t), slices.Concat([]string{"dev", "--dir", d.path}, args)...)
	cmd.Env = harness.Environment()
	return cmd
}

func (d devDir) try(args ...string) harness.Result {
	d.t.Helper()
	return harness.Execute(d.t, d.command(args...))
}

// shell runs a script in the directory, after the lines that dev env prints.
func (d devDir) shell(script string) string {
	d.t.Helper()
	cmd := exec.Command("sh", "-ec", d.try("env").Succeeded(d.t)+"\n"+script)
	cmd.Env, cmd.Dir = harness.Environment(), d.path
	return harness.Execute(d.t, cmd).Succeeded(d.t)
}

// expectNothingRuns looks for processes of the directory's own programs.
func (d devDir) expectNothingRuns() {
	d.t.Helper()
	links, _ := filepath.Glob("/proc/[0-9]*/exe")
	for _, link := range links {
		harness.Await(d.t, "the end of "+link, func() bool {
			program, _ := os.Readlink(link)
			return !strings.HasPrefix(program, d.path)
		})
	}
}

func TestDevKeepsStateInAnAwkwardDirectory(t *testing.T) {
	t.Parallel()
	d := newDevDir(t, "it's a "+strings.Repeat("very ", 25)+"long name")
	d.try("up", "--controllers=1", "--nodes=1", "--cpus=3").Succeeded(t)
	d.shell("sbatch --hold -J kept --wrap true; sbatch --wrap 'echo $$ > pid; exec sleep 600'; until [ -s pid ]; do sleep 0.05; done")
	pid, sockets := d.shell("cat pid"), d.shell(`dirname "$QUORATE_SOCKET"`)

	d.try("down").Succeeded(t)
	d.expectNothingRuns()
	if _, err := os.Stat(sockets); err == nil || harness.Running(pid) {
		t.Errorf("the job or %s is still there", sockets)
	}

	d.try("up", "--controllers=3").Refused(t, "has 1 controllers")
	d.try("up", "--nodes=2").Succeeded(t)
	if got := d.shell("squeue -h -n kept -o %j; sinfo -h -o '%N %c'; quorate dev kill node2"); got != "kept\nnode[1-2] 3\nnode2" {
		t.Errorf("after another up: %q", got)
	}
	d.try("kill", "node2").Refused(t, "node2 is not running")
	d.try("kill", "node3").Refused(t, "ctl1,login,node[1-2]")
	d.try("crash", "ctl1").Refused(t, "not a node")
}

func TestAFailedUpLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	d := newDevDir(t, "dev")
	d.try("up", "--controllers=2").Refused(t, "1, 3 or 5")
	d.try("env").Refused(t, "no development cluster")

	d.try("up", "--controllers=1", "--nodes=1").Succeeded(t)
	address := d.shell("quorate status | awk '/^ctl1/ { print $2 }'")
	d.try("down").Succeeded(t)
	squatter, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()
	d.try("up").Refused(t, "ctl1 stopped", "address already in use")
	d.expectNothingRuns()
}

func TestDevRunExitsAsItsCommandDid(t *testing.T) {
	t.Parallel()
	d := newDevDir(t, "dev")
	result := d.try("run", "--controllers=1", "--nodes=1", "--", "sbatch", "--wait", "-o", "/dev/null", "--wrap", "exit 9")
	if result.Code != 9 {
		t.Errorf("got %+v", result)
	}
	if result := d.try("run", "--", "no-such-program"); result.Code != 127 {
		t.Errorf("got %+v", result)
	}
	d.expectNothingRuns()
}

func TestDevRunCleansUpAfterASignal(t *testing.T) {
	t.Parallel()
	d := newDevDir(t, "dev")
	cmd := d.command("run", "--controllers=1", "--nodes=1", "--", "sh", "-c", "echo up; exec sleep 600")
	stdout, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("quorate dev run did not start")
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); fmt.Sprint(err) != "exit status 143" {
		t.Errorf("quorate dev run ended with %v", err)
	}
	d.expectNothingRuns()
}
