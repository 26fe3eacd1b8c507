package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/agent/proc"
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
	c.node.workers.Go(func() {
		found := detectGPUs(ctx)
		if found.err != nil { // One failure may be transient, and a drain lasts until somebody resumes the node.
			found = detectGPUs(ctx)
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
	if host := &c.node.planner.host; len(found.gpus) > len(host.detected) {
		host.detected = found.gpus
	}
	c.drainIfMissing(proc.Uptime())
}

// drainIfMissing asks for a drain if something is missing, and sets the time of the next look.
func (c *hardwareCheck) drainIfMissing(now time.Duration) {
	pause := hardwareCheckTime
	if interval := c.node.planner.settings.GetConfig().GetHealthCheckInterval(); interval != nil {
		pause = min(pause, interval.AsDuration())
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
func (c *hardwareCheck) missing() string {
	declared := c.node.planner.settings.GetDeclared()
	var missing []string
	cpus := c.claims.CPUs
	if cpus == 0 {
		cpus = hostCPUs()
	}
	if cpus < declared.GetCpus() {
		missing = append(missing, fmt.Sprintf("Too few CPUs: the node has %d and the cluster document declares %d", cpus, declared.GetCpus()))
	}
	memoryMB := c.claims.MemoryMB
	if memoryMB == 0 {
		memoryMB, _ = hostMemoryMB() // It worked when the agent started.
	}
	if memoryMB < declared.GetMemoryMb() {
		missing = append(missing, fmt.Sprintf("Too little memory: the node has %d MiB and the cluster document declares %d MiB", memoryMB, declared.GetMemoryMb()))
	}
	if gpus := missingGPUs(c.node.planner.declaredGPUs(), c.node.planner.host, c.latest); gpus != "" {
		missing = append(missing, gpus)
	}
	return wire.Detail(strings.Join(missing, ". "))
}

// missingGPUs compares the GPUs that the document declares, or else those that the node has offered, with
// what is there now.
func missingGPUs(declared []gpu, h host, latest detection) string {
	if len(declared) == 0 {
		return lostGPUs(h.detected, latest)
	}
	// A GPU of another vendor than NVIDIA counts as there if its file exists. NVIDIA's files stay when a GPU is lost, so
	// nvidia-smi must list such a GPU too.
	countable, hint := len(h.claimed), ""
	switch {
	case len(h.claimed) > 0:
	case latest.installed && !latest.lacksGPUs():
		countable = len(latest.gpus)
	default:
		countable = len(renderNodes())
		hint = "nothing detects GPUs that have no device files in the document"
	}
	var found int
	var causes []string
	for _, g := range declared {
		counted := g.file == "" || g.vendor == nvidia && latest.installed
		switch {
		case g.file != "" && !exists(g.file):
			causes = append(causes, g.file+" is missing")
		case !counted:
			found++
		case g.file != "" && !latest.mayList(g.file):
			causes = append(causes, "nvidia-smi does not list "+g.file)
		case countable > 0:
			countable--
			found++
		case hint != "" && !latest.installed:
			causes, hint = append(causes, hint), ""
		}
	}
	if found == len(declared) {
		return ""
	}
	if latest.err != nil {
		causes = []string{latest.err.Error()}
	}
	summary := fmt.Sprintf("Too few GPUs: the node has %d and the cluster document declares %d", found, len(declared))
	return strings.Join(append([]string{summary}, causes...), "; ")
}

// lostGPUs is missingGPUs for a node that offers the GPUs which it has detected.
func lostGPUs(offered []gpu, latest detection) string {
	summary := fmt.Sprintf("Too few GPUs: the node has %d and had %d", len(latest.gpus), len(offered))
	switch {
	case len(latest.gpus) < len(offered) && latest.err != nil:
		return summary + "; " + latest.err.Error()
	case len(latest.gpus) < len(offered):
		return summary
	case latest.err != nil && !latest.lacksGPUs():
		return "Cannot detect the GPUs: " + latest.err.Error()
	default:
		return ""
	}
}

// mayList reports whether a device file is that of a detected GPU, or could be.
func (d detection) mayList(file string) bool {
	files := gpuFiles(d.gpus)
	return slices.Contains(files, "/dev/"+filepath.Base(file)) || slices.Contains(files, "")
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
