package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/go-cmp/cmp"
)

// Load is a loop of sbatch, whose jobs each append their number to a file. No call may fail.
type Load struct {
	cluster   *Cluster
	submitted atomic.Int64
	done      atomic.Bool
	loop      sync.WaitGroup
}

// StartLoad submits jobs until Finish. It keeps at most a few dozen waiting, so that they soon end.
func (c *Cluster) StartLoad() *Load {
	l := &Load{cluster: c}
	l.loop.Go(func() {
		for n := 1; !l.done.Load(); n++ {
			args := []string{"-J", "load", "-o", "/dev/null", "--wrap", fmt.Sprintf("echo %d >> numbers", n)}
			if n%25 == 0 {
				args = append([]string{"--wait"}, args...)
			}
			if result := c.Try("sbatch", args...); result.Code != 0 {
				c.t.Errorf("sbatch %d failed: %s", n, result.Stderr)
			}
			l.submitted.Add(1)
		}
	})
	c.t.Cleanup(l.stop)
	return l
}

func (l *Load) stop() {
	l.done.Store(true)
	l.loop.Wait()
}

// More waits for ten more submissions.
func (l *Load) More() {
	l.cluster.t.Helper()
	target := l.submitted.Load() + 10
	Await(l.cluster.t, "ten more submissions", func() bool { return l.submitted.Load() >= target })
}

// Finish stops submitting, waits for the jobs, checks that each ran once, and returns how many there were.
func (l *Load) Finish() int {
	c := l.cluster
	c.t.Helper()
	l.stop()
	Await(c.t, "the load's jobs to end", func() bool { return c.Run("squeue", "--noheader", "--name=load") == "" })
	want := make([]string, l.submitted.Load())
	for i := range want {
		want[i] = strconv.Itoa(i + 1)
	}
	got := strings.Fields(c.ReadFile("numbers"))
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Errorf("-submitted +run:\n%s", diff)
	}
	return len(want)
}
