package variables

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/agent/wire"
)

// The variables by which each vendor's libraries select GPUs. A job gets only its own vendor's: AMD's runtime
// applies CUDA_VISIBLE_DEVICES and GPU_DEVICE_ORDINAL to what ROCR_VISIBLE_DEVICES has left, and some frameworks
// refuse to start if two are set.
const (
	NVIDIADevices = "CUDA_VISIBLE_DEVICES"
	AMDDevices    = "ROCR_VISIBLE_DEVICES"
	IntelDevices  = "ZE_AFFINITY_MASK"
)

var deviceVariables = []string{NVIDIADevices, AMDDevices, IntelDevices, "GPU_DEVICE_ORDINAL"}

// selectGPUs tells GPU libraries to use these GPUs.
func selectGPUs(gpus []*wire.Gpu) (l List) {
	for _, name := range deviceVariables {
		var selectors []string
		for _, gpu := range gpus {
			if gpu.GetVariable() == name {
				selectors = append(selectors, cmp.Or(gpu.GetId(), fmt.Sprint(gpu.GetOrdinal())))
			}
		}
		if len(selectors) > 0 {
			l.add(name, strings.Join(selectors, ","))
		}
	}
	return l
}

func (s *Subject) usesCUDA() bool {
	return slices.ContainsFunc(s.GPUs, func(gpu *wire.Gpu) bool { return gpu.GetVariable() == NVIDIADevices })
}

// taskGPUs returns the GPUs that a task sees.
func (s *Subject) taskGPUs() []*wire.Gpu { return s.Placed[s.Task.Local].GPUs }

// selectTaskGPUs tells GPU libraries to use a task's GPUs, and none of the job's others.
func (s *Subject) selectTaskGPUs() (l List) {
	for _, gpu := range s.GPUs {
		l.add(gpu.GetVariable(), "")
	}
	return append(l, selectGPUs(s.taskGPUs())...)
}
