package step

import (
	"sync"

	"github.com/quorate/quorate/rpc/peer"
)

// A step keeps replayWindow of its latest output for clients that may attach, and attachedWindow while one is attached. Both count
// as outputWindow does.
const replayWindow, attachedWindow = 128 << 10, 2 << 20

// history is what a step's tasks on this node have lately written, and how they have ended. Adding to it never waits for a reader:
// one that falls behind misses output, but no exit. Its zero value is empty.
type history struct {
	mu      sync.Mutex
	recent  []pastEvent
	size    int         // of recent
	exits   []pastEvent // those that have left recent
	added   uint64      // the number of the last event
	written uint64      // all the bytes of output so far
	readers int
	changed chan struct{} // nil unless some reader waits; closed at the next event
}

// pastEvent is an event, and how many bytes of output came before it.
type pastEvent struct {
	*peer.RunResponse
	offset uint64
}

func outputSize(event *peer.RunResponse) uint64 {
	return uint64(len(event.GetOutput()) + len(event.GetErrorOutput()))
}

// add takes a response for the step's client, and keeps it if it is of use to others.
func (h *history) add(response *peer.RunResponse) {
	event := &peer.RunResponse{
		Rank: response.GetRank(), Output: response.GetOutput(), ErrorOutput: response.GetErrorOutput(), Exit: response.GetExit(),
		Notice: response.GetNotice(),
	}
	if done := response.GetDone(); done != nil {
		event.Done = &peer.Done{Outcome: done.GetOutcome()}
	} else if outputSize(event) == 0 && event.Exit == nil && event.Notice == "" {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.added++
	event.Sequence = h.added
	h.recent = append(h.recent, pastEvent{event, h.written})
	h.size += cost(event)
	h.written += outputSize(event)
	h.trim()
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

func (h *history) trim() {
	window := replayWindow
	if h.readers > 0 {
		window = attachedWindow
	}
	for h.size > window {
		oldest := h.recent[0]
		if oldest.GetExit() != nil {
			h.exits = append(h.exits, oldest)
		}
		h.size -= cost(oldest.RunResponse)
		h.recent[0], h.recent = pastEvent{}, h.recent[1:]
	}
}

// countReaders adds to the number of readers.
func (h *history) countReaders(change int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readers += change
	h.trim()
}

// after returns the first event that is kept after the one of this number. If there is none, it returns a channel that is closed
// at the next.
func (h *history) after(number uint64) (pastEvent, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if number >= h.added {
		if h.changed == nil {
			h.changed = make(chan struct{})
		}
		return pastEvent{}, h.changed
	}
	if later := h.added - number; later <= uint64(len(h.recent)) {
		return h.recent[uint64(len(h.recent))-later], nil
	}
	for _, exit := range h.exits {
		if exit.GetSequence() > number {
			return exit, nil
		}
	}
	return h.recent[0], nil
}
