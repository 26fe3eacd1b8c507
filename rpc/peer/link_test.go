package peer

import (
	"context"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
)

// expectLeader waits for a leader, which must be want, and returns the context of its reign.
func expectLeader(t *testing.T, link *Link, want *fakeController) context.Context {
	t.Helper()
	conn, reign, cancel, err := link.Leader(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cancel)
	if conn.Target() != "passthrough:///"+want.address {
		t.Fatalf("the leader is %s, not %s", conn.Target(), want.address)
	}
	return reign
}

func expectNoLeader(t *testing.T, link *Link) {
	t.Helper()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, _, err := link.Leader(ended); status.Code(err) != codes.Unavailable {
		t.Fatalf("Leader: %v", err)
	}
}

func TestAHigherTermSupersedesASilentLeader(t *testing.T) {
	link, a, b := newLink(t)
	expectNoLeader(t, link)
	a.lead(1)
	reign := expectLeader(t, link, a)
	failed := make(chan error)
	go func() {
		conn, err := link.Conn(a.address)
		if err == nil {
			_, err = rpc.NewJobServiceClient(conn).WaitJob(reign, &rpc.WaitJobRequest{})
		}
		failed <- err
	}()
	<-a.calls

	b.lead(2)
	if err := <-failed; status.Code(err) != codes.Unavailable {
		t.Errorf("the call to the old leader ended with %v", err)
	}
	reign = expectLeader(t, link, b)

	b.server.Stop()
	<-reign.Done()
	expectNoLeader(t, link) // a's claim is still the last thing that it said
}

func TestALowerTermIsIgnored(t *testing.T) {
	link, a, b := newLink(t)
	a.lead(5)
	reign := expectLeader(t, link, a)
	b.lead(4)
	if _, err := link.await(t.Context(), func() *route { return link.controllers[1].open }); err != nil {
		t.Fatal(err)
	}
	expectLeader(t, link, a)

	a.lead(0)
	<-reign.Done()
	expectNoLeader(t, link)
}

func TestARestartedLeaderIsFoundAgain(t *testing.T) {
	link, a, _ := newLink(t)
	a.lead(3)
	reign := expectLeader(t, link, a)
	a.server.Stop()
	<-reign.Done()
	a.start(t)
	a.lead(3)
	expectLeader(t, link, a)
}

func TestAddresses(t *testing.T) {
	if raft, gossip := RaftAddress("[::1]:7817"), GossipAddress("ctl1:7817"); raft != "[::1]:7818" || gossip != "ctl1:7819" {
		t.Errorf("got %s and %s", raft, gossip)
	}
}
