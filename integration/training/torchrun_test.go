//go:build clients

package training

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestMain(m *testing.M) {
	harness.Patience *= 4 // PyTorch is slow to load.
	harness.Main(m)
}

var (
	exampleFile = regexp.MustCompile("(?ms)^`(train\\.\\w+)` is:\n\n```\\w+\n(.*?)^```$")
	worker      = regexp.MustCompile(`rank 1 is process (\d+) on \w+, from step (\d+)`)
	weights     = regexp.MustCompile(`the weights are \w{64}`)
)

// writeExample puts the files of the manual's example in the cluster's working directory.
func writeExample(t *testing.T, c *harness.Cluster) {
	t.Helper()
	page, err := os.ReadFile("../../docs/training.md")
	files := exampleFile.FindAllStringSubmatch(string(page), -1)
	if len(files) != 2 {
		t.Fatalf("the page has %d files: %v", len(files), err)
	}
	for _, file := range files {
		c.WriteFile(file[1], file[2])
	}
}

// awaitCheckpoint waits until an attempt has written a checkpoint, and returns what that attempt has printed.
func awaitCheckpoint(t *testing.T, c *harness.Cluster, attempt int) (printed string) {
	t.Helper()
	harness.Await(t, fmt.Sprint("a checkpoint of attempt ", attempt), func() bool {
		_, printed, _ = strings.Cut(c.ReadFile("train.out"), fmt.Sprintf("attempt %d on ", attempt))
		return strings.Contains(printed, "has loss") && worker.MatchString(printed)
	})
	return printed
}

func TestTheExampleHasTheSameResultAfterAPowerCutAndAHang(t *testing.T) {
	bin := os.Getenv("CLIENTS") + "-pytorch/bin"
	if _, err := os.Stat(filepath.Join(bin, "torchrun")); err != nil {
		t.Fatalf("run .ci/install, and then make test-training: %v", err)
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 4, CPUs: 1})
	fence := harness.WriteScript(t, fmt.Sprintf(`exec '%s' dev --dir '%s' crash "$1"`, harness.Quorate(t), c.Dir))
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "{fence_program: "+fence+", partitions: [{name: gpu, spares: 1}]}"))
	writeExample(t, c)
	t.Cleanup(func() { t.Log("train.out:\n" + c.ReadFile("train.out")) })

	c.AwaitOneRun(c.Submit("--output=undisturbed.out", "train.sh"), "COMPLETED")
	want := weights.FindString(c.ReadFile("undisturbed.out"))

	// Another job takes the one node that is neither the training job's nor the spare.
	c.Submit("--wrap", harness.Gate("other"))
	c.AwaitGate("other")
	id := c.Submit("--stall-timeout=0:40", "train.sh")
	awaitCheckpoint(t, c, 1)
	shares := c.Job(id).GetAttempts()[0].GetAllocations()
	lost, kept := shares[0].GetNode(), shares[1].GetNode()
	c.Dev("crash", lost)

	pid, err := strconv.Atoi(worker.FindStringSubmatch(awaitCheckpoint(t, c, 2))[1])
	if err == nil {
		err = syscall.Kill(pid, syscall.SIGSTOP)
	}
	if err != nil {
		t.Fatal(err)
	}

	job := c.AwaitState(id, "COMPLETED")
	t.Log(c.Run("quorate", "why", fmt.Sprint(id)))
	if got := weights.FindString(c.ReadFile("train.out")); want == "" || got != want {
		t.Errorf("the job says %q, and the undisturbed one %q", got, want)
	}
	attempts := job.GetAttempts()
	if len(attempts) != 3 || attempts[0].GetFailedNode() != lost || attempts[1].GetCause().Name() != "stall" {
		t.Fatalf("its attempts are %v", attempts)
	}
	if shares := attempts[1].GetAllocations(); shares[0].GetNode() != kept && shares[1].GetNode() != kept {
		t.Errorf("the second attempt has not kept %s: %v", kept, shares)
	}
	for attempt := 2; attempt <= 3; attempt++ {
		if from := worker.FindStringSubmatch(awaitCheckpoint(t, c, attempt))[2]; from == "0" {
			t.Errorf("attempt %d did not start from a checkpoint", attempt)
		}
	}
}
