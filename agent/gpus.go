package agent

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// detectionWait allows for a driver that has to wake each GPU.
const detectionWait = time.Minute

// detectGPUs returns the type and the device file of each NVIDIA GPU, in the order of their buses. A
// host without nvidia-smi has none.
func detectGPUs(ctx context.Context) (types, files []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, detectionWait)
	defer cancel()
	// Only the full report gives the number of a GPU's device, which need not be its index.
	command := exec.CommandContext(ctx, "nvidia-smi", "-q", "-x")
	command.WaitDelay = time.Second
	output, err := command.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil, nil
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
		return nil, nil, fmt.Errorf("nvidia-smi -q -x: %w: %.200q", err, output)
	}
	for _, gpu := range report.GPUs {
		var file string
		if minor, err := strconv.Atoi(gpu.Minor); err == nil {
			file = fmt.Sprint("/dev/nvidia", minor)
		}
		types, files = append(types, gpuType(gpu.Product)), append(files, file)
	}
	return types, files, nil
}

var gpuModel = regexp.MustCompile(`\b(?:[rg]tx \d|[a-z]*\d)[a-z\d]*`)

// gpuType returns the model in a product's name as users write it, such as h100, or "" if there is none.
func gpuType(product string) string {
	return strings.ReplaceAll(gpuModel.FindString(strings.ToLower(product)), " ", "")
}
