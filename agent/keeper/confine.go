package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
)

// cgroupsName is the file that says where a keeper has made cgroups, for whoever clears up after it.
const cgroupsName = "cgroups"

// confiner makes the cgroups of a keeper's attempts.
type confiner struct {
	home home
	cpus *dealer

	mu    sync.Mutex
	noted *wire.Cgroups
}

// confine returns an attempt's group, which is nil if it gets none, and a function to call once that is empty.
func (c *confiner) confine(key wire.Key, plan *wire.Plan) (*cgroup.Group, func(), error) {
	confinement, allocation := plan.GetConfinement(), plan.GetLaunch().GetAllocation()
	if confinement == nil {
		return nil, func() {}, nil
	}
	place := cgroup.ForKeeper(confinement.GetCgroups())
	if err := c.note(place); err != nil {
		return nil, nil, fmt.Errorf("cannot record the job's cgroup: %w", err)
	}
	cpus := c.cpus.take(confinement.GetCpus(), int(allocation.GetCpus()))
	group, err := cgroup.New(place, c.home.cgroupPrefix()+key.String(),
		cgroup.Limits{MemoryMB: allocation.GetMemoryMb(), CPUs: cpus, DeniedDevices: confinement.GetDeniedDevices()})
	if err != nil {
		c.cpus.give(cpus)
		return nil, nil, err
	}
	return group, func() {
		_ = group.Remove() // One that holds an unkillable process goes with the keeper's home.
		c.cpus.give(cpus)
	}, nil
}

// note needs no sync, since cgroups do not outlast a boot.
func (c *confiner) note(place *wire.Cgroups) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if proto.Equal(place, c.noted) {
		return nil
	}
	content, err := proto.Marshal(place)
	if err == nil {
		err = os.WriteFile(c.home.file(cgroupsName), content, 0o600)
	}
	if err == nil {
		c.noted = place
	}
	return err
}

func (h home) cgroupPrefix() string { return "quorate-" + h.id() + "-" }

func (h home) removeCgroups() error {
	content, err := os.ReadFile(h.file(cgroupsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	place := &wire.Cgroups{}
	if err := errors.Join(err, proto.Unmarshal(content, place)); err != nil {
		return err
	}
	return cgroup.RemoveAll(place, h.cgroupPrefix())
}

// birthplace keeps a nil group from becoming a value that is not nil.
func birthplace(part *cgroup.Group) proc.Cgroup {
	if part == nil {
		return nil
	}
	return part
}

// usageOf takes each figure from the cgroup, or where that has none, from the processes.
func usageOf(part *cgroup.Group, families ...*proc.Tree) *rpc.Usage {
	user, system, timed := part.Times()
	peak, weighed := part.PeakMemory()
	if !timed || !weighed {
		used := proc.Trees(families).Usage()
		if !timed {
			user, system = used.User, used.System
		}
		if !weighed {
			peak = used.Memory
		}
	}
	return &rpc.Usage{UserTime: durationpb.New(user), SystemTime: durationpb.New(system), PeakMemoryBytes: peak}
}

// limits returns the submitter's resource limits, less those that the site keeps the node's.
func (a *attempt) limits(submitted []*rpc.ResourceLimit) (limits []proc.Limit) {
	for _, limit := range submitted {
		soft := uint64(proc.Unlimited)
		if limit.Soft != nil {
			soft = limit.GetSoft()
		}
		if !slices.Contains(a.plan.GetUnpropagatedLimits(), limit.GetName()) {
			limits = append(limits, proc.Limit{Name: limit.GetName(), Soft: soft})
		}
	}
	return limits
}
