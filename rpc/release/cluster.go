package release

import (
	"fmt"

	"github.com/quorate/quorate/rpc"
)

// The cluster versions that this build can take part in.
const (
	MinClusterVersion = 1
	MaxClusterVersion = 2
)

// Program describes this build.
func Program() *rpc.Program {
	return &rpc.Program{Version: Version, MinClusterVersion: MinClusterVersion, MaxClusterVersion: MaxClusterVersion}
}

// Check says why a build cannot take part in a cluster of this version, if it cannot.
func Check(program *rpc.Program, clusterVersion uint32) error {
	switch {
	case program.GetMaxClusterVersion() < clusterVersion:
		return fmt.Errorf("quorate %s is too old: it knows cluster versions up to %d, and the cluster is at %d",
			program.GetVersion(), program.GetMaxClusterVersion(), clusterVersion)
	case program.GetMinClusterVersion() > clusterVersion:
		return fmt.Errorf("quorate %s is too new: it needs cluster version %d or later, and the cluster is at %d",
			program.GetVersion(), program.GetMinClusterVersion(), clusterVersion)
	}
	return nil
}
