package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/wire"
)

// Cgroups is how a keeper's cgroups can be found again, by whoever cleans up after that keeper.
type Cgroups struct {
	// Record is the path of the file that says in which directories they are.
	Record string
	// Prefix begins the name of each.
	Prefix string
}

// RemoveAll removes the cgroups of a keeper whose processes are gone.
func (c Cgroups) RemoveAll() error {
	content, err := os.ReadFile(c.Record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	base := &wire.Cgroups{}
	if err := errors.Join(err, proto.Unmarshal(content, base)); err != nil {
		return err
	}
	return cgroup.RemoveAll(base, c.Prefix)
}

// confiner makes the cgroups of a keeper's attempts.
type confiner struct {
	cgroups Cgroups
	cpus    *cpuAllocator

	mu       sync.Mutex
	recorded *wire.Cgroups
}

// confine returns an attempt's group, which is nil if it gets none, and a function to call once that is empty.
func (c *confiner) confine(key wire.Key, plan *wire.Plan) (*cgroup.Group, func(), error) {
	confinement, allocation := plan.GetConfinement(), plan.GetLaunch().GetAllocation()
	if confinement == nil {
		return nil, func() {}, nil
	}
	base := cgroup.ForKeeper(confinement.GetCgroups())
	if err := c.record(base); err != nil {
		return nil, nil, fmt.Errorf("cannot record the job's cgroup: %w", err)
	}
	cpus := c.cpus.take(confinement.GetCpus(), int(allocation.GetCpus()))
	group, err := cgroup.New(base, c.cgroups.Prefix+key.String(),
		cgroup.Limits{MemoryMB: allocation.GetMemoryMb(), CPUs: cpus, DeniedDevices: confinement.GetDeniedDevices()})
	if err != nil {
		c.cpus.release(cpus)
		return nil, nil, err
	}
	return group, func() {
		_ = group.Remove() // A group that holds an unkillable process is removed with the keeper's directory.
		c.cpus.release(cpus)
	}, nil
}

// record writes down where the cgroups are made. It needs no sync, since cgroups do not outlast a boot.
func (c *confiner) record(base *wire.Cgroups) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if proto.Equal(base, c.recorded) {
		return nil
	}
	content, err := proto.Marshal(base)
	if err == nil {
		err = os.WriteFile(c.cgroups.Record, content, 0o600)
	}
	if err == nil {
		c.recorded = base
	}
	return err
}
