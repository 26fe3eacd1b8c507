//go:build traces

package sim

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

// TestPublishedFigures replays the KTH SP2 log of the Parallel Workloads Archive, given by Lars
// Malinowsky. The published figures are from the result files of github.com/jad-darrous/predictsim.
func TestPublishedFigures(t *testing.T) {
	trace := readTrace(t, "kth-sp2")
	results := map[string]*Result{}
	for _, policy := range Policies() {
		r := replayUnder(t, trace, policy.Document)
		results[policy.Name] = r
		if r.Jobs != 28481 {
			t.Errorf("%d jobs ran under %s", r.Jobs, policy.Name)
		}
	}
	for policy, published := range map[string]float64{"easy": 92.58, "sjbf": 69.41} {
		if got := results[policy].MeanBoundedSlowdown(); math.Abs(got/published-1) > 0.03 {
			t.Errorf("%s gives %.2f, which is not within 3%% of %.2f", policy, got, published)
		}
	}
	if r, easy := results["responsive"], results["easy"]; r.MeanBoundedSlowdown() > 55 || r.MaxWait.Seconds() > 1.15*easy.MaxWait.Seconds() {
		t.Errorf("responsive gives %.2f, with a longest wait of %v against %v", r.MeanBoundedSlowdown(), r.MaxWait, easy.MaxWait)
	}
}

// TestDefaultStarvesNoJob holds an empty document to twice the longest wait of EASY, and to a slowdown far below EASY's.
// SDSC BLUE was given by Travis Earheart and Nancy Wilkins-Diehr.
func TestDefaultStarvesNoJob(t *testing.T) {
	for name, mostSlowdown := range map[string]float64{"kth-sp2": 48, "sdsc-blue": 19} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trace := readTrace(t, name)
			easy, r := replayUnder(t, trace, Policies()[0].Document), replayUnder(t, trace, "")
			t.Logf("slowdown %.2f, longest wait %v against EASY's %v", r.MeanBoundedSlowdown(), r.MaxWait, easy.MaxWait)
			if r.Jobs != easy.Jobs || r.MaxWait > 2*easy.MaxWait || r.MeanBoundedSlowdown() > mostSlowdown {
				t.Errorf("%d of %d jobs ran; the slowdown may be %v, and the longest wait twice EASY's", r.Jobs, easy.Jobs, mostSlowdown)
			}
		})
	}
}

func readTrace(t *testing.T, name string) *Trace {
	t.Helper()
	file, err := os.Open(filepath.Join(os.Getenv("TRACES"), name+".swf.gz"))
	if err != nil {
		t.Fatalf("TRACES must name a directory that holds the trace: %v", err)
	}
	defer file.Close()
	trace, err := Read(file, Machine{})
	if err != nil {
		t.Fatal(err)
	}
	return trace
}
