//go:build root

package launch

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// privateFiles returns the files of this name that are in some job's own /tmp or /dev/shm.
func privateFiles(name string) []string {
	inTmp, _ := filepath.Glob("/tmp/quorate-*/tmp/" + name)
	inShm, _ := filepath.Glob("/dev/shm/quorate-*/tmp/" + name)
	return append(inTmp, inShm...)
}

// The cluster's data, its commands and the jobs' directory are all below the node's /tmp.
func TestRootAJobHasItsOwnTmp(t *testing.T) {
	t.Parallel()
	wrapper, _ := harness.WithUsers(t)
	c := harness.Start(t, harness.Options{Wrapper: wrapper, Config: "private_tmp: true"})
	name := rand.Text()
	write := fmt.Sprintf("echo a > /tmp/%[1]s; echo b > /dev/shm/%[1]s", name)
	read := fmt.Sprintf("cat /tmp/%[1]s /dev/shm/%[1]s", name)
	id := c.SubmitAs(harness.Alice, "-o", "out", "--wrap",
		write+"; srun "+read+"; cp /bin/echo /tmp; srun -o /tmp/step /tmp/echo c; cat /tmp/step; "+harness.Gate("job"))
	c.AwaitGate("job")
	if got := c.ReadFile("out"); got != "a\nb\nc" {
		t.Errorf("the script and its steps printed %q", got)
	}
	if other := c.TryAs(harness.Alice, "srun", "sh", "-c", read); other.Stdout != "" || other.Code == 0 {
		t.Errorf("another job read %+v", other)
	}
	files := privateFiles(name)
	if outside := c.TryAs(harness.Alice, "/bin/sh", "-c", read+" /tmp/quorate-*/tmp/"+name); outside.Stdout != "" || len(files) != 2 {
		t.Errorf("the job's files are %q, and from outside it they read %q", files, outside.Stdout)
	}
	c.Open("job")
	c.AwaitState(id, "COMPLETED")
	if left := privateFiles(name); len(left) > 0 || c.ReadFile("out") == "" {
		t.Errorf("the job has left %q, and its output is %q", left, c.ReadFile("out"))
	}

	output := filepath.Join("/tmp", rand.Text())
	for _, args := range [][]string{{"sbatch", "-W", "-D/tmp", "-o", output, "--wrap", "pwd"}, {"srun", "-D/tmp", "-o", output, "pwd"}} {
		c.TryAs(harness.Alice, args[0], args[1:]...).Succeeded(t)
		if text, err := os.ReadFile(output); string(text) != "/tmp\n" || os.Remove(output) != nil {
			t.Errorf("%q left %q in the node's /tmp: %v", args, text, err)
		}
	}
	failed := c.AwaitState(c.SubmitAs(harness.Alice, "-D", output, "--wrap", "true"), "FAILED")
	harness.ExpectText(t, failed.Attempts[0].Detail, "cannot enter the working directory")

	id = c.SubmitAs(harness.Alice, "--no-requeue", "--wrap", write+"; "+harness.Gate("crash"))
	c.AwaitGate("crash")
	c.Dev("crash", "node1")
	c.Dev("start", "node1")
	c.AwaitState(id, "NODE_FAIL")
	if left := privateFiles(name); len(left) > 0 {
		t.Errorf("a crash has left %q", left)
	}
}

func TestRootANodeThatCannotMakeTmpPrivateRunsNoJob(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Wrapper: []string{"setpriv", "--bounding-set=-sys_admin"}, Config: "private_tmp: true"})
	job := c.Job(c.Submit("--wrap", "echo ran > ran"))
	harness.Await(t, "the launch to fail", func() bool {
		job = c.Job(job.Id)
		return len(job.Attempts) > 0 && job.Attempts[0].Detail != ""
	})
	harness.ExpectText(t, job.Attempts[0].Detail, "private_tmp", "no mount namespace can be made")
	if c.ReadFile("ran") != "" {
		t.Error("the job ran")
	}
}
