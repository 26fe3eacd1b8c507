package ops

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"github.com/opencontainers/cgroups"
)

const agentUnit = "quorate-agent.service"

// enterScope moves an agent that its unit has just started into a new scope, for it and its jobs.
//
// Under cgroup v2, a group that gives controllers to its children takes no process itself. So if the
// jobs were below the unit's own group, systemd could not start another agent until they had all ended.
func enterScope(ctx context.Context) error {
	own, _ := cgroups.ParseCgroupFile("/proc/self/cgroup") // without cgroups, the agent is in no unit's group
	if path.Base(own[""]) != agentUnit || !cgroups.IsCgroup2UnifiedMode() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	manager, err := systemd.NewSystemdConnectionContext(ctx)
	if err != nil {
		return err
	}
	defer manager.Close()
	name, started := "quorate-agent-"+rand.Text()[:8]+".scope", make(chan string, 1)
	if _, err := manager.StartTransientUnitContext(ctx, name, "fail", []systemd.Property{
		systemd.PropDescription("Quorate's agent and jobs"),
		systemd.PropPids(uint32(os.Getpid())),
		// At shutdown the agent stops first, then the jobs, and then their file systems.
		systemd.PropBefore(agentUnit),
		systemd.PropAfter("remote-fs.target"),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "TasksMax", Value: dbus.MakeVariant(^uint64(0))},
	}, started); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case result := <-started:
		if result != "done" {
			return fmt.Errorf("start %s: %s", name, result)
		}
		return nil
	}
}
