package agent

import (
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func TestGPUsAreNumberedAsTheirLibrariesCount(t *testing.T) {
	// The order of the buses is not that of the files.
	detected := []gpu{{vendor: nvidia, file: "/dev/nvidia1"}, {vendor: nvidia, file: "/dev/nvidia0"}, {vendor: nvidia, file: "/dev/nvidia2"}}
	rendering := []gpu{{vendor: intel, file: "/dev/dri/renderD128"}, {vendor: amd, file: "/dev/dri/renderD129"}, {vendor: amd, file: "/dev/dri/renderD130"}}
	for _, test := range []struct {
		declared, denied string
		held             []uint32
		want             string
	}{
		{"", "", []uint32{0, 2}, "CUDA_VISIBLE_DEVICES=0,2"},
		{"", "/dev/nvidia0", []uint32{0, 2}, "CUDA_VISIBLE_DEVICES=0,1"},
		{"/dev/nvidia0 /dev/nvidia1 /dev/nvidia2", "", []uint32{0}, "CUDA_VISIBLE_DEVICES=1"},
		// A GPU that the document leaves out stays open, and so is counted.
		{"/dev/nvidia0 /dev/nvidia2", "/dev/nvidia0", []uint32{1}, "CUDA_VISIBLE_DEVICES=1"},
		{"/dev/dri/renderD129 /dev/dri/renderD130", "", []uint32{1}, "ROCR_VISIBLE_DEVICES=1"},
		{"/dev/dri/renderD129 /dev/dri/renderD130", "/dev/dri/renderD129", []uint32{1}, "ROCR_VISIBLE_DEVICES=0"},
		{"/dev/nvidia1 /dev/dri/renderD128", "", []uint32{1}, "ZE_AFFINITY_MASK=0"},
	} {
		p := &planner{host: host{detected: detected, renderNodes: rendering}, settings: &peer.NodeSettings{GpuFiles: strings.Fields(test.declared)}}
		subject := &variables.Subject{GPUs: p.selectGPUs(&rpc.Allocation{GpuIndexes: test.held}, strings.Fields(test.denied), nil)}
		selecting := slices.DeleteFunc(subject.OfNode().Strings(), func(entry string) bool { return strings.HasPrefix(entry, "SLURM") })
		if got := strings.Join(selecting, " "); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
