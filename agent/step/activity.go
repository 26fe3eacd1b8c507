package step

import (
	"context"
	"time"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/rpc/peer"
)

// For a job's stall_timeout, the first node must know whether any step writes output. What goes to a step's client, the client
// sees. What goes to files, each node looks for, and tells the client. The client tells the first node.

// Active reports, on the first node, whether some step has written output since the last call. It also does while a step's
// client has no stream, as when the agent restarts, since output would then go unnoticed.
func (s *Set) Active() bool {
	return s.active.Swap(false) || s.reservations.anyClientAway()
}

// WarnOfStall has the client of each running step send its tasks a signal. Only the first node can do so, and only once.
func (s *Set) WarnOfStall(signal uint32) { s.reservations.warn(signal) }

// lastLookWait is how long the end of a step waits for a look at its files.
const lastLookWait = time.Second

// reportWrites tells the client whenever the tasks have written to their files. The function that it returns ends that after a last
// look, since a step may be over before the first.
func (r *run) reportWrites(files *launch.OutputFiles) (finish func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		files.Watch(ctx, r.attempt.ActivityInterval(), func(changed bool) {
			if changed && !isClosed(r.gone) {
				r.relay.postActive()
			}
		})
	}()
	return func() {
		cancel()
		select {
		case <-done:
		case <-time.After(lastLookWait):
		}
	}
}

// postActive says that the step is active, unless the client has yet to confirm so much that more would only pile up.
func (r *relay) postActive() {
	r.mu.Lock()
	full := r.size >= outputWindow
	r.mu.Unlock()
	if !full {
		r.post(&peer.RunResponse{Active: true})
	}
}
