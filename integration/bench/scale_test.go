package bench

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const jobsPerNode, shapes = 100, 100

// scale is three real controllers with simulated nodes. The partition urgent has one more to itself.
type scale struct {
	*harness.Cluster
	b    *testing.B
	like *rpc.SubmitJobRequest
}

func newScale(b *testing.B, nodes int, settings ...string) *scale {
	b.Helper()
	document := fmt.Sprintf("partitions: [{name: batch, nodes: 'sim[1-%d]'}, {name: urgent, nodes: sim%d, tier: 2}]", nodes, nodes+1)
	s := &scale{Cluster: startThree(b, harness.Options{Config: document, Env: settings}), b: b}
	startAgents(b, s.Cluster, nodes+1)
	s.like = template(b, s.Cluster)
	s.like.Hold = false
	b.ReportMetric(0, "ns/op")
	return s
}

// job returns the nth of a series. Each has its own name and arguments, and takes more than half of a node.
func (s *scale) job(n int) *rpc.SubmitJobRequest {
	spec := proto.CloneOf(s.like.Spec)
	spec.Name, spec.Arguments = fmt.Sprint("job", n), [][]byte{fmt.Appendf(nil, "input-%d", n)}
	spec.Resources.CpusPerTask = agentCPUs - uint32(n%10)
	spec.Resources.TimeLimit = durationpb.New(time.Duration(1+n%shapes/10) * time.Hour)
	return &rpc.SubmitJobRequest{Spec: spec, Script: s.like.Script, Environment: s.like.Environment}
}

func (s *scale) submit(request *rpc.SubmitJobRequest) uint64 {
	response, err := s.Client.SubmitJob(s.b.Context(), request)
	if err != nil {
		s.b.Error(err)
	}
	return response.GetJobId()
}

func (s *scale) submitMany(count int, job func(n int) *rpc.SubmitJobRequest) {
	s.b.Helper()
	for n := 0; n < count; {
		request := new(rpc.SubmitJobsRequest)
		for ; n < count && len(request.Jobs) < limits.Batch; n++ {
			request.Jobs = append(request.Jobs, job(n))
		}
		response, err := s.Client.SubmitJobs(s.b.Context(), request)
		if err != nil || response.Submissions[0].Failure != nil {
			s.b.Fatal(response.GetSubmissions()[:min(1, len(response.GetSubmissions()))], err)
		}
	}
}

func (s *scale) await(what string, holds func(*rpc.GetStatusResponse) bool) {
	s.b.Helper()
	if err := until(what, 100*time.Millisecond, func() bool { return holds(s.Status()) }); err != nil {
		s.b.Fatal(err)
	}
}

// medianOf returns the median time of some calls, in milliseconds.
func medianOf(calls int, call func(n int)) float64 {
	times := make([]time.Duration, calls)
	for n := range times {
		began := time.Now()
		call(n)
		times[n] = time.Since(began)
	}
	return milliseconds(median(times))
}

// urgentDelay returns the time from the submission of a brief job with a node free for it until its end.
func (s *scale) urgentDelay() float64 {
	return medianOf(21, func(int) {
		request := s.job(0)
		request.Spec.Name, request.Spec.Partitions = briefJob, []string{"urgent"}
		if _, err := s.Client.Wait(s.b.Context(), s.submit(request)); err != nil {
			s.b.Fatal(err)
		}
	})
}

// whileSubmitting does something under a loop of submissions, and returns the longest that one took.
func (s *scale) whileSubmitting(do func()) (longest time.Duration) {
	var done atomic.Bool
	var loop sync.WaitGroup
	loop.Go(func() {
		for n := 0; !done.Load(); n++ {
			began := time.Now()
			s.submit(s.job(n))
			longest = max(longest, time.Since(began))
		}
	})
	defer loop.Wait()
	defer done.Store(true)
	do()
	return longest
}

// BenchmarkScale fills every node, and queues a hundred more jobs for each.
func BenchmarkScale(b *testing.B) {
	for _, nodes := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			// At the default, these few entries would never call for a snapshot.
			s := newScale(b, nodes, "QUORATE_SNAPSHOT_ENTRIES=20000", "QUORATE_SNAPSHOT_INTERVAL=1s")
			report := func(figure float64, unit string) {
				b.ReportMetric(figure, unit)
				b.Logf("%.2f %s", figure, unit)
			}
			report(s.urgentDelay(), "urgent-empty-ms")
			s.submitMany(nodes*(jobsPerNode+1), func(n int) *rpc.SubmitJobRequest {
				request := s.job(n)
				request.Environment = nil // the state would hold one copy, but sending a million takes minutes
				return request
			})
			s.await("every node to be busy", func(status *rpc.GetStatusResponse) bool { return status.RunningJobs == uint64(nodes) })
			report(s.urgentDelay(), "urgent-full-ms")
			report(medianOf(501, func(n int) { s.submit(s.job(n)) }), "submit-ms")

			mark := s.Status().Controllers[0].AppliedIndex
			report(milliseconds(s.whileSubmitting(func() {
				s.await("a snapshot", func(status *rpc.GetStatusResponse) bool {
					return !slices.ContainsFunc(status.Controllers, func(c *rpc.Controller) bool { return c.SnapshotIndex <= mark })
				})
			})), "snapshot-stall-ms")
			report(largestController(b, s.Cluster), "largest-MB")
			report(slices.Min(controllersMemory(b, s.Cluster)), "smallest-MB")

			killed, took := killLeader(b, s.Cluster)
			report(took.Seconds(), "failover-s")
			s.await("the nodes to return", func(status *rpc.GetStatusResponse) bool { return status.NodesInService > uint32(nodes) })
			s.whileSubmitting(func() {
				began := time.Now()
				// It may give up waiting for the controller to serve, which goes on loading all the same.
				harness.ExecuteWithin(b, s.Command("quorate", "dev", "--dir", s.Dir, "start", killed), workWait)
				awaitCatchUp(b, s.Cluster, killed)
				report(time.Since(began).Seconds(), "restart-s")
			})
		})
	}
}
