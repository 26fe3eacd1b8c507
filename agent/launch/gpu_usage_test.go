package launch

import (
	"maps"
	"testing"
)

func TestProcessesShareTheirGPUsUse(t *testing.T) {
	got, err := parseGPUReport([]byte(`<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
	<gpu><utilization><gpu_util>80 %</gpu_util></utilization><processes>
		<process_info><pid>7</pid><used_memory>1 MiB</used_memory></process_info>
		<process_info><pid>8</pid><used_memory>N/A</used_memory></process_info>
	</processes></gpu>
	<gpu><utilization><gpu_util>100 %</gpu_util></utilization><processes>
		<process_info><pid>7</pid><used_memory>2 MiB</used_memory></process_info>
	</processes></gpu>
	<gpu><utilization><gpu_util>N/A</gpu_util></utilization><processes>
		<process_info><pid>9</pid><used_memory>4 MiB</used_memory></process_info>
	</processes></gpu>
	<gpu><utilization><gpu_util>3 %</gpu_util></utilization><processes></processes></gpu>
</nvidia_smi_log>`))
	if want := (map[int]gpuShare{7: {140, 3 << 20}, 8: {40, 0}, 9: {0, 4 << 20}}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := parseGPUReport([]byte("Failed to initialize NVML")); err == nil {
		t.Error("a complaint was taken for a report")
	}
}
