package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/quorate/quorate/fsm"
)

// Go lets a heap double between collections. That is too often for a small state and too much for a large one,
// whose records end up spread thinly over pages that can never be given back. So a controller lets its heap grow by a
// third, within these bounds. Bulk work, which is the state's backlog or a long listing, makes garbage quickly while
// a user waits, so during that the heap may treble.
const (
	leastHeadroom, mostHeadroom = 32 << 20, 256 << 20
	leastGCPercent              = 20
	// A controller is at rest once it has allocated less than restingBytes in each of restingRounds seconds.
	restingBytes, restingRounds = 4 << 20, 3
	// At rest, it frees its garbage once that may be an eighth of the live heap, or this much if that is more.
	leastGarbage = 16 << 20
	// Jobs leave the state without allocating, so nothing tells of their garbage. A heap of more than largeHeap is therefore
	// collected every sweepInterval, at rest or not. The cost lies in following pointers, so each scannedPerSecond bytes
	// that hold some add a second.
	largeHeap, sweepInterval, scannedPerSecond = 96 << 20, 5 * time.Second, 4 << 20
	// looksPerSecond is how often the controller looks for bulk work.
	looksPerSecond = 10
)

// paceMemory keeps the collector's headroom within bounds, and returns the garbage of a burst or a snapshot to the
// system once the controller is at rest, and that of jobs that have left in any case. It leaves both to an operator who has set GOGC.
func paceMemory(ctx context.Context, state func() (*fsm.State, <-chan struct{}), listing func() bool) error {
	hasBacklog := func() bool {
		view, _ := state()
		return view.HasBacklog()
	}
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
		{Name: "/gc/scan/heap:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	var allocated, freedAt uint64
	freed := time.Now()
	for resting := 0; os.Getenv("GOGC") == "" && ctx.Err() == nil; {
		metrics.Read(samples)
		live, total := max(samples[0].Value.Uint64(), 4<<20), samples[1].Value.Uint64()
		backlog := hasBacklog()
		bulk := backlog || listing()
		debug.SetGCPercent(gcPercent(live, bulk))
		resting++
		if total-allocated >= restingBytes {
			resting = 0
		}
		allocated = total
		scanned, held := samples[2].Value.Uint64(), samples[3].Value.Uint64()+samples[4].Value.Uint64()
		// A backlog ends, but a loop of listings need not, so only the first puts off a sweep.
		overdue := !backlog && held > largeHeap && time.Since(freed) > sweepInterval+time.Duration(scanned/scannedPerSecond)*time.Second
		if overdue || resting >= restingRounds && total-freedAt > max(live/8, leastGarbage) {
			debug.FreeOSMemory()
			freedAt, freed = total, time.Now()
		}
		// Bulk work may be over within a second, so its beginning ends the round.
		for range looksPerSecond {
			time.Sleep(time.Second / looksPerSecond)
			if ctx.Err() != nil || !bulk && (hasBacklog() || listing()) {
				break
			}
		}
	}
	return nil
}

// gcPercent returns by how much a live heap may grow before the next collection.
func gcPercent(live uint64, bulk bool) int {
	headroom := live / 3
	if bulk {
		headroom = 2 * live
	}
	return max(int(100*min(max(headroom, leastHeadroom), mostHeadroom)/live), leastGCPercent)
}
