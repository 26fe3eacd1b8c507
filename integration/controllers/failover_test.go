package controllers

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestFiveLeaderKillsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 2})
	load := c.StartLoad()
	for range 5 {
		load.More()
		killed := c.Dev("kill", "leader")
		load.More()
		c.Dev("start", killed)
	}
	if submitted, jobs := load.Finish(), c.Jobs(); len(jobs) != submitted {
		t.Errorf("%d submissions made %d jobs", submitted, len(jobs))
	}
}

// The case comes from report 501 in the tracker of ROCm/spur.
func TestAnExitWithoutALeaderIsRecordedOnceAndFreesTheNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, CPUs: 1})
	first := c.Submit("--wrap", harness.Gate("first")+"; exit 7")
	pid := c.AwaitGate("first")
	second := c.Submit("--wrap", "echo ran >> second")

	leader := c.Dev("kill", "leader")
	follower := c.Dev("kill", harness.ControllersExcept(leader)[0])
	harness.Await(t, "the loss of the leader", func() bool { return c.Status().Leader == "" })
	c.Open("first")
	harness.Await(t, "the first job to exit", func() bool { return !harness.Running(pid) })
	c.Dev("start", follower)

	c.AwaitFile("second") // with no call to the cluster that could prompt it
	if job := c.AwaitOneRun(first, "FAILED"); job.Attempts[0].ExitCode != 7 {
		t.Errorf("the exit status is %d", job.Attempts[0].ExitCode)
	}
	c.AwaitOneRun(second, "COMPLETED")
}

// The case comes from report 1325 in the tracker of nebius/soperator.
func TestAFrozenLeaderIsReplacedAndLaunchesNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, CPUs: 1})
	blocker := c.Submit("--wrap", harness.Gate("blocker"))
	c.AwaitGate("blocker")
	before := c.Submit("--wrap", "echo before >> runs")

	// The frozen leader still has a waiting job, and will wake to news of a free CPU.
	frozen := c.Dev("kill", "leader", "--signal", "STOP")
	c.Open("blocker")
	during := c.Submit("--wrap", "echo during >> runs")
	c.AwaitState(during, "COMPLETED")
	c.AwaitLeader(frozen)
	c.Dev("kill", frozen, "--signal", "CONT")
	c.AwaitControllers()
	after := c.Submit("--wrap", "echo after >> runs")

	for _, id := range []uint64{blocker, before, during, after} {
		c.AwaitOneRun(id, "COMPLETED")
	}
	if runs := c.ReadFile("runs"); runs != "before\nduring\nafter" {
		t.Errorf("the runs were %q", runs)
	}
}

// The case comes from report 2630 in OpenPBS's tracker.
func TestALeaderThatLeadsAgainSchedulesAgain(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	runJob := func(name string) {
		c.Submit("--wrap", "echo ran > "+name)
		c.AwaitFile(name)
	}
	a := c.Dev("kill", "leader", "--signal", "STOP")
	runJob("under-b")
	c.Dev("kill", a, "--signal", "CONT")
	c.AwaitControllers()

	// Leave A, the same process, with one peer whose log is too old for it to win.
	for round := 0; c.AwaitLeader() != a; round++ {
		others := harness.ControllersExcept(a)
		c.Dev("kill", others[0])
		runJob(fmt.Sprint("unseen", round))
		c.Dev("kill", others[1])
		c.Dev("start", others[0])
		c.AwaitLeader(others[1])
		c.Dev("start", others[1])
	}
	runJob("under-a")
}

// The case comes from report 970 in Nextflow's tracker.
func TestALostReplyMakesOneJob(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	listener, err := net.Listen("unix", filepath.Join(c.Work, "lossy"))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var lost atomic.Bool
	go func() {
		for {
			command, err := listener.Accept()
			if err != nil {
				return
			}
			go relayLosingOneReply(command, c.Socket("login"), &lost)
		}
	}()

	sbatch := c.Command("sbatch", "--parsable", "--wrap", "true")
	sbatch.Env = append(sbatch.Env, "QUORATE_SOCKET="+listener.Addr().String())
	printed := harness.Execute(t, sbatch).Succeeded(t)
	if jobs := c.Jobs(); !lost.Load() || len(jobs) != 1 || fmt.Sprint(jobs[0].Id) != printed {
		t.Errorf("a reply was lost: %v; sbatch printed %q; the jobs are %v", lost.Load(), printed, jobs)
	}
}

// relayLosingOneReply joins a command to its daemon, but hangs up in place of the first reply of all.
func relayLosingOneReply(command net.Conn, socket string, lost *atomic.Bool) {
	defer command.Close()
	daemon, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	defer daemon.Close()
	go func() { _, _ = io.Copy(daemon, command) }()
	for {
		// An HTTP/2 frame begins with 3 bytes of length and one of type. A reply begins with HEADERS.
		const headersType = 1
		header := make([]byte, 9)
		if _, err := io.ReadFull(daemon, header); err != nil || header[3] == headersType && !lost.Swap(true) {
			return
		}
		if _, err := command.Write(header); err != nil {
			return
		}
		if _, err := io.CopyN(command, daemon, int64(binary.BigEndian.Uint32(header)>>8)); err != nil {
			return
		}
	}
}

func TestWithoutAQuorumCommandsGiveUpAndJobsRunOn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	id := c.Submit("--wrap", harness.Gate("job"))
	pid := c.AwaitGate("job")
	c.Dev("kill", "ctl1")
	c.Dev("kill", "ctl2")
	harness.Await(t, "the loss of the leader", func() bool { return c.Status().Leader == "" })

	for _, command := range [][]string{{"sbatch", "--wrap", "true"}, {"squeue"}} {
		cmd := c.Command(command[0], command[1:]...)
		cmd.Env = append(cmd.Env, "QUORATE_PATIENCE=300ms")
		harness.Execute(t, cmd).Refused(t, "Unable to contact slurm controller")
	}
	status := c.Try("quorate", "status")
	status.Refused(t, "there is no leader")
	if strings.Count(status.Stdout, "unreachable") != 2 {
		t.Errorf("quorate status printed:\n%s", status.Stdout)
	}
	if !harness.Running(pid) {
		t.Fatal("the job died")
	}

	c.Dev("start", "ctl1")
	c.Open("job")
	c.AwaitOneRun(id, "COMPLETED")
}
