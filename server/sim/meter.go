package sim

import (
	"cmp"
	"fmt"
	"time"
)

const (
	// slowdownBound is the run time below which a job's slowdown counts as if it ran that long.
	slowdownBound = 10 * second
	// periods is how many Points a Result has.
	periods = 400
)

// Result is how the jobs of a trace fared.
type Result struct {
	Service
	// Accounts has the same for the jobs of each account. Those of a file have none, which is "".
	Accounts map[string]*Service
	// Refused counts the jobs that the configuration never lets run, and Refusal is the first one's reason.
	Refused int
	Refusal string
	// Utilization is the part of the CPU time from the first submission to the last end that jobs held.
	Utilization float64
	// Length is that span of time, and Points divide it evenly.
	Length time.Duration
	Points []Point
}

// Service is how long some jobs waited.
type Service struct {
	Jobs             int
	MaxWait          time.Duration
	waits, slowdowns float64 // sums
}

// MeanWait returns the mean time from submission to the start of the last attempt.
func (s *Service) MeanWait() time.Duration { return time.Duration(s.waits / float64(s.Jobs)) }

// MeanBoundedSlowdown returns the mean of max(1, (wait + run) / max(run, 10 s)).
func (s *Service) MeanBoundedSlowdown() float64 { return s.slowdowns / float64(s.Jobs) }

func (s *Service) add(wait, run int64) {
	s.Jobs++
	s.MaxWait = max(s.MaxWait, time.Duration(wait))
	s.waits += float64(wait)
	s.slowdowns += max(1, float64(wait+run)/float64(max(run, slowdownBound)))
}

// Point is the means over one period.
type Point struct{ Utilization, Queued float64 }

// meter measures a replay.
type meter struct {
	progress        func()
	capacity, inUse int64 // CPUs
	tally           Result
	samples         []sample
}

// sample is how things stand from a time until the next sample.
type sample struct {
	at, inUse int64
	queued    int
}

func newMeter(progress func()) *meter {
	return &meter{progress: progress, tally: Result{Accounts: map[string]*Service{}}}
}

func (m *meter) finish(j *job, wait int64) {
	account := m.tally.Accounts[j.account()]
	if account == nil {
		account = new(Service)
		m.tally.Accounts[j.account()] = account
	}
	account.add(wait, j.run)
	m.tally.add(wait, j.run)
	m.progress()
}

func (m *meter) refuse(why string) {
	m.tally.Refused++
	m.tally.Refusal = cmp.Or(m.tally.Refusal, why)
	m.progress()
}

func (m *meter) sample(at int64, queued int) {
	m.samples = append(m.samples, sample{at, m.inUse, queued})
}

func (m *meter) result() (*Result, error) {
	r := m.tally
	if r.Jobs == 0 {
		return nil, fmt.Errorf("none of the %d jobs can run; of the first: %s", r.Refused, r.Refusal)
	}
	r.Length = time.Duration(m.samples[len(m.samples)-1].at)
	r.Points = make([]Point, periods)
	period := float64(r.Length) / periods
	for i, s := range m.samples[:len(m.samples)-1] {
		from, to := float64(s.at)/period, float64(m.samples[i+1].at)/period
		for p := int(from); p < periods && float64(p) < to; p++ {
			part := min(to, float64(p+1)) - max(from, float64(p))
			r.Points[p].Utilization += part * float64(s.inUse) / float64(max(1, m.capacity))
			r.Points[p].Queued += part * float64(s.queued)
		}
	}
	for _, point := range r.Points {
		r.Utilization += point.Utilization / periods
	}
	return &r, nil
}
