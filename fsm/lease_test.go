package fsm

import (
	"testing"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// A node that says it holds the short lease of revision 1 may be about to get the long one of revision 2.
func TestOnlyALeaseOfThePresentDocumentShortensTheWait(t *testing.T) {
	const short, long = int64(time.Minute), int64(time.Hour)
	s := New()
	apply := func(op isCommand_Op) { s.Apply(s.Index()+1, 1, &Command{Op: op}) }
	apply(&Command_Init{Init: &Init{ClusterVersion: Version, Config: new(rpc.Config)}})
	apply(&Command_RegisterNode{RegisterNode: &RegisterNode{Node: "n1", Hello: new(peer.Hello)}})
	for _, timeout := range []int64{short, long, short} {
		apply(&Command_SetConfig{SetConfig: &SetConfig{Config: &rpc.Config{NodeTimeout: Duration(timeout)}}})
	}
	for _, c := range []struct {
		revision uint64
		want     int64
	}{{1, long}, {3, short}} {
		apply(&Command_ShortenLease{ShortenLease: &ShortenLease{Node: "n1", Held: short, Revision: c.revision}})
		if got := s.Node("n1").Lease; got != c.want {
			t.Errorf("after word of revision %d, the leader waits for %v", c.revision, time.Duration(got))
		}
	}
}
