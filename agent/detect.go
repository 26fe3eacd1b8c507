package agent

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/config/units"
)

// detectionWait allows for a driver that has to wake each GPU.
const detectionWait = time.Minute

// detection is what nvidia-smi says.
type detection struct {
	installed bool
	gpus      []gpu    // in the order of their buses; a card in MIG mode is there as its instances
	migCards  []string // the file, or "", of each card in MIG mode
	err       error
}

// smiCard is one card in the full report of nvidia-smi.
type smiCard struct {
	Address   string        `xml:"id,attr"`
	Product   string        `xml:"product_name"`
	UUID      string        `xml:"uuid"`
	Minor     string        `xml:"minor_number"`
	MIGMode   string        `xml:"mig_mode>current_mig"`
	Instances []smiInstance `xml:"mig_devices>mig_device"`
}

// detectGPUs asks nvidia-smi for the NVIDIA GPUs. A host without that program has none.
func detectGPUs(ctx context.Context, root string) detection {
	// Only the full report gives the number of a GPU's device, which need not be its index.
	output, err := runNvidiaSMI(ctx, "-q", "-x")
	if errors.Is(err, exec.ErrNotFound) {
		return detection{}
	}
	var report struct {
		Cards []smiCard `xml:"gpu"`
	}
	if err == nil {
		err = xml.Unmarshal(output, &report)
	}
	if err != nil {
		return detection{installed: true, err: fmt.Errorf("nvidia-smi -q -x: %w: %.200q", err, bytes.TrimSpace(output))}
	}
	migs, err := listMIG(ctx, root, report.Cards)
	if err != nil {
		return detection{installed: true, err: err}
	}
	found := detection{installed: true}
	for index, card := range report.Cards {
		address := topology.PCIAddress(card.Address)
		whole := gpu{vendor: nvidia, model: gpuType(card.Product), uuid: card.UUID, address: address, near: topology.NearCPUs(root, address)}
		if minor, err := strconv.Atoi(card.Minor); err == nil {
			whole.file = fmt.Sprint("/dev/nvidia", minor)
		}
		if card.inMIGMode() {
			found.gpus, found.migCards = append(found.gpus, migs.instances(index, card, whole)...), append(found.migCards, whole.file)
		} else {
			found.gpus = append(found.gpus, whole)
		}
	}
	return found
}

// ListGPUs returns this host's GPUs, with NVIDIA's as nvidia-smi lists them. If there is no such program or it fails, they stay as
// the kernel knows them, and the error says why an agent would not offer them.
func ListGPUs(ctx context.Context, local *topology.Host) ([]topology.GPU, error) {
	isNVIDIA := func(g topology.GPU) bool { return g.Vendor == topology.NVIDIA }
	found := detectGPUs(ctx, "/")
	switch {
	case found.err != nil && !found.lacksGPUs():
		return local.GPUs, found.err
	case !found.installed && slices.ContainsFunc(local.GPUs, isNVIDIA):
		return local.GPUs, errors.New("NVIDIA's GPUs are offered only if nvidia-smi is on the PATH")
	}
	var gpus []topology.GPU
	for _, g := range found.gpus {
		gpus = append(gpus, topology.GPU{Vendor: topology.NVIDIA, Address: g.address, Type: g.model, File: g.file, NearCPUs: g.near})
	}
	return append(gpus, slices.DeleteFunc(slices.Clone(local.GPUs), isNVIDIA)...), nil
}

// amdGPUs returns AMD's GPUs that a node offers, and all that AMD's libraries count. Both leave out those without a device file.
func amdGPUs(root string) (offered, counted []gpu) {
	for _, found := range topology.AMDGPUs(root) {
		if !exists(filepath.Join(root, found.File)) {
			continue
		}
		g := gpu{vendor: amd, model: found.Type, file: found.File, near: found.NearCPUs}
		counted = append(counted, g)
		if !found.ForDisplay {
			offered = append(offered, g)
		}
	}
	return offered, counted
}

var (
	errDetectionTimeout = fmt.Errorf("timed out after %s", units.FormatDuration(detectionWait))
	// hungDetections counts the runs of nvidia-smi that have timed out and not died.
	hungDetections atomic.Int32
)

// runNvidiaSMI returns in time even if the program hangs in the driver, where it cannot be killed. While one run hangs
// it starts no other, since they would pile up.
func runNvidiaSMI(ctx context.Context, args ...string) ([]byte, error) {
	if hungDetections.Load() > 0 {
		return nil, errDetectionTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, detectionWait, errDetectionTimeout)
	defer cancel()
	var output bytes.Buffer
	command := exec.CommandContext(ctx, "nvidia-smi", args...)
	command.Stdout, command.WaitDelay = &output, time.Second
	finished := make(chan error, 1)
	go func() { finished <- runUnprotected(command) }()
	select {
	case err := <-finished:
		return output.Bytes(), err
	case <-ctx.Done():
		hungDetections.Add(1)
		go func() {
			<-finished
			hungDetections.Add(-1)
		}()
		return nil, context.Cause(ctx)
	}
}

// The exit statuses of nvidia-smi that a host without GPUs gives, by its manual.
const smiFoundNothing, smiLacksDriver = 6, 9

// lacksGPUs reports whether nvidia-smi failed only because the host has no NVIDIA GPU. Many sites give
// every node the same programs.
func (d detection) lacksGPUs() bool {
	exit, ok := errors.AsType[*exec.ExitError](d.err)
	if !ok || exit.ExitCode() != smiFoundNothing && exit.ExitCode() != smiLacksDriver {
		return false
	}
	devices, _ := filepath.Glob("/sys/bus/pci/devices/*")
	for _, device := range devices {
		const displayController = "0x03"
		class, _ := os.ReadFile(filepath.Join(device, "class"))
		if vendorOfDevice(device) == nvidia && bytes.HasPrefix(class, []byte(displayController)) {
			return false
		}
	}
	return true
}

// renderNodes returns the GPUs of AMD and Intel that the kernel drives, in the order of their files.
func renderNodes(root string) (gpus []gpu) {
	nodes, _ := filepath.Glob(filepath.Join(root, "sys/class/drm/renderD*"))
	for _, node := range nodes {
		if maker := vendorOfDevice(filepath.Join(node, "device")); maker == amd || maker == intel {
			gpus = append(gpus, gpu{vendor: maker, file: "/dev/dri/" + filepath.Base(node)})
		}
	}
	return gpus
}

// vendorOfDevice takes the directory of a PCI device in /sys.
func vendorOfDevice(dir string) vendor {
	id, _ := os.ReadFile(filepath.Join(dir, "vendor")) // Any other kind of device has no vendor.
	return map[string]vendor{"0x10de": nvidia, "0x1002": amd, "0x8086": intel}[string(bytes.TrimSpace(id))]
}

var gpuModel = regexp.MustCompile(`\b(?:[rg]tx \d|[a-z]*\d)[a-z\d]*`)

// gpuType returns the model in a product's name as users write it, such as h100, or "" if there is none.
func gpuType(product string) string {
	return strings.ReplaceAll(gpuModel.FindString(strings.ToLower(product)), " ", "")
}
