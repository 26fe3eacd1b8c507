package launch

import (
	"context"
	"log/slog"
	"os"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/container"
	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
)

// Host is what all the launches of one keeper share.
type Host struct {
	reaper   *proc.Reaper
	confiner *confiner
	groups   groupCache
	pmix     pmixChecks
	gpus     *gpuSampler
	images   *container.Store
	log      *slog.Logger
}

// NewHost returns a Host that starts its processes through the reaper. Every keeper of a node must name the same file
// as cpuLocks, and the same directory as images.
func NewHost(reaper *proc.Reaper, cpuLocks, images string, cgroups Cgroups, log *slog.Logger) (*Host, error) {
	cpus, err := newCPUAllocator(cpuLocks)
	if err != nil {
		return nil, err
	}
	return &Host{
		reaper: reaper, confiner: &confiner{cgroups: cgroups, cpus: cpus}, gpus: &gpuSampler{reaper: reaper, log: log},
		images: container.NewStore(images, removeTree), log: log,
	}, nil
}

// Attempt is what a Launcher needs from the keeper's attempt.
type Attempt struct {
	Key  wire.Key
	Plan *wire.Plan

	// Aborted ends when every process must be killed at once. Halted ends then too, and as soon as the attempt is told to
	// stop, which cuts short whatever comes before the script. Their causes are EndingErrors.
	Aborted, Halted context.Context

	// AwaitLease returns nil once the node's lease lets the attempt start a process.
	AwaitLease func() error
	// KillAndWait kills what is left of some process trees. It returns when they are gone or have proved unkillable.
	KillAndWait func(...*proc.Tree)
}

// Launcher starts the processes of one attempt on this node.
type Launcher struct {
	Attempt
	host *Host

	// SetUp sets these.
	gids   []uint32       // the owner's groups
	cpus   placement.CPUs // those that its processes may run on
	cgroup *cgroup.Group  // nil if the attempt is not confined

	mounts *os.File // the attempt's mount namespace; nil unless MakeTmpPrivate has made one
	logins logins

	containers containers
	displays   displays
}

// Launcher returns the launcher of an attempt.
func (h *Host) Launcher(a Attempt) *Launcher { return &Launcher{Attempt: a, host: h} }

// SetUp must return before a script or a step is prepared. The caller calls release once no process of those is left.
func (l *Launcher) SetUp() (release func(), err error) {
	l.gids, err = l.ownerGroups()
	if err != nil {
		return nil, err
	}
	var unconfine func()
	l.cpus, l.cgroup, unconfine, err = l.host.confiner.confine(l.Key, l.Plan)
	if err != nil {
		return nil, err
	}
	return func() {
		l.removeContainers()
		unconfine()
	}, nil
}
