package bench

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

var (
	slurmPrefix = flag.String("slurm", "", "the words that run a command where Slurm's are on the PATH; env for this host")
	runs        = flag.Int("runs", 3, "how often each side does each piece of work")
	profiles    = flag.Int("pprof", 0, "the port at which the controllers serve their profiles")
)

// startThree starts a cluster of three controllers.
func startThree(b *testing.B, options harness.Options) *harness.Cluster {
	b.Helper()
	options.Controllers = 3
	if *profiles != 0 {
		options.Env = append(options.Env, fmt.Sprint("QUORATE_HTTP_LISTEN=", *profiles), "QUORATE_PPROF=true")
	}
	return harness.Start(b, options)
}

// A side does a piece of work, and returns its figure.
type side func(work string) float64

// comparison is Quorate and, if one was named, a Slurm.
type comparison struct {
	b           *testing.B
	cluster     *harness.Cluster
	ours, slurm side
	table       *tabwriter.Writer
}

func startFourNodes(b *testing.B) *harness.Cluster {
	b.Helper()
	return startThree(b, harness.Options{Nodes: 4, CPUs: 8, MemoryMB: 16000, Config: "confine: false"})
}

// driver returns a copy of this program that any user may run.
func driver(b *testing.B) string {
	b.Helper()
	path := filepath.Join(harness.TempDir(b), "driver")
	harness.Execute(b, exec.Command("install", "-m", "755", os.Args[0], path)).Succeeded(b)
	return path
}

func newSide(b *testing.B, command func(args ...string) *exec.Cmd) side {
	b.Helper()
	program := driver(b)
	return func(work string) float64 {
		figure, err := strconv.ParseFloat(harness.ExecuteWithin(b, command(program, "work", work), time.Hour).Succeeded(b), 64)
		if err != nil {
			b.Fatal(err)
		}
		return figure
	}
}

func sideOf(b *testing.B, c *harness.Cluster) side {
	b.Helper()
	return newSide(b, func(args ...string) *exec.Cmd { return c.Command(args[0], args[1:]...) })
}

func newComparison(b *testing.B) *comparison {
	b.Helper()
	c := &comparison{b: b, cluster: startFourNodes(b), slurm: func(string) float64 { return 0 }}
	c.ours, c.table = sideOf(b, c.cluster), tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if prefix := strings.Fields(*slurmPrefix); len(prefix) > 0 {
		c.slurm = newSide(b, func(args ...string) *exec.Cmd {
			cmd := exec.Command(prefix[0], append(prefix[1:], args...)...)
			cmd.Dir, _ = os.UserHomeDir() // where a site's nodes see the same files
			return cmd
		})
	}
	fmt.Fprintln(c.table, "\nWork\tQuorate\tSlurm\tQuorate / Slurm")
	b.Cleanup(func() { _ = c.table.Flush() })
	b.ReportMetric(0, "ns/op")
	return c
}

// alternate returns each side's median.
func (c *comparison) alternate(work string, sides ...side) []float64 {
	figures := make([][]float64, len(sides))
	for range *runs {
		for i, side := range sides {
			figures[i] = append(figures[i], side(work))
		}
	}
	medians := make([]float64, len(sides))
	for i := range sides {
		medians[i] = median(figures[i])
	}
	return medians
}

func (c *comparison) row(title string, ours, slurm float64) {
	if slurm == 0 {
		fmt.Fprintf(c.table, "%s\t%.1f\t-\t-\n", title, ours)
	} else {
		fmt.Fprintf(c.table, "%s\t%.1f\t%.1f\t%.3g\n", title, ours, slurm, ours/slurm)
	}
}

func (c *comparison) compare(title, work string) (slurm float64) {
	figures := c.alternate(work, c.ours, c.slurm)
	c.row(title, figures[0], figures[1])
	return figures[1]
}

// template returns a request that is just what sbatch sends for a held job, which it leaves queued.
func template(b *testing.B, c *harness.Cluster) *rpc.SubmitJobRequest {
	b.Helper()
	id := c.Submit("-J", jobName, "-o", "/dev/null", "--hold", "--wrap", "true")
	script, err := c.Client.GetJobScript(b.Context(), &rpc.GetJobScriptRequest{Job: &rpc.JobRef{Id: id}})
	if err != nil {
		b.Fatal(err)
	}
	return &rpc.SubmitJobRequest{Spec: c.Job(id).Spec, Script: script.Script, Environment: script.Environment, Hold: true}
}

// submitThroughSDK makes one call for each job from 256 callers, and returns how many a second.
func submitThroughSDK(b *testing.B, cluster *client.Client, like *rpc.SubmitJobRequest, jobs int64) float64 {
	b.Helper()
	return submitVaried(b, cluster, like, jobs, func(*rpc.SubmitJobRequest) {})
}

// submitVaried is submitThroughSDK with a function that changes each request.
func submitVaried(b *testing.B, cluster *client.Client, like *rpc.SubmitJobRequest, jobs int64, vary func(*rpc.SubmitJobRequest)) float64 {
	b.Helper()
	began := time.Now()
	var callers errgroup.Group
	var taken atomic.Int64
	for range 256 {
		callers.Go(func() (err error) {
			for request := proto.CloneOf(like); err == nil && taken.Add(1) <= jobs; {
				request.RequestId = rand.Text()
				vary(request)
				_, err = cluster.SubmitJob(b.Context(), request)
			}
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		b.Fatal(err)
	}
	return float64(jobs) / time.Since(began).Seconds()
}

// BenchmarkJobs runs and submits jobs on four nodes of eight CPUs.
func BenchmarkJobs(b *testing.B) {
	c := newComparison(b)
	c.compare("From sbatch to the script's first line, ms", "start")
	c.compare("srun true, ms", "srun")
	best := max(c.compare("sbatch, one after another, jobs/s", "sbatch1"), c.compare("sbatch from 8 clients, jobs/s", "sbatch8"))
	slurmArray := c.compare("A 1,000-task array, jobs/s", "array")

	c.cluster.Run("quorate", "config", "apply", c.cluster.WriteFile("confined.yaml", "confine: true"))
	c.row("The same with Quorate's confinement on", c.alternate("array", c.ours)[0], slurmArray)
	like := template(b, c.cluster)
	sdk := func(string) float64 { return submitThroughSDK(b, c.cluster.Client, like, 20_000) }
	c.row("The SDK with 256 callers, against the best of sbatch, jobs/s", c.alternate("", sdk)[0], best)
}

// BenchmarkQueue lists 100,000 held jobs.
func BenchmarkQueue(b *testing.B) {
	c := newComparison(b)
	defer c.slurm("cancel")
	c.slurm("fill")
	submitThroughSDK(b, c.cluster.Client, template(b, c.cluster), queueSize)
	c.row("The largest controller's memory as the queue is filled, MB", largestController(b, c.cluster), c.slurm("memory"))
	<-time.After(time.Minute) // by when both have saved their state
	c.row("The same a minute later, MB", largestController(b, c.cluster), c.slurm("memory"))
	c.compare("squeue of 100,000 jobs, ms", "squeue")
	c.row("The largest controller's memory after that, MB", largestController(b, c.cluster), c.slurm("memory"))
	_ = c.table.Flush() // cancelling takes Slurm long
}

func largestController(b *testing.B, c *harness.Cluster) float64 {
	b.Helper()
	return slices.Max(controllersMemory(b, c))
}

func controllersMemory(b *testing.B, c *harness.Cluster) (each []float64) {
	b.Helper()
	for _, name := range []string{"ctl1", "ctl2", "ctl3"} {
		megabytes, err := anonymousMB(c.PID(name))
		each = append(each, megabytes)
		if err != nil {
			b.Fatal(err)
		}
	}
	return each
}
