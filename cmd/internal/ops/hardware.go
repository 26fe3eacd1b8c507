package ops

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/config/idlist"
)

// hardwareReport is what quorate hardware prints. Its lists of CPUs are written as the kernel's are.
type hardwareReport struct {
	Sockets     uint32           `json:"sockets"`
	Cores       int              `json:"cores"`
	Threads     int              `json:"threads"`
	OfflineCPUs string           `json:"offline_cpus"`
	MemoryMB    uint64           `json:"memory_mb"`
	TmpDiskMB   uint64           `json:"tmp_disk_mb"`
	NUMANodes   []numaNodeReport `json:"numa_nodes"`
	GPUs        []gpuReport      `json:"gpus"`
	Offered     offerReport      `json:"offered"`
}

type numaNodeReport struct {
	Number   uint32   `json:"number"`
	Sockets  []uint32 `json:"sockets"`
	Cores    int      `json:"cores"`
	CPUs     string   `json:"cpus"`
	MemoryMB uint64   `json:"memory_mb"`
	OfGPU    bool     `json:"gpu_memory"`
}

type gpuReport struct {
	Vendor      topology.Vendor `json:"vendor"`
	Type        string          `json:"type"`
	Address     string          `json:"address"`
	File        string          `json:"file"`
	NearSockets []uint32        `json:"near_sockets"`
	NearCPUs    string          `json:"near_cpus"`
	Offered     bool            `json:"offered"`
}

// offerReport is what an agent that was started like this command would offer under an empty cluster document.
type offerReport struct {
	CPUs             uint32   `json:"cpus"`
	SocketCores      []uint32 `json:"socket_cores"`
	ThreadsPerCore   uint32   `json:"threads_per_core"`
	MemoryMB         uint64   `json:"memory_mb"`
	ReservedMemoryMB uint64   `json:"reserved_memory_mb"`
}

func hardwareCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "hardware", Short: "Print this host's sockets, NUMA nodes, cores, threads and GPUs", Args: cobra.NoArgs}
	root := cmd.Flags().String("root", "", "read the copy of /sys and /proc in this `DIR`, and run no program")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		whole, err := topology.Read(cmp.Or(*root, "/"))
		if err != nil {
			return fmt.Errorf("read the host's shape: %w", err)
		}
		usable := whole
		if *root == "" {
			usable = whole.Within(topology.AllowedCPUs())
			if whole.GPUs, err = agent.ListGPUs(cmd.Context(), whole); err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "quorate: warning:", err)
			}
		}
		report := newHardwareReport(whole, usable)
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), report)
		}
		return report.print(cmd.OutOrStdout())
	}
	return cmd
}

func newHardwareReport(whole, usable *topology.Host) hardwareReport {
	_, offered := usable.Describe()
	reserved := agent.DefaultReservedMemoryMB(offered.GetMemoryMb())
	report := hardwareReport{
		Sockets: whole.Sockets(), Cores: len(whole.Cores), Threads: len(whole.CPUs()), OfflineCPUs: idlist.Format(whole.Offline),
		MemoryMB: whole.MemoryMB, TmpDiskMB: whole.TmpDiskMB, GPUs: []gpuReport{},
		Offered: offerReport{offered.GetCpus(), offered.GetSocketCores(), offered.GetThreadsPerCore(), offered.GetMemoryMb() - reserved, reserved},
	}
	for _, node := range whole.NUMANodes {
		cores, sockets, cpus := coresWhere(whole, func(core topology.Core) bool { return core.NUMANode == node.Number })
		report.NUMANodes = append(report.NUMANodes, numaNodeReport{node.Number, sockets, cores, cpus, node.MemoryMB, node.OfGPU})
	}
	for _, gpu := range whole.GPUs {
		_, sockets, cpus := coresWhere(whole, func(core topology.Core) bool { return slices.Contains(gpu.NearCPUs, core.Threads[0]) })
		report.GPUs = append(report.GPUs, gpuReport{gpu.Vendor, gpu.Type, gpu.Address, gpu.File, sockets, cpus, !gpu.ForDisplay})
	}
	return report
}

// coresWhere counts the cores that pass a test, and returns their sockets and their CPUs.
func coresWhere(host *topology.Host, test func(topology.Core) bool) (count int, sockets []uint32, cpus string) {
	var threads []uint32
	sockets = []uint32{}
	for _, core := range host.Cores {
		if test(core) {
			count, sockets, threads = count+1, append(sockets, core.Socket), append(threads, core.Threads...)
		}
	}
	return count, slices.Compact(sockets), idlist.Format(threads)
}

func (r hardwareReport) print(out io.Writer) error {
	orDash := func(text string) string { return cmp.Or(text, "-") }
	table := newTable(out)
	fmt.Fprintf(table, "Sockets\t%d\nCores\t%d\nThreads\t%d\n", r.Sockets, r.Cores, r.Threads)
	if r.OfflineCPUs != "" {
		fmt.Fprintf(table, "Offline CPUs\t%s\n", r.OfflineCPUs)
	}
	fmt.Fprintf(table, "Memory\t%d MiB\n", r.MemoryMB)
	if r.TmpDiskMB > 0 {
		fmt.Fprintf(table, "/tmp\t%d MiB\n", r.TmpDiskMB)
	}
	fmt.Fprintf(table, "Offers\t%d CPUs, %d to a core, and %d MiB; %d MiB are kept for the system\n",
		r.Offered.CPUs, r.Offered.ThreadsPerCore, r.Offered.MemoryMB, r.Offered.ReservedMemoryMB)

	fmt.Fprintln(table, "\nNUMA\tSOCKETS\tCORES\tCPUS\tMEMORY")
	for _, node := range r.NUMANodes {
		memory := fmt.Sprint(node.MemoryMB, " MiB")
		if node.OfGPU {
			memory += " of a GPU"
		}
		fmt.Fprintf(table, "%d\t%s\t%d\t%s\t%s\n", node.Number, orDash(idlist.Format(node.Sockets)), node.Cores, orDash(node.CPUs), memory)
	}
	if len(r.GPUs) > 0 {
		fmt.Fprintln(table, "\nGPU\tVENDOR\tTYPE\tADDRESS\tFILE\tNEAR-SOCKETS\tNEAR-CPUS")
	}
	var offered int
	for _, gpu := range r.GPUs {
		index := "not offered"
		if gpu.Offered {
			index, offered = fmt.Sprint(offered), offered+1
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", index, gpu.Vendor, orDash(gpu.Type), orDash(gpu.Address), orDash(gpu.File),
			orDash(idlist.Format(gpu.NearSockets)), orDash(gpu.NearCPUs))
	}
	return table.Flush()
}
