package sim

import (
	"cmp"
	"fmt"
	"time"
)

const (
	// slowdownBound is the run time in seconds below which a job's slowdown counts as if it ran that long.
	slowdownBound = 10
	// periods is how many Points a Result has.
	periods = 400
)

// Result is how the jobs of a trace fared.
type Result struct {
	Jobs int // that ran
	// Refused counts the jobs that the configuration rules out, and Refusal is the first one's reason.
	Refused int
	Refusal string
	// MeanBoundedSlowdown is the mean of max(1, (wait + run) / max(run, 10 s)).
	MeanBoundedSlowdown float64
	MeanWait, MaxWait   time.Duration
	// Utilization is the part of the CPU time from the first submission to the last end that jobs held.
	Utilization float64
	// Length is that span of time, and Points divide it evenly.
	Length time.Duration
	Points []Point
}

// Point is the means over one period.
type Point struct{ Utilization, Queued float64 }

// meter measures a replay.
type meter struct {
	progress        func()
	capacity, inUse int64 // CPUs

	tally           Result
	slowdown, waits float64 // sums
	samples         []sample
}

// sample is how things stand from a time until the next sample.
type sample struct {
	at, inUse int64
	queued    int
}

func (m *meter) start(j job, wait time.Duration) {
	m.tally.Jobs++
	m.tally.MaxWait = max(m.tally.MaxWait, wait)
	m.waits += wait.Seconds()
	m.slowdown += max(1, (wait.Seconds()+float64(j.run))/float64(max(j.run, slowdownBound)))
	m.progress()
}

func (m *meter) refuse(why string) {
	m.tally.Refused++
	m.tally.Refusal = cmp.Or(m.tally.Refusal, why)
	m.progress()
}

func (m *meter) sample(at int64, queued int) {
	m.samples = append(m.samples, sample{at - beginning, m.inUse, queued})
}

func (m *meter) result() (*Result, error) {
	r := m.tally
	if r.Jobs == 0 {
		return nil, fmt.Errorf("none of the %d jobs can run; of the first: %s", r.Refused, r.Refusal)
	}
	r.MeanBoundedSlowdown = m.slowdown / float64(r.Jobs)
	r.MeanWait = time.Duration(m.waits / float64(r.Jobs) * float64(time.Second))
	r.Length = time.Duration(m.samples[len(m.samples)-1].at)
	r.Points = make([]Point, periods)
	period := float64(r.Length) / periods
	for i, s := range m.samples[:len(m.samples)-1] {
		from, to := float64(s.at)/period, float64(m.samples[i+1].at)/period
		for p := int(from); p < periods && float64(p) < to; p++ {
			part := min(to, float64(p+1)) - max(from, float64(p))
			r.Points[p].Utilization += part * float64(s.inUse) / float64(m.capacity)
			r.Points[p].Queued += part * float64(s.queued)
		}
	}
	for _, point := range r.Points {
		r.Utilization += point.Utilization / periods
	}
	return &r, nil
}
