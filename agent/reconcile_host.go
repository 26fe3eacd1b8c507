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

func (reconcileHost) Uptime() time.Duration { return proc.Uptime() }

func (reconcileHost) Now() time.Time { return time.Now() }

func (s reconcileHost) Plan(id *peer.AttemptId, launch *peer.Launch) *wire.Plan {
	plan := s.node.planner.plan(id, launch)
	plan.MissingHardware = s.node.hardware.beforeLaunch()
	return plan
}

func (s reconcileHost) TellLeader(request *peer.SessionRequest) {
	if s.node.outbox != nil {
		s.node.outbox.Put(request)
	}
}

func (s reconcileHost) TellNode(to peer.Witness, message *wire.WitnessMessage) {
	payload, err := proto.Marshal(message)
	if err == nil {
		err = s.gossip.Send(to.Name, to.Address, payload)
	}
	if err != nil {
		s.node.log.Debug("cannot reach a node", "error", err)
	}
}

func (s reconcileHost) Address(name string) string { return s.gossip.Address(name) }

func (s reconcileHost) SaveWitnesses(witnesses *wire.Witnesses) error {
	return s.spool.saveWitnesses(witnesses)
}
