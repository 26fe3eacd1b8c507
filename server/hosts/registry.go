package hosts

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/replica"
)

const (
	// A round looks at every daemon, so the pause after it is restFactor times as long as the round took, and at least
	// roundPause. While the gossip key is being replaced, it is always roundPause.
	roundPause, restFactor = 200 * time.Millisecond, 100
	// reconnectWait is how long daemons have to connect to a new leader after it has announced itself to the last of
	// them. After that, the leader takes those that are connected to be all that run.
	reconnectWait = 2 * time.Second
	// inspectionWait bounds the wait for daemons to look at their programs.
	inspectionWait = 25 * time.Second
)

// Registry is the daemons that are connected to the leader during one term.
type Registry struct {
	service       *Service
	term          *replica.Term
	reconnectedBy time.Time // when the daemons have had time to connect
	inspections   atomic.Uint64

	mu       sync.Mutex
	streams  map[*daemonStream]bool
	bundle   *auth.TrustBundle
	answered chan struct{} // closed and replaced when an inspection is answered or a daemon leaves
}

// Run keeps every daemon up to date until the term ends or a commit fails.
func (r *Registry) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		view, _ := r.term.State()
		began := time.Now()
		settled := r.round(view)
		pause := roundPause
		if !view.Trust().Rotating() {
			pause = max(pause, min(restFactor*time.Since(began), reconnectWait))
		}
		if trust := view.Trust(); settled && trust.Rotating() && time.Now().After(r.reconnectedBy) {
			step := &fsm.AdvanceGossipKey{Revision: trust.Revision}
			if _, err := r.term.Propose(ctx, &fsm.Command{Op: &fsm.Command_AdvanceGossipKey{AdvanceGossipKey: step}}); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return nil
}

// Publish puts the state's trust bundle to use on this controller, and sends it to every daemon.
func (r *Registry) Publish() {
	view, _ := r.term.State()
	r.round(view)
}

// Rotating reports whether the gossip key is being replaced, or some daemon has yet to hear of the last step.
func (r *Registry) Rotating(view *fsm.State) bool { return !r.round(view) || view.Trust().Rotating() }

// round wakes the streams that have something to send, and reports whether all daemons use the present trust bundle.
func (r *Registry) round(view *fsm.State) (settled bool) {
	bundle := r.service.TrustBundle(view)
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := bundle.Revision >= r.bundle.GetRevision() && !proto.Equal(bundle, r.bundle)
	if changed {
		r.bundle = bundle
		if err := r.service.creds.SetTrustBundle(bundle); err != nil {
			r.service.log.Error("cannot keep the trust bundle", "error", err)
		}
	}
	settled = true
	for d := range r.streams {
		settled = settled && d.latest.TrustRevision == bundle.Revision
		if changed || d.needsCertificate(view) || d.clusterVersion != view.ClusterVersion() {
			d.wake()
		}
	}
	return settled
}

// Daemons returns the connected daemons, by name and then by role.
func (r *Registry) Daemons() []*rpc.Daemon {
	r.mu.Lock()
	defer r.mu.Unlock()
	daemons := make([]*rpc.Daemon, 0, len(r.streams))
	for d := range r.streams {
		daemons = append(daemons, d.latest.Daemon)
	}
	slices.SortFunc(daemons, func(a, b *rpc.Daemon) int {
		return cmp.Or(hostlist.Compare(a.Name, b.Name), cmp.Compare(a.Role, b.Role), cmp.Compare(a.Instance, b.Instance))
	})
	// A daemon that has connected again may still have its last stream here.
	return slices.CompactFunc(daemons, func(a, b *rpc.Daemon) bool { return a.Instance == b.Instance })
}

// AwaitReconnects returns once the daemons have had time to find this leader.
func (r *Registry) AwaitReconnects(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(r.reconnectedBy)):
	}
}

// Inspect has daemons look at the programs on their disks, and returns them with what they found.
func (r *Registry) Inspect(ctx context.Context, daemons []*rpc.Daemon) []*rpc.Daemon {
	ctx, cancel := context.WithTimeout(ctx, inspectionWait)
	defer cancel()
	number := r.inspections.Add(1)
	instances := make([]string, len(daemons))
	for i, daemon := range daemons {
		instances[i] = daemon.Instance
	}
	waiting := r.order(instances, func(orders *peer.SyncResponse) { orders.Inspection = max(orders.Inspection, number) })
	found := map[string]*rpc.Daemon{}
	for len(waiting) > 0 && ctx.Err() == nil {
		r.mu.Lock()
		answered := r.answered
		maps.DeleteFunc(waiting, func(d *daemonStream, _ bool) bool {
			if d.inspected.GetInspection() >= number {
				found[d.inspected.Daemon.Instance] = d.inspected.Daemon
				return true
			}
			return !r.streams[d]
		})
		r.mu.Unlock()
		if len(waiting) > 0 {
			select {
			case <-answered:
			case <-ctx.Done():
			}
		}
	}
	inspected := make([]*rpc.Daemon, len(daemons))
	for i, daemon := range daemons {
		inspected[i] = found[daemon.Instance]
		if inspected[i] == nil {
			inspected[i] = proto.CloneOf(daemon)
			inspected[i].Installed, inspected[i].InspectionError = nil, "it did not answer"
		}
	}
	return inspected
}

// Restart tells the daemons with these instances to restart.
func (r *Registry) Restart(instances []string) {
	r.order(instances, func(orders *peer.SyncResponse) { orders.Restart = true })
}

// StopRemoved tells a controller that has been removed to stop, and waits a moment for it to go.
func (r *Registry) StopRemoved(ctx context.Context, name string) {
	var instances []string
	for _, daemon := range r.Daemons() {
		if daemon.Name == name && daemon.Role == rpc.HostRole_HOST_ROLE_CONTROLLER {
			instances = append(instances, daemon.Instance)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for d := range r.order(instances, func(orders *peer.SyncResponse) { orders.Removed = true }) {
		select {
		case <-d.left:
		case <-ctx.Done():
		}
	}
}

// order adds to what some daemons are sent next, and returns their streams.
func (r *Registry) order(instances []string, add func(*peer.SyncResponse)) map[*daemonStream]bool {
	instances = slices.Sorted(slices.Values(instances))
	r.mu.Lock()
	defer r.mu.Unlock()
	ordered := map[*daemonStream]bool{}
	for d := range r.streams {
		if _, named := slices.BinarySearch(instances, d.latest.Daemon.Instance); named {
			add(d.orders)
			d.wake()
			ordered[d] = true
		}
	}
	return ordered
}

// wakeInspectors wakes those who wait for inspections. The caller holds r.mu.
func (r *Registry) wakeInspectors() {
	close(r.answered)
	r.answered = make(chan struct{})
}
