//go:build upgrade

package upgrade

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/release"
)

func TestMain(m *testing.M) { harness.Main(m) }

// install replaces a cluster's programs as a package manager would.
func install(t *testing.T, c *harness.Cluster, programs string) {
	t.Helper()
	for _, name := range []string{"quorate", "quorate-slurm"} {
		program, err := os.ReadFile(filepath.Join(programs, name))
		if err != nil {
			t.Fatal(err)
		}
		replaceProgram(t, c, name, program)
	}
}

func replaceProgram(t *testing.T, c *harness.Cluster, name string, content []byte) {
	t.Helper()
	// Another process writes it: one that this one forked meanwhile would keep the file busy.
	write := c.Command("/bin/sh", "-c", `cat > "$1.new" && chmod 755 "$1.new" && mv "$1.new" "$1"`, "sh", filepath.Join(c.Dir, "bin", name))
	write.Stdin = strings.NewReader(string(content))
	harness.Execute(t, write).Succeeded(t)
}

// versions returns those that the controllers and the agents run.
func versions(c *harness.Cluster) (all []string) {
	status := c.Status()
	for _, controller := range status.Controllers {
		all = append(all, controller.Version)
	}
	for _, agents := range status.AgentVersions {
		all = append(all, agents.Version)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func expectVersions(t *testing.T, c *harness.Cluster, want ...string) {
	t.Helper()
	harness.Await(t, fmt.Sprint("the versions ", want), func() bool { return slices.Equal(versions(c), want) })
}

// startConversation starts an interactive srun, and returns a check that it still answers.
func startConversation(t *testing.T, c *harness.Cluster) (converse, end func()) {
	t.Helper()
	srun := c.Command("srun", "-J", "talk", "sh", "-c", `n=0; while read -r line; do n=$((n+1)); echo "$n $line"; done`)
	var stderr strings.Builder
	srun.Stderr = &stderr
	in, inErr := srun.StdinPipe()
	out, outErr := srun.StdoutPipe()
	if err := errors.Join(inErr, outErr, srun.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = srun.Process.Kill() })
	answers, said := bufio.NewReader(out), 0
	converse = func() {
		t.Helper()
		said++
		_, _ = io.WriteString(in, "hello\n") // the answer shows any failure
		if answer, err := answers.ReadString('\n'); answer != fmt.Sprintln(said, "hello") {
			t.Fatalf("srun answered %q, %v", answer, err)
		}
	}
	return converse, func() {
		t.Helper()
		if err := errors.Join(in.Close(), srun.Wait()); err != nil {
			t.Errorf("srun: %v\n%s", err, &stderr)
		}
	}
}

// It is also flux-core 6609 and fgci-org/ansible-role-slurm 63.
func TestUpgradeFromTheLastRelease(t *testing.T) {
	rollBackAndFinalize(t, buildOld(t), filepath.Dir(harness.Quorate(t)), release.Version, fsm.Version, func(c *harness.Cluster) error {
		document := c.WriteFile("newer.yaml", "submit_rules: [{when: default_memory && gpus > 0, reject: Give --mem}]")
		if result := c.Try("quorate", "config", "apply", document); result.Code != 0 {
			return errors.New(result.Stderr)
		}
		return nil
	})
}

func TestUpgradeToAReleaseWithANewCommand(t *testing.T) {
	rollBackAndFinalize(t, filepath.Dir(harness.Quorate(t)), buildNext(t), nextVersion, fsm.Version+1, func(c *harness.Cluster) error {
		if err := c.Client.Connection().Invoke(t.Context(), newCall, new(emptypb.Empty), new(emptypb.Empty)); err != nil {
			return err
		}
		if id := c.Submit("--wrap", "true"); id < skipped {
			t.Errorf("after the new command, the next job is %d", id)
		}
		return nil
	})
}

// rollBackAndFinalize takes a busy cluster from the programs in one directory to those in another, back, and there
// again for good. useNews does something that needs the next release's cluster version.
func rollBackAndFinalize(t *testing.T, old, next, nextVersion string, clusterVersion uint32, useNews func(*harness.Cluster) error) {
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 3, Quorate: filepath.Join(old, "quorate")})
	oldVersion := versions(c)[0]
	long := c.Submit("--wrap", "echo ran >> long; "+harness.Gate("long"))
	pid := c.AwaitGate("long")
	converse, endConversation := startConversation(t, c)
	load := c.StartLoad()
	undisturbed := func(versions ...string) {
		t.Helper()
		expectVersions(t, c, versions...)
		load.More()
		converse()
		if !harness.Running(pid) {
			t.Fatal("the long job has been killed")
		}
	}
	undisturbed(oldVersion)

	replaceProgram(t, c, "quorate", []byte("#!/bin/sh\nexit 1\n"))
	c.Try(filepath.Join(next, "quorate"), "upgrade").Refused(t, "nothing was restarted", "ctl[1-3],login,node[1-3]", "does not run")
	install(t, c, next)
	if plan := c.Run("quorate", "upgrade", "--dry-run", "--batch=2"); strings.Count(plan, "follower") != 2 || strings.Count(plan, "agents") != 2 {
		t.Errorf("the plan is:\n%s", plan)
	}
	undisturbed(oldVersion)

	// An agent that is newer than the controllers works.
	c.Run("quorate", "upgrade", "--hosts=node1")
	c.Submit("--wait", "-w", "node1", "--wrap", "true")
	undisturbed(oldVersion, nextVersion)
	c.Run("quorate", "upgrade", "--hosts=ctl[1-3]")
	c.Try("quorate", "upgrade", "finalize").Refused(t, "login,node[2-3] would be turned away")
	c.Run("quorate", "upgrade", "--batch=2")
	undisturbed(nextVersion)
	if err := useNews(c); err == nil || !strings.Contains(err.Error(), fmt.Sprint("needs cluster version ", clusterVersion)) {
		t.Errorf("before the upgrade is final, what is new gave %v", err)
	}
	if clusterVersion == 2 {
		expectTrainingRefused(t, c)
		expectDelegationRefused(t, c)
		expectNodeLifeRefused(t, c)
		expectNewCommandsRefused(t, c)
	}

	install(t, c, old)
	c.Run("quorate", "upgrade")
	undisturbed(oldVersion)
	if useNews(c) == nil {
		t.Error("the old release took what is new")
	}
	c.Run("quorate", "verify")

	install(t, c, next)
	c.Run("quorate", "upgrade")
	c.Run("quorate", "upgrade", "finalize")
	if err := useNews(c); err != nil {
		t.Errorf("after the upgrade is final, what is new gave %v", err)
	}
	c.Run("quorate", "upgrade", "--force")
	undisturbed(nextVersion)
	c.Run("quorate", "verify")
	load.Finish()
	endConversation()
	c.Open("long")
	c.AwaitState(long, "COMPLETED")
	for _, job := range c.Jobs() {
		if len(job.Attempts) != 1 || job.State != rpc.JobState_JOB_STATE_COMPLETED && job.Spec.Name != "talk" {
			t.Errorf("job %d is %s after %d attempts", job.Id, job.State.Name(), len(job.Attempts))
		}
	}

	install(t, c, old)
	c.Try("quorate", "upgrade").Refused(t, "nothing was restarted", "quorate "+oldVersion+" is too old")
	for name, said := range map[string]string{"node2": "quorate " + oldVersion + " is too old", "ctl2": "cluster version"} {
		c.Dev("kill", name)
		c.Try("quorate", "dev", "start", name) // it may serve for a moment
		harness.Await(t, name+" to be turned away", func() bool {
			log, _ := os.ReadFile(filepath.Join(c.Dir, name+".log"))
			_, last, _ := strings.Cut(string(log), "\nquorate: ")
			return !harness.Running(c.PID(name)) && strings.Contains(last, said)
		})
	}
}

func TestAnUpgradeStopsAtADaemonThatDoesNotComeBack(t *testing.T) {
	c := harness.Start(t, harness.Options{Controllers: 3})
	good := harness.Quorate(t)
	replaceProgram(t, c, "quorate", fmt.Appendf(nil, "#!/bin/sh\n[ \"$1\" != server ] && exec %s \"$@\"\n", good))
	c.Try(good, "upgrade", "--force", "--timeout=3s").Refused(t, "stopped after 0 of 5 daemons", "did not come back")
	down := slices.DeleteFunc(c.Status().Controllers, (*rpc.Controller).GetReachable)
	if len(down) != 1 {
		t.Fatalf("%d controllers are down", len(down))
	}
	c.Submit("--wait", "--wrap", "true")
	install(t, c, filepath.Dir(good))
	c.Try("quorate", "upgrade", "--force").Refused(t, down[0].Name+" cannot be reached")
	c.Dev("start", down[0].Name)
	c.AwaitControllers()
	c.Run("quorate", "upgrade", "--force")
}
