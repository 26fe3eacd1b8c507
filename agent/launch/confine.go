package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/placement"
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

// confine returns the CPUs that an attempt runs on, its group, which is nil if it gets none, and a function to call once
// no process of the attempt is left.
func (c *confiner) confine(key wire.Key, plan *wire.Plan) (placement.CPUs, *cgroup.Group, func(), error) {
	held, err := c.cpus.take(plan)
	if err != nil {
		return nil, nil, nil, err
	}
	cpus := held.WithoutSpecialized(plan.GetLaunch().GetSpec().GetResources().GetSpecializedCores())
	group, err := c.newGroup(key, plan, cpus)
	if err != nil {
		c.cpus.release(held)
		return nil, nil, nil, err
	}
	return cpus, group, func() {
		_ = group.Remove() // A group that holds an unkillable process is removed with the keeper's directory.
		c.cpus.release(held)
	}, nil
}

func (c *confiner) newGroup(key wire.Key, plan *wire.Plan, cpus placement.CPUs) (*cgroup.Group, error) {
	confinement := plan.GetConfinement()
	if confinement == nil {
		return nil, nil
	}
	base := cgroup.ForKeeper(confinement.GetCgroups())
	if err := c.record(base); err != nil {
		return nil, fmt.Errorf("cannot record the job's cgroup: %w", err)
	}
	limits := cgroup.Limits{MemoryMB: plan.GetLaunch().GetAllocation().GetMemoryMb(), DeniedDevices: confinement.GetDeniedDevices()}
	if base.GetDirectories()[cgroup.CPUs] != "" && !plan.GetProcessors().GetImaginary() {
		limits.CPUs = cpus.Threads()
	}
	return cgroup.New(base, c.cgroups.Prefix+key.String(), limits)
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
