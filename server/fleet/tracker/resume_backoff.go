package tracker

import "time"

const (
	firstResumePause, longestResumePause = 2 * time.Second, 5 * time.Minute
	// probeWait is how long the other nodes wait for a run that tries one. A program that takes longer is taken to be at work.
	probeWait = 30 * time.Second
)

// resumeBackoff holds resumes back after resume_program has failed. Each failure sets the nodes of its run down, and their jobs
// claim others at once, so a short outage of a provider would otherwise take a whole partition out of service.
//
// After a pause one node is tried. If that fails too, the pause doubles. Times are those of Tracker.Now.
type resumeBackoff struct {
	pause, until time.Duration
	probeDue     bool // the next run is for one node
}

// allow returns those of some nodes that may be woken now.
func (b *resumeBackoff) allow(nodes []string, now time.Duration) []string {
	switch {
	case now < b.until:
		return nil
	case b.probeDue:
		return nodes[:min(len(nodes), 1)]
	default:
		return nodes
	}
}

// began notes that some nodes are being woken.
func (b *resumeBackoff) began(now time.Duration) {
	if b.probeDue {
		b.probeDue, b.until = false, now+probeWait
	}
}

// ended notes the result of a run. Runs that fail during one pause count as one.
func (b *resumeBackoff) ended(failed bool, now time.Duration) {
	switch {
	case !failed:
		*b = resumeBackoff{}
	case !b.probeDue:
		b.pause = min(max(2*b.pause, firstResumePause), longestResumePause)
		b.probeDue, b.until = true, now+b.pause
	}
}
