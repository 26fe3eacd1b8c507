package replica

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
)

// Member is one controller as the Raft group has it.
type Member struct {
	// ID is the name for a member that began the group. For any other it is the name, a slash and a random word, so a
	// member that is replaced gets a new id.
	ID      string
	Name    string
	Address string // of its API
	Voter   bool
}

func nameOf(id raft.ServerID) string {
	name, _, _ := strings.Cut(string(id), "/")
	return name
}

// ID returns this controller's id in the group.
func (r *Replica) ID() string { return string(r.disk.id) }

// Members returns the group as this controller's log last has it, in order of name. On a controller that has just
// joined, it is empty until the leader has been heard from.
func (r *Replica) Members() []Member {
	return membersOf(r.raft.Load().GetConfiguration().Configuration()) // the future is ready
}

func membersOf(group raft.Configuration) (members []Member) {
	for _, server := range group.Servers {
		members = append(members, Member{
			ID: string(server.ID), Name: nameOf(server.ID), Address: peer.APIAddress(string(server.Address)), Voter: server.Suffrage == raft.Voter,
		})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

// Add makes a controller a member without a vote, and returns its id. This controller must lead.
func (r *Replica) Add(name, address string) (string, error) {
	server := voter(raft.ServerID(name+"/"+strings.ToLower(rand.Text()[:12])), address)
	return string(server.ID), outcome(r.raft.Load().AddNonvoter(server.ID, server.Address, 0, ioTimeout))
}

// Remove takes a member out of the group. This controller must lead.
func (r *Replica) Remove(member Member) error {
	r.changingMembers.Lock()
	defer r.changingMembers.Unlock()
	return outcome(r.raft.Load().RemoveServer(raft.ServerID(member.ID), 0, ioTimeout))
}

// HandOver asks a member to take over. Success means only that this controller has stopped leading.
func (r *Replica) HandOver(member Member) error {
	server := voter(raft.ServerID(member.ID), member.Address)
	return outcome(r.raft.Load().LeadershipTransferToServer(server.ID, server.Address))
}

func outcome(future raft.Future) error {
	if err := future.Error(); err != nil {
		return status.Errorf(codes.Unavailable, "cannot change the group: %v", err)
	}
	return nil
}

// autopilotRaft is raft as autopilot may use it.
type autopilotRaft struct {
	*raft.Raft
	changingMembers *sync.Mutex
}

// AddVoter only promotes. Autopilot acts on a survey that may be from before a removal, and raft would
// take that server back, as a voter that never answers.
func (p autopilotRaft) AddVoter(id raft.ServerID, address raft.ServerAddress, prevIndex uint64, timeout time.Duration) raft.IndexFuture {
	p.changingMembers.Lock()
	defer p.changingMembers.Unlock()
	group := p.GetConfiguration()
	if !slices.ContainsFunc(group.Configuration().Servers, func(server raft.Server) bool { return server.ID == id }) {
		return group
	}
	promotion := p.Raft.AddVoter(id, address, prevIndex, timeout)
	_ = promotion.Error() // this waits for the change under the lock; the caller gets the same error from the future
	return promotion
}

// NewAutopilot returns an autopilot for the group, which looks at it this often.
func (r *Replica) NewAutopilot(delegate autopilot.ApplicationIntegration, interval time.Duration) *autopilot.Autopilot {
	return autopilot.New(autopilotRaft{r.raft.Load(), &r.changingMembers}, delegate,
		autopilot.WithLogger(r.disk.logger), autopilot.WithUpdateInterval(interval), autopilot.WithReconcileInterval(interval))
}
