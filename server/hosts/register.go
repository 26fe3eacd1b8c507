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
	// A round looks at every attendee, so the pause after it grows with what it took, unless a key is being replaced.
	roundPause, restFactor = 200 * time.Millisecond, 100
	// gathering is how long the daemons have to come to a new leader once it has told the last, before it takes
	// those present for all.
	gathering = 2 * time.Second
	// inspectionWait bounds the wait for daemons to look at their programs.
	inspectionWait = 25 * time.Second
)

// Register is the daemons that attend one term's leader.
type Register struct {
	service     *Service
	term        *replica.Term
	gathered    time.Time // when the time for gathering ends
	inspections atomic.Uint64

	mu        sync.Mutex
	attendees map[*attendee]bool
	roster    *auth.Roster
	heard     chan struct{} // closed and replaced when an inspection is answered or an attendee leaves
}

// Run keeps every attendee up to date until the term ends or a commit fails.
func (r *Register) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		view, _ := r.term.State()
		began := time.Now()
		settled := r.round(view)
		pause := roundPause
		if !view.Trust().Rotating() {
			pause = max(pause, min(restFactor*time.Since(began), gathering))
		}
		if trust := view.Trust(); settled && trust.Rotating() && time.Now().After(r.gathered) {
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

// Publish puts the state's roster to use on this controller, and sends it to every attendee.
func (r *Register) Publish() {
	view, _ := r.term.State()
	r.round(view)
}

// Rotating reports whether the gossip key is being replaced, or some attendee has yet to hear of the last step.
func (r *Register) Rotating(view *fsm.State) bool { return !r.round(view) || view.Trust().Rotating() }

// round wakes the attendees that have something to hear, and reports whether all use the present roster.
func (r *Register) round(view *fsm.State) (settled bool) {
	roster := r.service.Roster(view)
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := roster.Revision >= r.roster.GetRevision() && !proto.Equal(roster, r.roster)
	if changed {
		r.roster = roster
		if err := r.service.creds.Adopt(roster); err != nil {
			r.service.log.Error("cannot keep the roster", "error", err)
		}
	}
	settled = true
	for a := range r.attendees {
		settled = settled && a.said.RosterRevision == roster.Revision
		if changed || a.needsCertificate(view) || a.clusterVersion != view.ClusterVersion() {
			a.wake()
		}
	}
	return settled
}

// Daemons returns those that attend, by name and then by role.
func (r *Register) Daemons() []*rpc.Daemon {
	r.mu.Lock()
	defer r.mu.Unlock()
	daemons := make([]*rpc.Daemon, 0, len(r.attendees))
	for a := range r.attendees {
		daemons = append(daemons, a.said.Daemon)
	}
	slices.SortFunc(daemons, func(a, b *rpc.Daemon) int {
		return cmp.Or(hostlist.Compare(a.Name, b.Name), cmp.Compare(a.Role, b.Role), cmp.Compare(a.Instance, b.Instance))
	})
	// A daemon that has connected again may still have its last stream here.
	return slices.CompactFunc(daemons, func(a, b *rpc.Daemon) bool { return a.Instance == b.Instance })
}

// AwaitGathering returns once the daemons have had time to find this leader.
func (r *Register) AwaitGathering(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(r.gathered)):
	}
}

// Inspect has daemons look at the programs on their disks, and returns them with what they found.
func (r *Register) Inspect(ctx context.Context, daemons []*rpc.Daemon) []*rpc.Daemon {
	ctx, cancel := context.WithTimeout(ctx, inspectionWait)
	defer cancel()
	number := r.inspections.Add(1)
	instances := make([]string, len(daemons))
	for i, daemon := range daemons {
		instances[i] = daemon.Instance
	}
	waiting := r.order(instances, func(orders *peer.AttendResponse) { orders.Inspection = max(orders.Inspection, number) })
	found := map[string]*rpc.Daemon{}
	for len(waiting) > 0 && ctx.Err() == nil {
		r.mu.Lock()
		heard := r.heard
		maps.DeleteFunc(waiting, func(a *attendee, _ bool) bool {
			if a.inspected.GetInspection() >= number {
				found[a.inspected.Daemon.Instance] = a.inspected.Daemon
				return true
			}
			return !r.attendees[a]
		})
		r.mu.Unlock()
		if len(waiting) > 0 {
			select {
			case <-heard:
			case <-ctx.Done():
			}
		}
	}
	inspected := make([]*rpc.Daemon, len(daemons))
	for i, daemon := range daemons {
		if inspected[i] = found[daemon.Instance]; inspected[i] == nil {
			inspected[i] = proto.CloneOf(daemon)
			inspected[i].Installed, inspected[i].InspectionError = nil, "it did not answer"
		}
	}
	return inspected
}

// Restart tells the daemons with these instances to restart.
func (r *Register) Restart(instances []string) {
	r.order(instances, func(orders *peer.AttendResponse) { orders.Restart = true })
}

// Dismiss tells a controller that has been removed to stop, and waits a moment for it to go.
func (r *Register) Dismiss(ctx context.Context, name string) {
	var instances []string
	for _, daemon := range r.Daemons() {
		if daemon.Name == name && daemon.Role == rpc.HostRole_HOST_ROLE_CONTROLLER {
			instances = append(instances, daemon.Instance)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for a := range r.order(instances, func(orders *peer.AttendResponse) { orders.Dismissed = true }) {
		select {
		case <-a.left:
		case <-ctx.Done():
		}
	}
}

// order adds to what some daemons are sent next, and returns their attendees.
func (r *Register) order(instances []string, add func(*peer.AttendResponse)) map[*attendee]bool {
	instances = slices.Sorted(slices.Values(instances))
	r.mu.Lock()
	defer r.mu.Unlock()
	ordered := map[*attendee]bool{}
	for a := range r.attendees {
		if _, named := slices.BinarySearch(instances, a.said.Daemon.Instance); named {
			add(a.orders)
			a.wake()
			ordered[a] = true
		}
	}
	return ordered
}

// announce wakes those who wait for inspections. The caller holds r.mu.
func (r *Register) announce() {
	close(r.heard)
	r.heard = make(chan struct{})
}
