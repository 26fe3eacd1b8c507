package slurmconf

import "testing"

func TestAWeightByGPUTypeCountsWhereAllGPUsCostTheSame(t *testing.T) {
	m := &importer{
		noteSet:   noteSet{notes: map[noteKey]*Note{}, noted: map[notedAt]bool{}},
		nodeNames: []string{"a", "b"},
	}
	record := scope{"nodes": &setting{value: "ALL"}, "tresbillingweights": &setting{}}
	for other, want := range map[string]float64{"a100": 20, "v100": 0, "": 0} {
		m.gpuTypes = map[string][]string{"a": {"A100"}, "b": {other}}
		if got := m.typeWeight(record, map[string]float64{"a100": 20, "v100": 5}, 0); got != want {
			t.Errorf("beside GPUs of type %q the weight is %v, not %v", other, got, want)
		}
	}
}
