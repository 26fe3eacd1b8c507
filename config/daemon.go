package config

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"time"
)

// Controller names one member of the Raft group.
type Controller struct {
	Name    string
	Address string // HOST:PORT of its API
}

// Daemon is the settings of one controller or agent.
type Daemon struct {
	Name        string
	Listen      string // HOST:PORT: gRPC on PORT, Raft on PORT+1 and gossip on PORT+2
	DataDir     string
	Socket      string       // the local socket; if empty, none is served
	Controllers []Controller // those to ask first; the leader says which there are
	ClusterID   string       // if set, the cluster that the data directory must belong to
	LogLevel    slog.Level
	LogJSON     bool

	// For a controller.
	ElectionTimeout  time.Duration
	SnapshotInterval time.Duration // how often the need for a snapshot is checked
	SnapshotEntries  uint64        // how many new log entries call for a snapshot
	VerifyInterval   time.Duration // how often the leader compares the controllers' states
	TrailingEntries  uint64        // how many log entries are kept behind a snapshot
	HTTPListen       string        // HOST:PORT of the metrics and health checks; if empty, none are served
	Pprof            bool

	// For an agent. A size that is zero is detected.
	Login    bool // offer no resources, only the socket
	CPUs     uint32
	MemoryMB uint64
	GPUs     []string // a type, which may be empty, for each GPU
}

// KeysDir returns the directory that holds the host's keys.
func (d Daemon) KeysDir() string {
	return filepath.Join(d.DataDir, "keys")
}

// Address returns where other hosts reach this controller.
func (d Daemon) Address() string {
	for _, controller := range d.Controllers {
		if controller.Name == d.Name {
			return controller.Address
		}
	}
	return d.Listen
}

// CheckCluster refuses keys of another cluster than the one that the settings are for.
func (d Daemon) CheckCluster(id string) error {
	if d.ClusterID != "" && d.ClusterID != id {
		return fmt.Errorf("the data directory %s belongs to another cluster: %s, where the settings have %s", d.DataDir, id, d.ClusterID)
	}
	return nil
}

// ControllerAddresses returns the address of each controller's API.
func (d Daemon) ControllerAddresses() []string {
	addresses := make([]string, len(d.Controllers))
	for i, controller := range d.Controllers {
		addresses[i] = controller.Address
	}
	return addresses
}
