package agent

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// missingCPUs compares the CPUs that the agent may use now with the document, and then with the cores that jobs are given.
func missingCPUs(p *planner, claims config.Daemon, allowed []uint32) string {
	now := p.host.shape
	if !now.Imaginary {
		now = now.Within(allowed)
	}
	declared := p.settings.GetDeclared()
	if cpus := cmp.Or(claims.CPUs, uint32(len(now.CPUs()))); cpus < declared.GetCpus() {
		return fmt.Sprintf("Too few CPUs: the node has %d and the cluster document declares %d", cpus, declared.GetCpus())
	}
	if lack := missingShape(declared, now); lack != "" || now.Imaginary {
		return lack
	}
	offered := topology.CPUsOf(p.offeredCores(nil), math.MaxUint64)
	lost := slices.DeleteFunc(offered, func(cpu uint32) bool {
		_, found := slices.BinarySearch(allowed, cpu)
		return found
	})
	if len(lost) > 0 {
		return "Too few CPUs: the agent can no longer use " + idlist.Format(lost)
	}
	return ""
}

func missingShape(declared *rpc.Hardware, now *topology.Host) string {
	const format = "Too few %s: the node has %d and the cluster document declares %d"
	_, has := now.Describe()
	cores := has.GetSocketCores()
	switch {
	case len(cores) == 0:
		return ""
	case has.GetSockets() < declared.GetSockets():
		return fmt.Sprintf(format, "sockets", has.GetSockets(), declared.GetSockets())
	case has.GetThreadsPerCore() < declared.GetThreadsPerCore():
		return fmt.Sprintf(format, "threads in a core", has.GetThreadsPerCore(), declared.GetThreadsPerCore())
	}
	fewest := slices.Min(cores[:cmp.Or(declared.GetSockets(), has.GetSockets())])
	if wanted := declared.GetSocketCores(); len(wanted) > 0 && fewest < wanted[0] {
		return fmt.Sprintf(format, "cores in a socket", fewest, wanted[0])
	}
	return ""
}

func missingMemory(declared *rpc.Hardware, memoryMB uint64) string {
	if memoryMB >= declared.GetMemoryMb() {
		return ""
	}
	return fmt.Sprintf("Too little memory: the node has %d MiB and the cluster document declares %d MiB", memoryMB, declared.GetMemoryMb())
}

func missingDisk(declared *rpc.Hardware, diskMB uint64) string {
	if diskMB >= declared.GetTmpDiskMb() {
		return ""
	}
	return fmt.Sprintf("Too small a /tmp: the node has %d MiB and the cluster document declares %d MiB", diskMB, declared.GetTmpDiskMb())
}

func missingShards(settings *peer.NodeSettings) string {
	for _, gres := range settings.GetDeclared().GetGres() {
		if gres.GetName() == rpc.Shard && gres.GetCount() > 0 && len(settings.GetOffered().GetGpuTypes()) == 0 {
			return fmt.Sprintf("Too few GPUs: the node has none and the cluster document declares %d shards", gres.GetCount())
		}
	}
	return ""
}

// lostAMDGPUs names those of AMD's GPUs that jobs are given and that its compute driver no longer has.
func lostAMDGPUs(p *planner, now []gpu) string {
	if len(p.host.amd) == 0 {
		return ""
	}
	offered := p.offeredGPUs()
	if declared := len(p.settings.GetGpuFiles()); declared > 0 {
		offered = offered[:min(declared, len(offered))]
	}
	had, has := gpuFiles(p.host.amd), gpuFiles(now)
	lost := slices.DeleteFunc(gpuFiles(offered), func(file string) bool { return !slices.Contains(had, file) || slices.Contains(has, file) })
	if len(lost) == 0 {
		return ""
	}
	return fmt.Sprintf("Too few GPUs: the node has %d and had %d; AMD's driver has lost %s", len(offered)-len(lost), len(offered), strings.Join(lost, ", "))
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
		if latest.err == nil && countable >= len(h.detected) { // Otherwise one of AMD's could hide the loss of one of NVIDIA's.
			countable += len(h.amd)
		}
	default:
		countable = max(len(renderNodes(h.root)), len(h.amd))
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
	return slices.Contains(files, file) || slices.Contains(files, "/dev/"+filepath.Base(file)) || slices.Contains(files, "")
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
