package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/server/members"
	"github.com/quorate/quorate/server/replica"
	"github.com/quorate/quorate/server/stall"
)

// A family is a metric that is read at each scrape.
type family struct {
	*prometheus.Desc
	kind prometheus.ValueType
}

func newFamily(name, help string, labels ...string) family {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return family{prometheus.NewDesc(prefix+name, help, labels, nil), kind}
}

var (
	buildInfo      = newFamily("build_info", "1, with this controller's release.", "version")
	clusterVersion = newFamily("cluster_version", "The cluster version.")
	leads          = newFamily("raft_leader", "1 if this controller leads.")
	hasLeader      = newFamily("raft_has_leader", "1 if this controller leads or knows who does.")
	term           = newFamily("raft_term", "Raft's term, which rises with each election.")
	appliedIndex   = newFamily("raft_applied_index", "The index of the last command applied.")
	snapshotIndex  = newFamily("raft_snapshot_index", "The index of the latest snapshot.")
	statesDiffer   = newFamily("states_differ", "1 if this controller leads, and the states differed when it last compared them.")
	stalled        = newFamily("stalled_seconds", "How long work that is overdue has been waiting, and otherwise 0.", "work")
	historyBacklog = newFamily("history_backlog", "Finished jobs and periods of nodes that a majority of controllers has yet to store.")
	mostStorage    = newFamily("most_user_storage_bytes", "The most that any one user has towards user_storage.")
	jobs           = newFamily("jobs", "Unfinished jobs, counting each task of an array.", "state")
	finished       = newFamily("jobs_finished_total", "Jobs that have finished, counting each task of an array.", "state")
	requeues       = newFamily("requeues_total", "Requeues.", "cause")
	queued         = newFamily("queue_jobs", "Jobs that wait only for resources or limits. An array counts once.", "partition")
	longestWait    = newFamily("queue_longest_wait_seconds", "How long the oldest of those has been eligible.", "partition")
	nodes          = newFamily("nodes", "Nodes.", "state")
	nodesAtRisk    = newFamily("nodes_at_risk", "Nodes whose jobs would not survive an outage of the controllers.")
	cpus           = newFamily("cpus", "CPUs.", "use")
	memory         = newFamily("memory_bytes", "Memory.", "use")
	gpus           = newFamily("gpus", "GPUs.", "use")
)

// scrape is where one scrape's metrics go.
type scrape chan<- prometheus.Metric

func (s scrape) put(f family, value uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(f.Desc, f.kind, float64(value), labels...)
}

func oneIf(holds bool) uint64 {
	if holds {
		return 1
	}
	return 0
}

type collector struct {
	member *replica.Replica
	group  *members.Group
}

// Describe names no metric, since which there are depends on the state.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	s := scrape(metrics)
	view, _ := c.member.State()
	leadership, _ := c.member.Leadership()
	progress := c.member.Progress()
	s.put(buildInfo, 1, release.Version)
	s.put(leads, oneIf(leadership.Term != nil))
	s.put(hasLeader, oneIf(leadership.HasLeader()))
	s.put(statesDiffer, oneIf(c.group.Diverged()))
	s.stalls(c.group.Stalls())
	s.put(term, progress.Term)
	s.put(snapshotIndex, progress.SnapshotIndex)
	s.put(appliedIndex, view.Index())
	s.put(clusterVersion, uint64(view.ClusterVersion()))
	if view.ClusterVersion() != 0 {
		s.cluster(view, time.Now())
	}
}

func (s scrape) stalls(stalls []stall.Stall) {
	waits := map[stall.Work]time.Duration{stall.Log: 0, stall.Apply: 0, stall.Snapshot: 0, stall.History: 0, stall.HistoryCopy: 0}
	for _, overdue := range stalls {
		waits[overdue.Work] = overdue.Duration
	}
	for work, wait := range waits {
		s.put(stalled, uint64(wait/time.Second), string(work))
	}
}

func (s scrape) cluster(view *fsm.State, now time.Time) {
	s.jobs(view)
	s.put(mostStorage, uint64(view.MostStorage()))
	s.queue(view, now)
	s.nodes(view)
	s.use(view)
	s.put(nodesAtRisk, uint64(len(view.NodesAtRisk())))
}

func (s scrape) jobs(view *fsm.State) {
	pending, running := view.JobCounts()
	s.put(jobs, pending, "pending")
	s.put(jobs, running, "running")
	s.put(historyBacklog, view.History().Index-view.History().Confirmed)
	for number := range rpc.JobState_name {
		if state := rpc.JobState(number); state.Finished() {
			s.put(finished, view.TotalFinished(state), strings.ToLower(state.Name()))
		}
	}
	for number, name := range rpc.RequeueCause_name {
		if number != 0 {
			s.put(requeues, view.TotalRequeues(rpc.RequeueCause(number)), strings.ToLower(strings.TrimPrefix(name, "REQUEUE_CAUSE_")))
		}
	}
}

func (s scrape) queue(view *fsm.State, now time.Time) {
	lengths, waits := map[string]int{}, map[string]time.Duration{}
	for group := range view.Groups() {
		lengths[group.Partition] += int(group.Records)
		waits[group.Partition] = max(waits[group.Partition], now.Sub(time.Unix(0, group.FirstEligible)))
	}
	for _, partition := range view.Config().Partitions {
		s.put(queued, uint64(lengths[partition.Name]), partition.Name)
		s.put(longestWait, uint64(waits[partition.Name]/time.Second), partition.Name)
	}
}

func (s scrape) nodes(view *fsm.State) {
	states := map[string]uint64{"idle": 0, "busy": 0, "rebooting": 0, "down": 0, "not_responding": 0, "drained": 0, "backing_off": 0, "asleep": 0}
	var allocated, idle, unavailable resource.Vector
	for _, machine := range view.Layout().Machines {
		node, load := view.Node(machine.Name), view.Load(machine.Name).Counted()
		states[stateLabel(node.State(), len(view.Assignments(machine.Name)) > 0)]++
		allocated = allocated.Plus(load)
		whole := resource.OfHardware(machine.Hardware).Counted()
		free := whole.Minus(whole.Min(load)) // A node may have shrunk under its jobs.
		if node.InService() {
			idle = idle.Plus(free)
		} else {
			unavailable = unavailable.Plus(free)
		}
	}
	for state, count := range states {
		s.put(nodes, count, state)
	}
	for use, amount := range map[string]resource.Vector{"allocated": allocated, "idle": idle, "unavailable": unavailable} {
		s.put(cpus, uint64(amount.CPUs), use)
		s.put(memory, uint64(amount.MemoryMB)<<20, use)
		s.put(gpus, uint64(amount.GPUCount()), use)
	}
}

// stateLabel names a node's state by one flag. What an operator chose comes before what merely follows from it.
func stateLabel(state fsm.NodeState, busy bool) string {
	switch {
	case state.Has(fsm.NodeRebooting):
		return "rebooting"
	case state.Has(fsm.NodeDown):
		return "down"
	case state.Has(fsm.NodeDrained | fsm.NodeDrainingForReboot | fsm.NodeDrainingToPowerDown):
		return "drained"
	case state.Has(fsm.NodeSleeping):
		return "asleep"
	case !state.Has(fsm.NodeResponding):
		return "not_responding"
	case state.Has(fsm.NodeBackingOff):
		return "backing_off"
	case busy:
		return "busy"
	}
	return "idle"
}
