package agent

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/gossip"
	"github.com/quorate/quorate/rpc/peer"
)

// reconcileHost is the reconcile.Host of a real node.
type reconcileHost struct {
	*keepers
	spool  spool
	gossip *gossip.Member
	health *healthCheck
}

func startGossip(n *node, saved *wire.Witnesses, settings config.Daemon, creds *auth.Credentials) (*gossip.Member, error) {
	options := gossip.Options{
		Credentials: creds, Listen: peer.GossipAddress(settings.Listen), Known: saved.GetAddresses(), Log: n.log,
		OnMessage: func(from auth.Host, address string, payload []byte) {
			message := &wire.WitnessMessage{}
			if from.Role == auth.RoleNode && proto.Unmarshal(payload, message) == nil {
				n.inbox.Put(func() { n.reconciler.FromNode(peer.Witness{Name: from.Name, Address: address}, message) })
			}
		},
	}
	for _, address := range settings.ControllerAddresses() {
		options.Seeds = append(options.Seeds, peer.GossipAddress(address))
	}
	return gossip.Start(options)
}

func (h reconcileHost) CheckHealth() { h.health.ask() }

func (reconcileHost) Uptime() time.Duration { return proc.Uptime() }

func (reconcileHost) Now() time.Time { return time.Now() }

func (h reconcileHost) Plan(id *peer.AttemptId, launch *peer.Launch) *wire.Plan {
	plan := h.node.planner.plan(id, launch)
	plan.MissingHardware = h.node.hardware.beforeLaunch()
	return plan
}

func (h reconcileHost) TellLeader(request *peer.SessionRequest) {
	if h.node.outbox != nil {
		h.node.outbox.Put(request)
	}
}

func (h reconcileHost) TellNode(to peer.Witness, message *wire.WitnessMessage) {
	payload, err := proto.Marshal(message)
	if err == nil {
		err = h.gossip.Send(to.Name, to.Address, payload)
	}
	if err != nil {
		h.node.log.Debug("cannot reach a node", "error", err)
	}
}

func (h reconcileHost) Address(name string) string { return h.gossip.Address(name) }

func (h reconcileHost) SaveWitnesses(witnesses *wire.Witnesses) error {
	return h.spool.saveWitnesses(witnesses)
}
