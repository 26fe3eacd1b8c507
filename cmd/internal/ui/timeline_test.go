package ui

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

func TestIntervalsThatFitANodeAreDrawnWholeAndApart(t *testing.T) {
	const cpus, hours, slack = 8, 12, 1e-9
	random := testseed.Rand(t)
	for range 300 {
		row, used := &nodeRow{Node: &rpc.Node{Hardware: &rpc.Hardware{Cpus: cpus}}}, [hours]uint32{}
		for id := range 12 {
			from := random.IntN(hours)
			to, size := from+1+random.IntN(hours-from), 1+random.Uint32N(cpus/2)
			for _, taken := range used[from:to] {
				size = min(size, cpus-taken)
			}
			for hour := from; hour < to; hour++ {
				used[hour] += size
			}
			row.intervals = append(row.intervals, interval{Ref: fmt.Sprint(id), from: time.Duration(from) * time.Hour, to: time.Duration(to) * time.Hour, cpus: size})
		}
		row.pack(hours * time.Hour)

		heights := map[string]float64{}
		for i, a := range row.Blocks {
			heights[a.Ref] += a.Height
			for _, b := range row.Blocks[:i] {
				if min(a.Left+a.Width, b.Left+b.Width)-max(a.Left, b.Left) > slack && min(a.Top+a.Height, b.Top+b.Height)-max(a.Top, b.Top) > slack {
					t.Fatalf("%+v overlaps %+v", a, b)
				}
			}
		}
		for _, s := range row.intervals {
			if math.Abs(heights[s.Ref]*cpus-float64(s.cpus)) > slack {
				t.Fatalf("%+v is drawn %v high", s, heights[s.Ref])
			}
		}
	}
}
