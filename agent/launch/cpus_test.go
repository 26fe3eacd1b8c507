package launch

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func TestTwoKeepersNeverAllocateOneCPU(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cpus")
	older, olderErr := newCPUAllocator(path)
	newer, newerErr := newCPUAllocator(path)
	if err := errors.Join(olderErr, newerErr); err != nil {
		t.Fatal(err)
	}
	processors := &wire.Processors{CpusPerCore: 2, Cores: []*wire.Core{{Threads: []uint32{0, 2}}, {Threads: []uint32{1, 3}}}}
	expect := func(a *cpuAllocator, count uint32, want ...uint32) placement.CPUs {
		t.Helper()
		got, err := a.take(&wire.Plan{Processors: processors, Launch: &peer.Launch{Allocation: &rpc.Allocation{Cpus: count}}})
		if !slices.Equal(got.Threads(), want) || (err == nil) != (want != nil) {
			t.Fatalf("asked for %d and got %v (%v), want %v", count, got, err, want)
		}
		return got
	}
	first := expect(older, 2, 0, 2)
	expect(newer, 3)
	expect(older, 1, 1)
	older.release(first)
	expect(newer, 3, 0, 2, 3)
	expect(older, 1)
}
