package agent

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/agent/topology"
)

// smiInstance is one MIG device in the full report of nvidia-smi: a compute instance within a GPU instance.
type smiInstance struct {
	Index           string `xml:"index"`
	GPUInstance     string `xml:"gpu_instance_id"`
	ComputeInstance string `xml:"compute_instance_id"`
}

func (c smiCard) inMIGMode() bool { return c.MIGMode == "Enabled" }

// migDevice is one MIG device in the list of nvidia-smi, which alone gives its profile and its UUID.
type migDevice struct {
	index, profile, uuid string
}

// migList is a host's MIG devices.
type migList struct {
	byCard       map[int][]migDevice // by the card's index
	capabilities map[string]string
}

var (
	listedCard   = regexp.MustCompile(`^GPU (\d+):`)
	listedDevice = regexp.MustCompile(`^\s*MIG\s+(\S+)\s+Device\s+(\d+): \(UUID: (MIG-[^)]+)\)`)
)

// listMIG runs nvidia-smi -L, if any of the cards is in MIG mode.
func listMIG(ctx context.Context, root string, cards []smiCard) (migList, error) {
	if !slices.ContainsFunc(cards, smiCard.inMIGMode) {
		return migList{}, nil
	}
	output, err := runNvidiaSMI(ctx, "-L")
	if err != nil {
		return migList{}, fmt.Errorf("nvidia-smi -L: %w: %.200q", err, bytes.TrimSpace(output))
	}
	list := migList{byCard: map[int][]migDevice{}, capabilities: topology.MIGCapabilities(root)}
	var card int
	for line := range strings.Lines(string(output)) {
		if parts := listedCard.FindStringSubmatch(line); parts != nil {
			card, _ = strconv.Atoi(parts[1])
		} else if parts := listedDevice.FindStringSubmatch(line); parts != nil {
			list.byCard[card] = append(list.byCard[card], migDevice{profile: parts[1], index: parts[2], uuid: parts[3]})
		}
	}
	return list, nil
}

// instances returns the MIG devices of the card with an index, each with its profile as its type.
func (l migList) instances(index int, card smiCard, whole gpu) (gpus []gpu) {
	for _, device := range l.byCard[index] {
		g := gpu{vendor: nvidia, model: device.profile, uuid: device.uuid, address: whole.address, near: whole.near, isMIG: true, sharedFiles: []string{whole.file}}
		if at := slices.IndexFunc(card.Instances, func(i smiInstance) bool { return i.Index == device.index }); at >= 0 {
			gpuInstance := "gpu" + card.Minor + "/gi" + card.Instances[at].GPUInstance
			g.file = l.capabilities[gpuInstance+"/ci"+card.Instances[at].ComputeInstance+"/access"]
			g.sharedFiles = append(g.sharedFiles, l.capabilities[gpuInstance+"/access"])
		}
		gpus = append(gpus, g)
	}
	return gpus
}

// migFault says why the GPUs that jobs are given do not agree with the host's MIG instances as they are now, or returns "".
func migFault(declared []gpu, h host, latest detection) string {
	if len(h.migCards)+len(latest.migCards) == 0 || latest.err != nil {
		return ""
	}
	if !slices.EqualFunc(h.detected, latest.gpus, func(a, b gpu) bool { return a.uuid == b.uuid && a.file == b.file }) {
		return fmt.Sprintf("The MIG instances have changed: the node has %d GPUs and instances, and had %d when its agent started",
			len(latest.gpus), len(h.detected))
	}
	byFile := slices.ContainsFunc(declared, hasFile)
	for index, g := range declared {
		switch {
		case g.file != "" && slices.Contains(h.migCards, g.file):
			return fmt.Sprintf("The cluster document declares %s as a whole GPU, and it is in MIG mode", g.file)
		case !byFile && index < len(h.detected) && h.detected[index].isMIG && !strings.Contains(g.model, h.detected[index].model):
			return fmt.Sprintf("GPU %d is a MIG instance, and its type in the cluster document does not name its profile, %s",
				index, h.detected[index].model)
		}
	}
	return ""
}
