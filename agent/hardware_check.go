package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
)

const (
	// hardwareCheckTime is the longest pause between two looks at the hardware.
	hardwareCheckTime = 30 * time.Second
	// missingCheckTime is the pause while hardware is missing. It is short, so that a node which is resumed too
	// soon is drained again, and the agent soon notices a repair.
	missingCheckTime = 2 * time.Second
)

// hardwareCheck has the node drained while it has less than jobs may be given. A job can be assigned before
// the drain is committed, or after a resume, so each launch asks too. Only the node's goroutine uses it.
//
// What the agent's settings claim counts as found. That lets a development cluster claim any size.
type hardwareCheck struct {
	node   *node
	claims config.Daemon
	latest detection
	amd    []gpu         // AMD's GPUs at the last look
	asking bool          // nvidia-smi is running
	due    time.Duration // the uptime of the next look
}

// tick is called about once a second, and looks at the hardware when that is due.
func (c *hardwareCheck) tick(ctx context.Context, now time.Duration) {
	if c.asking || now < c.due {
		return
	}
	if !c.latest.installed {
		c.drainIfMissing(now)
		return
	}
	c.asking = true
	root := c.node.planner.host.root
	c.node.workers.Go(func() {
		found := detectGPUs(ctx, root)
		if found.err != nil { // One failure may be transient, and a drain lasts until somebody resumes the node.
			found = detectGPUs(ctx, root)
		}
		if ctx.Err() == nil {
			c.node.inbox.Put(func() { c.take(found) })
		}
	})
}

func (c *hardwareCheck) take(found detection) {
	c.asking = false
	c.latest = found
	c.latest.installed = true // A program that is missing while its package is replaced may come back.
	// The numbers of the GPUs stay as they were when one is lost, since jobs hold them.
	// Nor may they change because GPUs have come that would be counted before AMD's, or cards have been divided.
	host := &c.node.planner.host
	divided := len(host.detected) > 0 && len(host.migCards)+len(found.migCards) > 0
	if len(found.gpus) > len(host.detected) && len(host.amd) == 0 && !divided {
		host.detected, host.migCards = found.gpus, found.migCards
	}
	c.drainIfMissing(proc.Uptime())
}

// drainIfMissing asks for a drain if something is missing, and sets the time of the next look.
func (c *hardwareCheck) drainIfMissing(now time.Duration) {
	pause := hardwareCheckTime
	if interval := c.node.planner.settings.GetConfig().GetHealthCheckInterval(); interval != nil {
		pause = min(pause, interval.AsDuration())
	}
	if host := c.node.planner.host; len(host.amd) > 0 {
		_, c.amd = amdGPUs(host.root)
	}
	if lack := c.missing(); lack != "" {
		c.node.reconciler.Drain(lack)
		pause = min(pause, missingCheckTime)
	}
	c.due = now + pause
}

// beforeLaunch returns why no job may start, or "". It does not ask for a drain, since the node may have been repaired
// after nvidia-smi last ran. It has the next tick look again instead.
func (c *hardwareCheck) beforeLaunch() string {
	lack := c.missing()
	if lack != "" {
		c.due = 0
	}
	return lack
}

// missing names all that is missing, with both figures, or returns "".
func (c *hardwareCheck) missing() string { return c.missingWith(topology.AllowedCPUs()) }

// missingWith is missing for an agent that may use these CPUs.
func (c *hardwareCheck) missingWith(cpus []uint32) string {
	p := &c.node.planner
	declared := p.declaredGPUs()
	missing := []string{
		missingCPUs(p, c.claims, cpus),
		missingMemory(p.settings.GetDeclared(), cmp.Or(c.claims.MemoryMB, topology.MemoryMB(p.host.root))),
		missingDisk(p.settings.GetDeclared(), p.host.shape.TmpDiskMB),
		cmp.Or(migFault(declared, p.host, c.latest), missingGPUs(declared, p.host, c.latest), lostAMDGPUs(p, c.amd), missingShards(p.settings)),
	}
	return wire.Detail(strings.Join(slices.DeleteFunc(missing, func(text string) bool { return text == "" }), ". "))
}
