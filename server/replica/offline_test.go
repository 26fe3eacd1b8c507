package replica

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// survivorSince prepares a stopped controller of a new cluster, whose log ends at the given time.
func survivorSince(t *testing.T, version uint32, lastAppend time.Time) config.Daemon {
	t.Helper()
	controllers := []config.Controller{{Name: "ctl1", Address: "127.0.0.1:7817"}}
	settings := config.Daemon{Name: "ctl1", Listen: controllers[0].Address, Controllers: controllers, DataDir: t.TempDir()}
	must(t, Bootstrap(settings, "cluster"))
	entry, err := fsm.New().Encode(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: version, Config: new(rpc.Config)}}})
	must(t, err)
	d, err := openDisk(settings.DataDir, "cluster", slog.New(slog.DiscardHandler))
	must(t, err)
	must(t, d.StoreLog(&raft.Log{Index: 2, Term: 1, Type: raft.LogCommand, Data: entry, AppendedAt: lastAppend}))
	must(t, d.Close())
	return settings
}

func TestARecoveryKeepsTheVersionAndSkipsTheIDsOfTheTimeThatItMissed(t *testing.T) {
	for version := uint32(1); version <= fsm.Version; version++ {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) {
			settings := survivorSince(t, version, time.Now().Add(-25*time.Hour))
			agree := func(Survivor) error { return nil }
			state, err := Recover(settings, "cluster", agree)
			must(t, err)
			const least, inAnHour = 1 + 1_000_000 + 3600*5000 + 24*3600*100, 3600 * 100
			if next := state.NextJobID(); state.ClusterVersion() != version || next < least || next > least+inAnHour {
				t.Errorf("the cluster is at version %d, and the next job is %d", state.ClusterVersion(), next)
			}

			// Only the snapshot is left to start from.
			again, err := Recover(settings, "cluster", agree)
			must(t, err)
			if again.ClusterVersion() != version || again.NextJobID() != state.NextJobID()+1_000_000 {
				t.Errorf("after another, the cluster is at version %d, and the next job is %d", again.ClusterVersion(), again.NextJobID())
			}
		})
	}
}
