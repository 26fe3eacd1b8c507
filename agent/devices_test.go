package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// madeUpHost is a node whose sys, proc and dev are in a directory. It has 2 sockets of 2 cores of 2 threads.
type madeUpHost struct {
	*testing.T
	root  string
	node  *node
	hello *rpc.Hardware
}

func newMadeUpHost(t *testing.T) *madeUpHost {
	h := &madeUpHost{T: t, root: t.TempDir()}
	t.Setenv("PATH", h.root+"/bin")
	h.write("proc/meminfo", "MemTotal: 16777216 kB\n")
	h.write("sys/devices/system/cpu/online", "0-7\n")
	for cpu := range 8 {
		h.write(fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/physical_package_id", cpu), fmt.Sprintln(cpu/4))
		h.write(fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu), fmt.Sprintf("%d-%d\n", cpu&^1, cpu|1))
	}
	return h
}

func (h *madeUpHost) write(name, content string) {
	path := filepath.Join(h.root, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		h.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		h.Fatal(err)
	}
}

// start detects the hardware as an agent does, and joins a cluster with an empty document.
func (h *madeUpHost) start(settings config.Daemon) {
	local, err := topology.Read(h.root)
	if err != nil {
		h.Fatal(err)
	}
	found, latest := newHost(h.root, local, settings), detectGPUs(h.Context(), h.root)
	found.detected, found.migCards = latest.gpus, latest.migCards
	found.cgroups = &wire.Cgroups{Directories: map[string]string{cgroup.Devices: "devices"}}
	h.node, h.hello = &node{planner: planner{host: found}}, describeHardware(settings, found)
	h.node.hardware = &hardwareCheck{node: h.node, claims: settings, latest: latest, amd: found.amd}
	h.declare("")
}

// declare gives the node the settings that the leader would, under a document with these keys for it.
func (h *madeUpHost) declare(keys string) {
	c, err := config.Parse([]byte("nodes: [{names: n, " + keys + "}]"))
	if err != nil {
		h.Fatal(err)
	}
	machine := layout.Build(c, func(yield func(string, *rpc.Hardware) bool) { yield("n", h.hello) }).Machine("n")
	h.node.planner.settings = &peer.NodeSettings{Config: c, GpuFiles: machine.GPUFiles, Declared: machine.Declared, Offered: machine.Hardware}
}

func (h *madeUpHost) plan(allocation *rpc.Allocation) *wire.Plan {
	return h.node.planner.plan(&peer.AttemptId{JobId: 1, Attempt: 1}, &peer.Launch{Allocation: allocation})
}

// expectGPUs checks how a job selects its GPUs, the CPUs that each is near, and the files that the job is denied.
func (h *madeUpHost) expectGPUs(allocation *rpc.Allocation, want string) {
	h.Helper()
	plan := h.plan(allocation)
	var words []string
	for _, entry := range plan.GetNodeEnvironment() {
		if strings.Contains(string(entry), "_VISIBLE_") {
			words = append(words, string(entry))
		}
	}
	for _, g := range plan.GetGpus() {
		words = append(words, "near="+idlist.Format(g.GetNearCpus()))
	}
	for _, file := range plan.GetConfinement().GetDeniedDevices() {
		words = append(words, "-"+filepath.Base(file))
	}
	if got := strings.Join(words, " "); got != want {
		h.Errorf("%v: got %q, want %q", allocation, got, want)
	}
}

// expectMissing looks at the hardware again. The host has all its CPUs, though this process may not.
func (h *madeUpHost) expectMissing(want string) {
	h.Helper()
	check := h.node.hardware
	check.latest = detectGPUs(h.Context(), h.root)
	_, check.amd = amdGPUs(h.root)
	if got := check.missingWith(h.node.planner.host.shape.CPUs()); want == "" && got != "" || !strings.Contains(got, want) {
		h.Errorf("missing: got %q, want %q", got, want)
	}
}

func holds(indexes ...uint32) *rpc.Allocation { return &rpc.Allocation{GpuIndexes: indexes} }

// hasSMI gives the host an nvidia-smi with the output of -q -x and of -L.
func (h *madeUpHost) hasSMI(report, list string) {
	h.write("bin/nvidia-smi", fmt.Sprintf("#!/bin/sh\nif [ $1 = -L ]; then echo '%s'; else echo '<nvidia_smi_log>%s</nvidia_smi_log>'; fi\n", list, report))
}

func smiReportOf(bus string, minor int, mode string, gpuInstances ...int) string {
	var instances string
	for index, id := range gpuInstances {
		instances += fmt.Sprintf("<mig_device><index>%d</index><gpu_instance_id>%d</gpu_instance_id><compute_instance_id>0</compute_instance_id></mig_device>", index, id)
	}
	return fmt.Sprintf(`<gpu id="00000000:%s:00.0"><product_name>NVIDIA A100-SXM4-80GB</product_name><uuid>GPU-%[1]s</uuid><minor_number>%d</minor_number>
		<mig_mode><current_mig>%s</current_mig><pending_mig>Enabled</pending_mig></mig_mode><mig_devices>%s</mig_devices></gpu>`, bus, minor, mode, instances)
}

func TestMIGInstancesAreGPUsOfTheirOwn(t *testing.T) {
	h := newMadeUpHost(t)
	const list = `GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-3B)
  MIG 3g.40gb     Device  0: (UUID: MIG-large)
  MIG 1g.10gb+me  Device  1: (UUID: MIG-small)
GPU 1: NVIDIA A100-SXM4-80GB (UUID: GPU-AF)
GPU 2: NVIDIA A100-SXM4-80GB (UUID: GPU-D8)`
	// The last card is in MIG mode, and has no instance.
	others := smiReportOf("AF", 0, "Disabled") + smiReportOf("D8", 2, "Enabled")
	h.hasSMI(smiReportOf("3B", 1, "Enabled", 2, 9)+others, list)
	h.write("proc/driver/nvidia-caps/mig-minors",
		"config 1\ngpu0/gi2/access 21\ngpu1/gi2/access 156\ngpu1/gi2/ci0/access 157\ngpu1/gi9/access 219\ngpu1/gi9/ci0/access 220\n")
	h.write("sys/bus/pci/devices/0000:3b:00.0/local_cpulist", "0-3\n")
	h.write("sys/bus/pci/devices/0000:af:00.0/local_cpulist", "4-7\n")
	h.start(config.Daemon{})
	if !slices.Equal(h.hello.GpuTypes, []string{"3g.40gb", "1g.10gb+me", "a100"}) || !slices.Equal(h.hello.GpuSockets, []uint64{1, 1, 2}) {
		t.Errorf("the node says %v", h.hello)
	}
	h.expectGPUs(holds(1), "CUDA_VISIBLE_DEVICES=MIG-small near=0-3 -nvidia2 -nvidia-cap157 -nvidia-cap156 -nvidia0")
	h.expectGPUs(holds(2), "CUDA_VISIBLE_DEVICES=GPU-AF near=4-7 -nvidia1 -nvidia2 -nvidia-cap157 -nvidia-cap156 -nvidia-cap220 -nvidia-cap219")
	h.expectMissing("")

	h.declare("gpus: [{type: a100_3g.40gb}, {type: 1g.10gb+me, sockets: 1}]")
	h.expectMissing("")
	h.expectGPUs(holds(0, 1), "CUDA_VISIBLE_DEVICES=MIG-large,MIG-small near=0-3 near=4-7 -nvidia2 -nvidia0")
	h.declare("gpus: {files: /dev/nvidia-caps/nvidia-cap220}")
	h.expectGPUs(holds(0), "CUDA_VISIBLE_DEVICES=MIG-small near=0-3 -nvidia2")
	h.declare("gpus: {type: a100, count: 3}")
	h.expectMissing("GPU 0 is a MIG instance")
	h.declare("gpus: {files: '/dev/nvidia[0-1]'}")
	h.expectMissing("declares /dev/nvidia1 as a whole GPU, and it is in MIG mode")

	h.declare("")
	h.hasSMI(smiReportOf("3B", 1, "Enabled", 2, 9)+others, strings.Replace(list, "MIG-small", "MIG-another", 1))
	h.expectMissing("The MIG instances have changed")
}

func TestACardThatIsDividedUnderARunningAgentDrainsItsNode(t *testing.T) {
	h := newMadeUpHost(t)
	h.hasSMI(smiReportOf("3B", 0, "Disabled"), "")
	h.start(config.Daemon{})
	h.expectGPUs(holds(0), "CUDA_VISIBLE_DEVICES=0 near=")
	h.hasSMI(smiReportOf("3B", 0, "Enabled", 0), "GPU 0: A100 (UUID: GPU-3B)\n  MIG 7g.80gb Device  0: (UUID: MIG-all)")
	h.expectMissing("The MIG instances have changed")
}

// hasAMD gives the host a GPU whose render node has the number of its bus.
func (h *madeUpHost) hasAMD(node, bus, device, target int, near string) {
	h.write(fmt.Sprintf("sys/class/kfd/kfd/topology/nodes/%d/properties", node),
		fmt.Sprintf("simd_count 4\ngfx_target_version %d\ndevice_id %d\nlocation_id %d\ndomain 0\ndrm_render_minor %d\n", target, device, bus<<8, bus))
	h.write(fmt.Sprintf("sys/bus/pci/devices/0000:%02x:00.0/local_cpulist", bus), near)
	h.write(fmt.Sprintf("sys/class/drm/renderD%d/device/vendor", bus), "0x1002\n")
	h.write(fmt.Sprint("dev/dri/renderD", bus), "")
}

func TestAMDsGPUsAreNumberedAsROCmCounts(t *testing.T) {
	h := newMadeUpHost(t)
	h.hasAMD(1, 130, 0x164e, 100306, "0-7") // It is part of the processor.
	h.hasAMD(2, 129, 0x7408, 90010, "4-7")
	h.hasAMD(10, 128, 0x7408, 90010, "0-3")
	h.start(config.Daemon{})
	if !slices.Equal(h.hello.GpuTypes, []string{"mi250x", "mi250x"}) || !slices.Equal(h.hello.GpuSockets, []uint64{2, 1}) {
		t.Errorf("the node says %v", h.hello)
	}
	h.expectGPUs(holds(0, 1), "ROCR_VISIBLE_DEVICES=1,2 near=4-7 near=0-3")
	h.expectGPUs(holds(1), "ROCR_VISIBLE_DEVICES=1 near=0-3 -renderD129")
	h.expectGPUs(&rpc.Allocation{GpuShards: []uint32{0, 3}}, "ROCR_VISIBLE_DEVICES=1 near=0-3 -renderD129")
	h.expectGPUs(holds(), "-renderD129 -renderD128")
	h.declare("gpus: {files: '/dev/dri/renderD[128-129]'}")
	h.expectGPUs(holds(0, 1), "ROCR_VISIBLE_DEVICES=2,1 near=0-3 near=4-7")

	h.declare("gpus: 2")
	h.expectMissing("")
	if err := os.RemoveAll(h.root + "/sys/class/kfd/kfd/topology/nodes/10"); err != nil {
		t.Fatal(err)
	}
	for _, keys := range []string{"gpus: 2", ""} {
		h.declare(keys)
		h.expectMissing("the node has 1 and had 2; AMD's driver has lost /dev/dri/renderD128")
	}
	h.declare("gpus: 1")
	h.expectMissing("")
}

func TestAnAttemptIsPlannedOnTheOfferedCores(t *testing.T) {
	h := newMadeUpHost(t)
	expect := func(want string) {
		t.Helper()
		cores := h.plan(&rpc.Allocation{Cpus: 1}).GetProcessors()
		got := fmt.Sprint(idlist.Format(topology.CPUsOf(cores, 3)), " by ", cores.GetCpusPerCore())
		if cores.GetImaginary() {
			got += ", imaginary"
		}
		if got != want {
			t.Errorf("%v: got %s, want %s", h.node.planner.settings.GetOffered(), got, want)
		}
	}
	h.start(config.Daemon{})
	expect("0-7 by 2")
	h.declare("cpus: 4")
	expect("0-7 by 1")
	h.declare("reserved_cores: 1")
	expect("0-5 by 2")
	h.start(config.Daemon{CPUs: 2})
	expect("0-1,4-5 by 1")
	h.start(config.Daemon{CPUs: 9})
	expect("0-8 by 1, imaginary")
	h.start(config.Daemon{Shape: config.Shape{Sockets: 2, CoresPerSocket: 3}})
	expect("0-5 by 1")

	// At cluster version 1 the leader counts CPUs, and one of that version says nothing of them.
	h.start(config.Daemon{})
	h.node.planner.settings.Offered = &rpc.Hardware{Cpus: 5}
	expect("0-7 by 2")
	h.node.planner.settings.Offered = nil
	expect("0-7 by 2")

	// With one thread offline, three cores offer 6 CPUs. A document may still declare all 7.
	h.write("sys/devices/system/cpu/online", "0-6\n")
	h.start(config.Daemon{})
	expect("0-5 by 2")
	h.declare("cpus: 7")
	expect("0-6 by 1")
	h.expectMissing("")
}

func TestANodeMustHaveItsDeclaredShape(t *testing.T) {
	h := newMadeUpHost(t)
	h.start(config.Daemon{})
	if offered := h.node.planner.settings.Offered; offered.MemoryMb != 15360 || offered.ReservedMemoryMb != 1024 {
		t.Errorf("of 16 GiB, the node offers %v", offered)
	}
	for keys, want := range map[string]string{
		"sockets: 2, cores_per_socket: 2, threads_per_core: 2, memory: 16G": "",
		"sockets: 1, threads_per_core: 1":                                   "",
		"sockets: 4":                                                        "Too few sockets: the node has 2 and the cluster document declares 4",
		"cores_per_socket: 3":                                               "Too few cores in a socket: the node has 2 and",
		"threads_per_core: 4":                                               "Too few threads in a core: the node has 2 and",
		"tmp_disk: 1P":                                                      "Too small a /tmp",
		"gres: {name: shard, count: 4}":                                     "the node has none and the cluster document declares 4 shards",
	} {
		h.declare(keys)
		h.expectMissing(want)
	}
	h.declare("reserved_cores: 1")
	if got := h.node.hardware.missingWith([]uint32{0, 1, 2, 3, 4, 5}); got != "" {
		t.Errorf("without its reserved core: %s", got)
	}
	if got := h.node.hardware.missingWith([]uint32{0, 1, 2, 5, 6, 7}); got != "Too few CPUs: the agent can no longer use 3-4" {
		t.Errorf("without CPUs that jobs are given: %q", got)
	}
}
