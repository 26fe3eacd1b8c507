package agent

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/agent/step"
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
		j := job{Launch: &peer.Launch{Allocation: &rpc.Allocation{GpuIndexes: test.held}}}
		var v step.Variables
		v.Devices(p.selectGPUs(j, strings.Fields(test.denied)))
		if got := strings.Join(v.Strings(), " "); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
