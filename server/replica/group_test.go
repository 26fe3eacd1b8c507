package replica

import (
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

func TestALatePromotionDoesNotBringBackAMemberThatWasRemoved(t *testing.T) {
	options := raft.DefaultConfig()
	options.LocalID, options.Logger = "ctl1", hclog.NewNullLogger()
	options.HeartbeatTimeout, options.ElectionTimeout, options.LeaderLeaseTimeout = 20*time.Millisecond, 20*time.Millisecond, 20*time.Millisecond
	store := raft.NewInmemStore()
	started, err := raft.NewRaft(options, new(raft.MockFSM), store, store, raft.NewInmemSnapshotStore(), offlineTransport())
	if err != nil {
		t.Fatal(err)
	}
	defer started.Shutdown()
	if err := started.BootstrapCluster(raft.Configuration{Servers: []raft.Server{voter("ctl1", "ctl1:7817")}}).Error(); err != nil {
		t.Fatal(err)
	}
	<-started.LeaderCh()

	err = autopilotRaft{started, new(sync.Mutex)}.AddVoter("ctl2/gone", "ctl2:7818", 0, 0).Error()
	if members := membersOf(started.GetConfiguration().Configuration()); err != nil || len(members) != 1 {
		t.Errorf("the members are %v, and the error %v", members, err)
	}
}
