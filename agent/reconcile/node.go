package reconcile

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// Host is what a Node acts through. No method waits for an answer, and any message may be lost.
type Host interface {
	Uptime() time.Duration
	Now() time.Time

	// StartKeeper starts a keeper and returns its id. Its updates will follow.
	StartKeeper() (string, error)
	// Current reports whether the keeper that sent this Hello should be given new attempts.
	Current(*wire.Hello) bool
	// DiscardKeeper removes all that a dead keeper left.
	DiscardKeeper(id string)
	// Plan works out what the node's part of an attempt runs.
	Plan(*peer.AttemptId, *peer.Launch) *wire.Plan

	// CheckHealth has the health check run soon. Node.Diagnosed will follow.
	CheckHealth()

	TellKeeper(id string, request *wire.Request)
	TellLeader(*peer.SessionRequest)
	// TellNode sends to an agent at its address, or if that is empty, at the one that gossip has for its name.
	TellNode(to peer.Witness, message *wire.WitnessMessage)

	// Address returns a node's gossip address, or "".
	Address(name string) string
	// SaveWitnesses returns once they are durable.
	SaveWitnesses(*wire.Witnesses) error
}

// Node is one run of an agent. Give it any number of events, and then call Reconcile. It is not safe for
// concurrent use.
type Node struct {
	host        Host
	log         *slog.Logger
	attempts    *attemptTable
	keepers     *keepers
	leases      *leases
	connected   bool      // there is a session, and it has been welcomed
	drainReason string    // a reason to drain that no leader has been told
	eviction    *eviction // nil unless one has yet to take effect

	clusterVersion uint32
	checksHealth   bool

	drainLogged map[string]time.Duration // the uptime at which each recent reason was logged
}

// drainLogPause is how often a lasting reason to drain is logged. It may be given every few seconds, for days.
const drainLogPause = time.Hour

// These keep a message below limits.Message.
const reportsPerMessage, stepsPerMessage = 1000, 100

// New returns a node that has found these witnesses and keepers on its disk.
func New(host Host, saved *wire.Witnesses, found []string, log *slog.Logger) *Node {
	n := &Node{host: host, log: log, attempts: newAttemptTable(), drainLogged: map[string]time.Duration{}}
	n.keepers = &keepers{node: n, unaccounted: map[string]bool{}, silent: map[string]silence{}}
	n.leases = &leases{node: n, saved: saved, renewer: newRenewer(saved), witness: newWitness(host.Uptime())}
	for _, id := range found {
		n.keepers.follow(id)
	}
	return n
}

// FromLeader takes a message of the present session.
func (n *Node) FromLeader(response *peer.SessionResponse) {
	if reason := response.GetWaitReason(); reason != "" {
		n.log.Warn("the leader has this node wait", "reason", reason)
	}
	n.connected = n.connected || response.GetWelcome() != nil
	if settings := response.GetSettings(); settings != nil {
		n.leases.configure(settings)
		n.clusterVersion, n.checksHealth = settings.GetClusterVersion(), settings.GetConfig().GetHealthCheck() != ""
		if !n.checksHealth {
			n.Diagnosed(n.Undiagnosed(), "")
		}
	}
	n.attempts.fromLeader(response)
	if lease := response.GetLease(); lease != nil {
		n.leases.confirmed(lease)
	}
	if query := response.GetWitnessQuery(); query != nil {
		n.host.TellLeader(&peer.SessionRequest{WitnessAnswer: n.leases.witness.answer(query, n.host.Uptime())})
	}
}

// SessionEnded takes the end of a session, or a failure to open one.
func (n *Node) SessionEnded() {
	n.connected = false
	if n.eviction != nil {
		n.eviction.told = false
	}
	n.leases.sessionEnded()
}

// FromKeeper takes a live keeper's update.
func (n *Node) FromKeeper(id string, update *wire.Update) { n.keepers.heard(id, update) }

// KeeperDied takes the death of a keeper, whose jobs may still live.
func (n *Node) KeeperDied(id string) { n.keepers.died(id) }

// KeeperCleanedUp takes the journal of a dead keeper whose jobs are dead too. If damage is set, records may be missing.
func (n *Node) KeeperCleanedUp(id string, records []*wire.Record, damage error) {
	n.keepers.cleanedUp(id, records, damage)
}

// FromNode takes another node's request to be vouched for, its answer as a witness, or a probe.
func (n *Node) FromNode(from peer.Witness, message *wire.WitnessMessage) {
	n.leases.heard(from, message)
}

// Drain asks to be drained. A cause that lasts asks again, in case the request is lost with a leader.
func (n *Node) Drain(reason string) {
	n.drainReason = wire.Detail(reason)
	now := n.host.Uptime()
	maps.DeleteFunc(n.drainLogged, func(_ string, logged time.Duration) bool { return now-logged >= drainLogPause })
	if _, recent := n.drainLogged[n.drainReason]; !recent {
		n.drainLogged[n.drainReason] = now
		n.log.Warn("asking to be drained", "reason", reason)
	}
}

// KeeperOf returns the live keeper that has the latest attempt of a job. If there is none, it reports
// whether one may yet turn up.
func (n *Node) KeeperOf(job uint64) (keeper string, possible bool) {
	keeper, expected := n.attempts.keeperOf(job)
	return keeper, expected || !n.connected || !n.keepers.accounted()
}

// LiveKeepers returns the ids of the keepers that have not died.
func (n *Node) LiveKeepers() []string { return n.keepers.live() }

// Reconcile acts on the events since it last ran, and returns the uptime by which it must run again.
func (n *Node) Reconcile() time.Duration {
	now := n.host.Uptime()
	nextStart := n.keepers.ensure(now)
	nextRenewal := n.leases.renew(now)
	out := n.attempts.reconcile(conditions{
		connected: n.connected, checksHealth: n.checksHealth, keeper: n.keepers.ready(), plan: n.host.Plan, now: timestamppb.New(n.host.Now()),
	})
	for _, id := range slices.Sorted(maps.Keys(out.requests)) {
		n.host.TellKeeper(id, out.requests[id])
	}
	if out.checkHealth {
		n.host.CheckHealth()
	}
	if n.drainReason != "" && n.connected { // before any report, so that the node gets no new job in the place of one that ends
		n.host.TellLeader(&peer.SessionRequest{DrainReason: n.drainReason})
		n.drainReason = ""
	}
	for steps := range slices.Chunk(out.steps, stepsPerMessage) {
		n.host.TellLeader(&peer.SessionRequest{Steps: steps})
	}
	for reports := range slices.Chunk(out.reports, reportsPerMessage) {
		n.host.TellLeader(&peer.SessionRequest{Reports: reports})
	}
	for _, id := range out.discard {
		n.host.DiscardKeeper(id)
	}
	n.askForEviction()
	return min(nextStart, nextRenewal)
}
