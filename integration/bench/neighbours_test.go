package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/client"
)

// longestStart is how long the second user may wait for a job to start.
const longestStart = 2 * time.Second

// A heavyUse is something that one user may do, and that must not stop another's work.
type heavyUse struct {
	// config is added to the cluster document.
	config string
	// wrapper runs the cluster, if it is set.
	wrapper []string
	do      func(h *heavyUser)
}

// heavyUses are the cases of BenchmarkNeighbours, by name. Each file of cases adds its own.
var heavyUses = map[string]heavyUse{}

// heavyUser is the first user, who is no administrator. Their jobs that are to wait go to the partition full, whose
// node another job has taken.
type heavyUser struct {
	*harness.Cluster
	b   *testing.B
	sdk *client.Client
}

// BenchmarkNeighbours runs each heavy use as one user, while another submits, lists and runs srun. It fails if one of the
// second user's commands does, if a job of theirs takes over 2 s to start, or if the leader changes. It takes root.
func BenchmarkNeighbours(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(heavyUses)) {
		b.Run(name, func(b *testing.B) { beside(b, heavyUses[name]) })
	}
}

func beside(b *testing.B, use heavyUse) {
	b.Helper()
	const partitions = "partitions: [{name: batch, nodes: node1, default: true}, {name: full, nodes: node2}]\n"
	users, _ := harness.WithUsers(b)
	c := startThree(b, harness.Options{Nodes: 2, CPUs: 8, MemoryMB: 16000, Config: partitions + use.config, Wrapper: slices.Concat(use.wrapper, users)})
	c.AwaitState(c.SubmitAs(harness.Carol, "-p", "full", "--exclusive", "-t", "10-0", "-o", "/dev/null", "--wrap", "sleep 86400"), "RUNNING")
	term := termOf(c)

	second := &secondUser{b: b, cluster: c}
	var done atomic.Bool
	var loop sync.WaitGroup
	loop.Go(func() {
		for last := false; !last && !b.Failed(); <-time.After(200 * time.Millisecond) {
			last = done.Load()
			second.work()
		}
	})
	func() {
		defer loop.Wait()
		defer done.Store(true)
		use.do(&heavyUser{Cluster: c, b: b, sdk: c.ConnectAs(harness.Alice)})
	}()

	b.ReportMetric(milliseconds(second.start), "worst-start-ms")
	b.ReportMetric(milliseconds(second.listing), "worst-listing-ms")
	b.ReportMetric(0, "ns/op")
	if second.start > longestStart {
		b.Errorf("a job of the second user took %v to start", second.start)
	}
	if now := termOf(c); now != term {
		b.Errorf("the leader has changed: the term was %d, and is %d", term, now)
	}
}

func termOf(c *harness.Cluster) (term uint64) {
	for _, controller := range c.Status().Controllers {
		term = max(term, controller.Term)
	}
	return term
}

// secondUser does ordinary work, and keeps the longest times.
type secondUser struct {
	b              *testing.B
	cluster        *harness.Cluster
	start, listing time.Duration
}

func (s *secondUser) work() {
	// Each job prints when it ran, so its start is timed from the command's own to the script's first line.
	const stamp = "date +%s%N"
	s.timeStart(func() string { return s.run("srun", "sh", "-c", stamp) })
	s.timeStart(func() string {
		s.run("sbatch", "--wait", "-o", "started", "--wrap", stamp)
		return s.cluster.ReadFile("started")
	})
	for _, listing := range [][]string{{"squeue", "--me"}, {"sinfo"}, {"sacct", "-S", "now-1minutes"}} {
		began := time.Now()
		s.run(listing[0], listing[1:]...)
		s.listing = max(s.listing, time.Since(began))
	}
}

func (s *secondUser) timeStart(job func() (stamp string)) {
	began := time.Now()
	nanos, err := strconv.ParseInt(job(), 10, 64)
	if err != nil {
		s.b.Errorf("a job of the second user did not run: %v", err)
	}
	s.start = max(s.start, time.Unix(0, nanos).Sub(began))
}

func (s *secondUser) run(program string, args ...string) string {
	result := s.cluster.TryAs(harness.Bob, program, args...)
	if result.Code != 0 {
		s.b.Errorf("the second user's %s failed with status %d: %s", program, result.Code, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// command prepares a command of the heavy user's. It is niced, since it stands for a process on another host.
func (h *heavyUser) command(args ...string) *exec.Cmd {
	cmd := h.Command("/usr/bin/nice", args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: harness.Alice, Gid: harness.Alice}}
	return cmd
}

// run runs a command that must succeed, and returns its output.
func (h *heavyUser) run(args ...string) string {
	h.b.Helper()
	return harness.ExecuteWithin(h.b, h.command(args...), time.Hour).Succeeded(h.b)
}

// sbatch submits a job, and returns its id.
func (h *heavyUser) sbatch(args ...string) string {
	h.b.Helper()
	return h.run(slices.Concat([]string{"sbatch", "--parsable", "-o", "/dev/null"}, args)...)
}

// everybodyLists has the second user list all users' jobs.
func (h *heavyUser) everybodyLists(args ...string) string {
	h.b.Helper()
	return h.TryAs(harness.Bob, args[0], args[1:]...).Succeeded(h.b)
}

// loop repeats a call from some callers at once, for loopTime.
func (h *heavyUser) loop(callers int, call func(n int64) error) {
	h.b.Helper()
	var calls atomic.Int64
	var loops sync.WaitGroup
	errs := make([]error, callers)
	began := time.Now()
	for i := range callers {
		loops.Go(func() {
			for errs[i] == nil && time.Since(began) < loopTime {
				errs[i] = call(calls.Add(1))
			}
		})
	}
	loops.Wait()
	if err := cmp.Or(errs...); err != nil {
		h.b.Fatal(err)
	}
	h.b.ReportMetric(float64(calls.Load())/time.Since(began).Seconds(), "calls/s")
}

// largestResident returns the most megabytes that any controller has resident.
func (h *heavyUser) largestResident() (most float64) {
	h.b.Helper()
	for _, name := range harness.ThreeControllers {
		size, err := memoryMB(h.PID(name), "VmRSS:")
		if err != nil {
			h.b.Fatal(err)
		}
		most = max(most, size)
	}
	return most
}

// expectResident fails unless every controller comes down to some megabytes within a time.
func (h *heavyUser) expectResident(most float64, within time.Duration) {
	h.b.Helper()
	size := h.largestResident()
	for began := time.Now(); size >= most && time.Since(began) < within; size = h.largestResident() {
		<-time.After(500 * time.Millisecond)
	}
	h.b.ReportMetric(size, "resident-MB")
	if size >= most {
		h.b.Errorf("a controller holds %.0f MB after %v, and should hold under %.0f", size, within, most)
	}
}

// mostGrowth is how many times as much a command may cost for ten times the jobs.
const mostGrowth = 15

// expectGrowth compares what something cost with 10,000 jobs and with 100,000.
func (h *heavyUser) expectGrowth(what string, small, large time.Duration) {
	h.b.Helper()
	h.b.ReportMetric(milliseconds(large), what+"-ms")
	h.b.ReportMetric(float64(large)/float64(small), what+"-growth")
	if large > mostGrowth*small {
		h.b.Error(fmt.Sprint(what, " takes ", small, " with 10,000 jobs, and ", large, " with 100,000"))
	}
}

// timeOf returns the median time of three runs of a command.
func (h *heavyUser) timeOf(args ...string) time.Duration {
	h.b.Helper()
	var times []time.Duration
	for range 3 {
		began := time.Now()
		h.run(args...)
		times = append(times, time.Since(began))
	}
	return median(times)
}
