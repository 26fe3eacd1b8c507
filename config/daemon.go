package config

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/quota"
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
	// What one user may have open at once.
	UserConnections, UserCalls int

	// For a controller.
	ElectionTimeout  time.Duration
	SnapshotInterval time.Duration // how often the need for a snapshot is checked
	SnapshotEntries  uint64        // how many new log entries call for a snapshot
	SnapshotBytes    int64         // how many bytes of obsolete entries and records call for one
	VerifyInterval   time.Duration // how often the leader compares the controllers' states
	TrailingEntries  uint64        // how many log entries are kept behind a snapshot
	TrailingBytes    int64         // the most bytes that those may have
	HTTPListen       string        // HOST:PORT of the metrics and health checks; if empty, none are served
	Pprof            bool
	JWTKeyFile       string // the key with which clients may sign their own tokens; if empty, they may not

	// For an agent. A size that is zero is detected.
	Login    bool // offer no resources, only the socket
	CPUs     uint32
	MemoryMB uint64
	GPUs     []string // a type, which may be empty, for each GPU
	Shape    Shape
}

// Shape is the sockets, cores and threads that an agent claims to have. The zero value claims nothing.
type Shape struct {
	Sockets, CoresPerSocket, ThreadsPerCore uint32
}

// Filled returns the shape with no figure left out. Its cores are then as many as hold so many CPUs, and it has one of the others.
func (s Shape) Filled(cpus uint32) Shape {
	s.Sockets, s.ThreadsPerCore = max(s.Sockets, 1), max(s.ThreadsPerCore, 1)
	if s.CoresPerSocket == 0 {
		s.CoresPerSocket = (max(cpus, 1)-1)/(s.Sockets*s.ThreadsPerCore) + 1
	}
	return s
}

// Threads returns the number of threads of a shape that is filled.
func (s Shape) Threads() uint32 { return s.Sockets * s.CoresPerSocket * s.ThreadsPerCore }

// Check refuses a shape that no node can have, or that does not hold a claimed number of CPUs.
func (s Shape) Check(cpus uint32) error {
	if s.Sockets > limits.SocketsPerNode {
		return fmt.Errorf("a node has at most %d sockets, not %d", limits.SocketsPerNode, s.Sockets)
	}
	tooMany := fmt.Errorf("a node has at most %d CPUs", limits.CPUsPerNode)
	if max(s.CoresPerSocket, s.ThreadsPerCore, cpus) > limits.CPUsPerNode {
		return tooMany
	}
	s = s.Filled(cpus)
	if uint64(s.Sockets)*uint64(s.CoresPerSocket)*uint64(s.ThreadsPerCore) > limits.CPUsPerNode {
		return tooMany
	}
	if cpus > s.Threads() {
		return fmt.Errorf("%d CPUs are more than the %d threads of %d sockets, %d cores to a socket and %d threads to a core",
			cpus, s.Threads(), s.Sockets, s.CoresPerSocket, s.ThreadsPerCore)
	}
	return nil
}

// Quotas returns what the daemon allows each user.
func (d Daemon) Quotas() quota.Settings {
	return quota.Settings{Daemon: d.Name, Connections: d.UserConnections, Calls: d.UserCalls}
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
