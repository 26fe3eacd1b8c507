package simulation

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc/testseed"
)

// quickSeeds is how many seeds run unless -seeds names others.
const quickSeeds = 150

var (
	seeds  = flag.String("seeds", "", "the seed to run, or a `range` such as 1-10000; by default 150 seeds from TEST_SEED, or from 1")
	traced = flag.Bool("story", false, "print all that happens")
)

// mostFailures is how many failing seeds are reported before the rest is skipped.
const mostFailures = 10

// seedRange returns the first and the last seed to run.
func seedRange(t *testing.T) (first, last uint64) {
	if *seeds == "" {
		first = testseed.Or(t, 1)
		return first, first + quickSeeds - 1
	}
	from, to, isRange := strings.Cut(*seeds, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.ParseUint(from, 10, 63)
	last, errLast := strconv.ParseUint(to, 10, 63)
	if errFirst != nil || errLast != nil || last < first {
		t.Fatalf("-seeds is %q, which is neither a number nor a range such as 1-10000", *seeds)
	}
	return first, last
}

func TestSeeds(t *testing.T) {
	first, last := seedRange(t)
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the heap is small, and all garbage
	var story io.Writer
	workers := runtime.GOMAXPROCS(0)
	if *traced {
		story, workers = os.Stdout, 1
	}

	var (
		mu             sync.Mutex
		group          sync.WaitGroup
		next, failures = first, 0
		seen           = map[string]int{}
		length         time.Duration
	)
	for range workers {
		group.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for next <= last && failures < mostFailures {
				seed := next
				next++
				mu.Unlock()
				result := run(seed, story)
				mu.Lock()
				length += result.length
				if result.failure != nil {
					failures++
					t.Errorf("seed %d: %v\nreplay it with: make simulation SEEDS=%d STORY=1", seed, result.failure, seed)
				}
				for what, count := range result.seen {
					seen[what] += count
				}
			}
		})
	}
	group.Wait()

	summary := fmt.Sprintf("%d seeds, %v of virtual time", next-first, length.Round(time.Second))
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		summary += fmt.Sprintf("\n%9d %s", seen[what], what)
	}
	t.Log(summary)
	if *seeds == "" && !t.Failed() {
		checkCoverage(t, seen)
	}
}

// checkCoverage keeps the quick seeds from passing because nothing happens in them.
func checkCoverage(t *testing.T, seen map[string]int) {
	wanted := []string{
		"job id printed", "request committed twice", "commit dropped", "commit reported as failed", "snapshot restored",
		"lease extended by witnesses", "attempt fenced", "node given up", "waiting job explained",
		"job updated", "node joined late", "upgrade finalized", "job resumed",
	}
	for cause := byLaunchFailure; cause <= byStall; cause++ {
		wanted = append(wanted, "requeue for "+cause.Name())
	}
	for _, f := range slices.Concat(controllerFaults, nodeFaults) {
		wanted = append(wanted, f.name)
	}
	for _, what := range wanted {
		if seen[what] == 0 {
			t.Errorf("no seed led to this: %s", what)
		}
	}
}

// It goes on from seed to seed until each outcome has come up, or runs all those that -seeds names.
func TestFencing(t *testing.T) {
	missing := []string{
		"fence program: it failed", "fence program: it hung", "fence program: it succeeded", "fence program: it succeeded after the leader had changed",
		"fence void, since the node had returned", "job resumed", "kept nodes let go",
	}
	first, last := seedRange(t)
	var story io.Writer
	if *traced {
		story = os.Stdout
	}
	for seed := first; seed <= last && *seeds != "" || len(missing) > 0 && *seeds == ""; seed++ {
		w := newWorld(seed, story)
		w.focusOnFencing()
		result := w.run()
		if result.failure != nil {
			t.Fatalf("seed %d: %v\nreplay it with: make simulation SEEDS=%d STORY=1", seed, result.failure, seed)
		}
		missing = slices.DeleteFunc(missing, func(what string) bool { return result.seen[what] > 0 })
		if *seeds == "" && seed > first+2000 {
			t.Fatalf("no seed led to these: %q", missing)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range testseed.Range(t, 15) {
		if first, again := run(seed, nil), run(seed, nil); first.digest != again.digest || !maps.Equal(first.seen, again.seen) {
			t.Errorf("seed %d gave another log the second time", seed)
		}
	}
}
