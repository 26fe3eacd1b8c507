package topology

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/rpc"
)

type files = map[string]string

// machine returns the files of a host with 4 GiB whose cores are written as PACKAGE:SIBLINGS.
func machine(online, cores string) files {
	all := files{cpuDir + "/online": online + "\n", "proc/meminfo": "MemTotal:        4194304 kB\nMemAvailable: 1048576 kB\n"}
	for core := range strings.FieldsSeq(cores) {
		socket, siblings, _ := strings.Cut(core, ":")
		cpus, _ := idlist.Parse(siblings)
		for _, cpu := range cpus {
			dir := fmt.Sprint(cpuDir, "/cpu", cpu, "/topology/")
			all[dir+"physical_package_id"], all[dir+"thread_siblings_list"] = socket+"\n", siblings+"\n\x00"
		}
	}
	return all
}

func write(t *testing.T, sets ...files) (root string) {
	t.Helper()
	root, all := t.TempDir(), files{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	for name, content := range all {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func read(t *testing.T, sets ...files) *Host {
	t.Helper()
	host, err := Read(write(t, sets...))
	if err != nil {
		t.Fatal(err)
	}
	return host
}

// listed writes each core as SOCKET/NUMA:THREADS, and then how many CPUs a core counts as.
func listed(processors *wire.Processors) string {
	var text string
	for _, core := range processors.GetCores() {
		text += fmt.Sprintf("%d/%d:%s ", core.Socket, core.NumaNode, idlist.Format(core.Threads))
	}
	return fmt.Sprint(text, "x", processors.GetCpusPerCore())
}

func TestCoresAreOfferedWithEqualThreads(t *testing.T) {
	for name, test := range map[string]struct{ online, cores, allowed, want string }{
		"siblings far apart":     {"0-7", "7:0,4 3:1,5 7:2,6 3:3,7", "0-7", "0/0:1,5 0/0:3,7 1/0:0,4 1/0:2,6 x2"},
		"mostly large cores":     {"0-4", "0:0-1 0:2-3 0:4", "0-4", "0/0:0-1 0/0:2-3 x2"},
		"mostly small cores":     {"0-3", "0:0-1 0:2 0:3", "0-3", "0/0:0 0/0:2 0/0:3 x1"},
		"as many CPUs both ways": {"0-2", "0:0-1 0:2", "0-2", "0/0:0 0/0:2 x1"},
		"one thread offline":     {"0-4", "0:0-1 0:2-3 1:4-5", "0-5", "0/0:0-1 0/0:2-3 x2"},
		"one socket allowed":     {"0-7", "0:0-1 0:2-3 1:4-5 1:6-7", "4-7", "0/0:4-5 0/0:6-7 x2"},
		"one thread allowed":     {"0-7", "0:0-1 0:2-3 1:4-5 1:6-7", "1,3,5", "0/0:1 0/0:3 1/0:5 x1"},
		"no package id":          {"0-1", "-1:0 -1:1", "0-1", "0/0:0 0/0:1 x1"},
		"no topology":            {"0-1", "", "0-1", "0/0:0 0/0:1 x1"},
	} {
		allowed, _ := idlist.Parse(test.allowed)
		processors, hardware := read(t, machine(test.online, test.cores)).Within(allowed).Describe()
		if got := listed(processors); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
		if again := Offered(processors, hardware); listed(again) != test.want {
			t.Errorf("%s: the figures %v stand for %s", name, hardware, listed(again))
		}
	}
}

func TestASocketForEachCPUOfALargeVirtualMachineIsOneSocket(t *testing.T) {
	var cores string
	for cpu := range 65 {
		cores += fmt.Sprintf("%d:%[1]d ", cpu)
	}
	if _, hardware := read(t, machine("0-64", cores)).Describe(); !slices.Equal(hardware.SocketCores, []uint32{65}) {
		t.Errorf("got %v", hardware)
	}
}

func TestNUMANodesAndTheirGPUs(t *testing.T) {
	host := read(t, machine("0-3", "0:0 0:1 1:2 1:3 1:4"), files{
		nodeDir + "/node2/cpulist": "1\n", nodeDir + "/node2/meminfo": "\nNode 2 MemTotal: 1048576 kB\n",
		nodeDir + "/node10/cpumap": "00000000,00000001\n", nodeDir + "/node10/meminfo": "Node 10 MemTotal: 0 kB\n",
		nodeDir + "/node11/cpulist": "2-4\n", nodeDir + "/node11/meminfo": "Node 11 MemTotal: 2097152 kB\n",
		nodeDir + "/node255/cpulist": "\n", nodeDir + "/node255/meminfo": "Node 255 MemTotal: 1048576 kB\n",

		nvidiaDir + "/0000:01:00.0/numa_status": "Node:      255\nStatus:    online\n", pciDir + "/0000:01:00.0/local_cpulist": "2-3\n",
		nvidiaDir + "/0000:02:00.0/information": "Model: \t\t A\nDevice Minor: \t 5\n", pciDir + "/0000:02:00.0/numa_node": "2\n",
		nvidiaDir + "/0000:03:00.0/information": "", pciDir + "/0000:03:00.0/numa_node": "-1\n",
	})
	processors, hardware := host.Describe()
	if got := listed(processors); got != "0/2:1 0/10:0 1/11:2 1/11:3 x1" || !slices.Equal(processors.MemoryNodes, []uint32{2, 11, 255}) {
		t.Errorf("got %s, with memory in %v", got, processors.MemoryNodes)
	}
	if hardware.NumaNodes != 3 || hardware.MemoryMb != 3072 || !slices.Equal(hardware.GpuSockets, []uint64{2, 1, 0}) {
		t.Errorf("got %v", hardware)
	}
	if !slices.Equal(host.Offline, []uint32{4}) || host.GPUs[1].File != "/dev/nvidia5" {
		t.Errorf("got %+v", host)
	}
}

func TestTheFirstCoresOfEachSocketAreOffered(t *testing.T) {
	all, _ := read(t, machine("0-7", "0:0-1 0:2-3 1:4-5 1:6-7")).Describe()
	for want, offered := range map[string]*rpc.Hardware{
		"0/0:0-1 0/0:2-3 1/0:4-5 x2": {Cpus: 6, ThreadsPerCore: 2, SocketCores: []uint32{2, 1}},
		"0/0:0-1 1/0:4-5 x1":         {Cpus: 2, ThreadsPerCore: 2, SocketCores: []uint32{1, 1}},
		"0/0:0 0/0:2 x1":             {Cpus: 2, ThreadsPerCore: 1, SocketCores: []uint32{2}},
	} {
		if got := listed(Offered(all, offered)); got != want {
			t.Errorf("%v: got %s, want %s", offered, got, want)
		}
	}
	for _, offered := range []*rpc.Hardware{
		nil,
		{Cpus: 3, ThreadsPerCore: 1, SocketCores: []uint32{3}},
		{Cpus: 3, ThreadsPerCore: 1, SocketCores: []uint32{1, 1, 1}},
		{Cpus: 4, ThreadsPerCore: 4, SocketCores: []uint32{1}},
	} {
		if got := Offered(all, offered); got != nil {
			t.Errorf("%v: got %s", offered, listed(got))
		}
	}
}

func TestAClaimedShapeIsRealIfTheHostHoldsIt(t *testing.T) {
	host := read(t, machine("4-8", "0:4 0:5 0:6 0:7 0:8"))
	small, _ := host.Claim(2, 1, 2).Describe()
	if got := listed(small); got != "0/0:4-5 1/1:6-7 x2" || small.Imaginary || !slices.Equal(small.MemoryNodes, []uint32{0}) {
		t.Errorf("got %s from %v", got, small)
	}
	large, _ := host.Claim(2, 3, 1).Describe()
	if got := listed(large); got != "0/0:0 0/0:1 0/0:2 1/1:3 1/1:4 1/1:5 x1" || !large.Imaginary || !slices.Equal(large.MemoryNodes, []uint32{0, 1}) {
		t.Errorf("got %s from %v", got, large)
	}
	if got := fmt.Sprint(host.Claim(2, 1, 2).SpreadGPUs(4)); got != "[[4 5] [4 5] [6 7] [6 7]]" {
		t.Errorf("four GPUs are near %s", got)
	}
}

// amdCard returns the files of a GPU with a node in AMD's compute driver, on a bus, and with more files as NAME=CONTENT.
func amdCard(node, bus, device, target int, more ...string) files {
	all := files{fmt.Sprint(kfdDir, "/", node, "/properties"): fmt.Sprintf(
		"cpu_cores_count 0\nsimd_count 440\ngfx_target_version %d\nvendor_id 4098\ndevice_id %d\nlocation_id %d\ndomain 0\ndrm_render_minor %d\n",
		target, device, bus<<8, 128+bus)}
	for _, file := range more {
		name, content, _ := strings.Cut(file, "=")
		all[fmt.Sprintf("%s/0000:%02x:00.0/%s", pciDir, bus, name)] = content + "\n"
	}
	return all
}

func TestOnlyAMDsComputeGPUsAreOffered(t *testing.T) {
	const large, console = "mem_info_vram_total=25753026560", "boot_vga=1"
	processor := files{kfdDir + "/0/properties": "cpu_cores_count 64\nsimd_count 0\ndrm_render_minor 0\n"}
	for want, cards := range map[string][]files{
		"mi250x@131 mi250@129 mi300a@130": {
			amdCard(2, 3, 0x740c, 90010, "product_name=AMD INSTINCT MI250X (MCM) OAM AC MBA"), amdCard(9, 1, 0x740c, 90010),
			amdCard(10, 2, 0x74a0, 90402, "mem_info_vram_total=0"),
		},
		"(gfx1036@129) gfx1100@130":             {amdCard(1, 1, 0x164e, 100306, large), amdCard(2, 2, 0x744c, 110000, large, console)},
		"(gfx90c@129)":                          {amdCard(1, 1, 0x1638, 90012, console)},
		"(gfx803@129)":                          {amdCard(1, 1, 0x699f, 80003, "mem_info_vram_total=2147483648")},
		"(gfx1034@129) mi210@130":               {amdCard(1, 1, 0x7422, 100304, large, console), amdCard(2, 2, 0x740f, 90010)},
		"(gfx1102@129)":                         {amdCard(1, 1, 0x7489, 110002, large, console), {nvidiaDir + "/0000:3b:00.0/information": ""}},
		"gfx1100@129 gfx1100@130 (gfx1103@131)": {amdCard(1, 1, 0x744c, 110000, large, console), amdCard(2, 2, 0x744c, 110000, large), amdCard(3, 3, 0x15bf, 110003)},
	} {
		var got []string
		for _, gpu := range AMDGPUs(write(t, append(cards, processor)...)) {
			text := gpu.Type + "@" + strings.TrimPrefix(gpu.File, "/dev/dri/renderD")
			if gpu.ForDisplay {
				text = "(" + text + ")"
			}
			got = append(got, text)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestBadTreesNameTheirFile(t *testing.T) {
	for want, set := range map[string]files{
		"cpu/online: \"0-\" is not a list": machine("0-", ""),
		"cpu/online lists no CPU":          machine("", ""),
		"cpu/online: no such file":         {"proc/meminfo": ""},
		"meminfo gives no MemTotal":        {cpuDir + "/online": "0", "proc/meminfo": "nonsense"},
	} {
		if _, err := Read(write(t, set)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLoad(t *testing.T) {
	load, err := ReadLoad(write(t, machine("0", ""), files{"proc/loadavg": "3.25 2.00 1.00 2/300 4711\n"}))
	if load.GetCpuLoad() != 3.25 || load.GetFreeMemoryMb() != 1024 {
		t.Errorf("got %v, %v", load, err)
	}
}

func TestThisHostHasTheCPUsThatGoCounts(t *testing.T) {
	host, err := Local()
	if err != nil || len(host.CPUs()) != runtime.NumCPU() {
		t.Errorf("got %+v, %v; want %d CPUs", host, err, runtime.NumCPU())
	}
}
