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
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/config/units"
)

// detectionWait allows for a driver that has to wake each GPU.
const detectionWait = time.Minute

// detection is what one run of nvidia-smi says.
type detection struct {
	installed bool
	gpus      []gpu // in the order of their buses
	err       error
}

// detectGPUs asks nvidia-smi for the NVIDIA GPUs. A host without that program has none.
func detectGPUs(ctx context.Context) detection {
	// Only the full report gives the number of a GPU's device, which need not be its index.
	output, err := runNvidiaSMI(ctx, "-q", "-x")
	if errors.Is(err, exec.ErrNotFound) {
		return detection{}
	}
	var report struct {
		GPUs []struct {
			Product string `xml:"product_name"`
			Minor   string `xml:"minor_number"`
		} `xml:"gpu"`
	}
	if err == nil {
		err = xml.Unmarshal(output, &report)
	}
	if err != nil {
		return detection{installed: true, err: fmt.Errorf("nvidia-smi -q -x: %w: %.200q", err, bytes.TrimSpace(output))}
	}
	found := detection{installed: true}
	for _, entry := range report.GPUs {
		var file string
		if minor, err := strconv.Atoi(entry.Minor); err == nil {
			file = fmt.Sprint("/dev/nvidia", minor)
		}
		found.gpus = append(found.gpus, gpu{vendor: nvidia, model: gpuType(entry.Product), file: file})
	}
	return found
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
func renderNodes() (gpus []gpu) {
	nodes, _ := filepath.Glob("/sys/class/drm/renderD*")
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
