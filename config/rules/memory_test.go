package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/rules"
	"github.com/quorate/quorate/rpc"
)

func TestARuleSetsMemory(t *testing.T) {
	for source, want := range map[string]string{
		`4G`: "4096", `100`: "100", `'cpus * 100'`: "300", `'1000 / cpus'`: "334", `'cpus > 2 ? "1G" : "2G"'`: "1024",
		`'gpus * 100'`: "0 MiB is not from 1", `'name'`: "cannot be run",
	} {
		spec := &rpc.JobSpec{Resources: &rpc.Resources{Memory: &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: 1}}}
		set := compile(t, "submit_rules: [{set: {memory_per_node: "+source+"}}]")
		failure := set[0].Apply(rules.Job{CPUs: 3, Name: "x"}, spec, new(rules.Outcome))
		if got := fmt.Sprint(spec.Resources.GetMemoryPerNodeMb()); got != want && !strings.Contains(failure.GetMessage(), want) {
			t.Errorf("%s gives %s and {%v}", source, got, failure)
		}
	}
	for keys, want := range map[string]string{
		`memory_per_cpu: 'exclusive'`:            "gives bool",
		`memory_per_cpu: 0`:                      "0 MiB is not from 1",
		`memory_per_cpu: 1G, memory_per_gpu: 1G`: "the rule has memory_per_cpu too",
		`requeue: '1'`:                           "not bool",
	} {
		if _, err := config.Parse([]byte("submit_rules: [{set: {" + keys + "}}]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", keys, err)
		}
	}
}
