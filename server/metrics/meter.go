package metrics

import (
	"context"
	"strings"
	"time"

	raftmetrics "github.com/hashicorp/go-metrics/compat"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/members"
	"github.com/quorate/quorate/server/replica"
)

const prefix = "quorate_"

// Meter holds one controller's metrics. It is safe for concurrent use.
type Meter struct {
	member   *replica.Replica
	registry *prometheus.Registry

	calls       *prometheus.CounterVec
	callSeconds *prometheus.HistogramVec
	passSeconds prometheus.Histogram
	starts      prometheus.Counter
	preemptions prometheus.Counter
}

// New returns a meter, and makes it the one that raft's timings in this process go to.
func New(member *replica.Replica, group *members.Group) (*Meter, error) {
	m := &Meter{member: member, registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{member, group})
	add := promauto.With(m.registry)
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: prefix + name, Help: help}
	}
	seconds := func(name, help string) prometheus.HistogramOpts {
		buckets := []float64{.0003, .001, .003, .01, .03, .1, .3, 1, 3, 10}
		return prometheus.HistogramOpts{Name: prefix + name + "_seconds", Help: help, Buckets: buckets}
	}
	m.calls = add.NewCounterVec(counter("calls_total", "Calls that this controller answered or forwarded."), []string{"method", "code"})
	m.callSeconds = add.NewHistogramVec(seconds("call", "How long calls took."), []string{"method"})
	m.passSeconds = add.NewHistogram(seconds("scheduler_pass", "How long the scheduler's passes took."))
	m.starts = add.NewCounter(counter("scheduler_starts_total", "Starts that the scheduler decided on."))
	m.preemptions = add.NewCounter(counter("scheduler_preemptions_total", "Jobs for which the scheduler decided to preempt others."))

	_, err := raftmetrics.NewGlobal(&raftmetrics.Config{TimerGranularity: time.Second, FilterDefault: true}, &raftTimings{
		commits: add.NewHistogram(seconds("raft_commit", "How long the leader took to commit entries.")),
		writes:  add.NewHistogram(seconds("raft_log_write", "How long writes of the log took to reach the disk.")),
	})
	return m, err
}

// ObserveCall is a gRPC interceptor.
func (m *Meter) ObserveCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	began := time.Now()
	reply, err := handler(ctx, request)
	method := info.FullMethod[strings.LastIndexByte(info.FullMethod, '/')+1:]
	m.calls.WithLabelValues(method, status.Code(err).String()).Inc()
	m.callSeconds.WithLabelValues(method).Observe(time.Since(began).Seconds())
	return reply, err
}

// ObservePass counts one pass of the scheduler, whose decisions may be nil.
func (m *Meter) ObservePass(decided *fsm.Schedule, took time.Duration) {
	m.passSeconds.Observe(took.Seconds())
	m.starts.Add(float64(len(decided.GetStarts())))
	m.preemptions.Add(float64(len(decided.GetPreemptions())))
}

// raftTimings keeps two of the measurements that the raft libraries make.
type raftTimings struct {
	raftmetrics.BlackholeSink
	commits, writes prometheus.Histogram
}

func (r *raftTimings) AddSampleWithLabels(key []string, seconds float32, _ []raftmetrics.Label) {
	switch key[len(key)-1] {
	case "commitTime":
		r.commits.Observe(float64(seconds))
	case "storeLogs":
		if key[1] == "boltdb" {
			r.writes.Observe(float64(seconds))
		}
	}
}
