package launch

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
)

func TestTwoKeepersNeverAllocateOneCPU(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cpus")
	older, olderErr := newCPUAllocator(path)
	newer, newerErr := newCPUAllocator(path)
	if err := errors.Join(olderErr, newerErr); err != nil {
		t.Fatal(err)
	}
	expect := func(a *cpuAllocator, count int, want ...uint32) {
		t.Helper()
		if got := a.take([]uint32{0, 2, 1, 3}, count); !slices.Equal(got, want) {
			t.Fatalf("asked for %d and got %v, want %v", count, got, want)
		}
	}
	expect(older, 2, 0, 2)
	expect(newer, 3)
	expect(older, 1, 1)
	older.release([]uint32{0, 2})
	expect(newer, 3, 0, 2, 3)
	expect(older, 1)
}
