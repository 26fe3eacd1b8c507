package step

import (
	"sync"
	"syscall"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// Hold stands in for the script of an allocation: the job lasts until its client releases it with an exit status.
type Hold struct {
	client   func() *client // made at the first call, from when the client has absenceWait to open a stream
	released chan struct{}
	once     sync.Once
	exit     *peer.Exit // set before released is closed

	ending  chan struct{}
	outcome rpc.JobState // set before ending is closed
	closed  chan struct{}

	messages chan string // from Notify
}

func newHold() *Hold {
	return &Hold{
		client:   sync.OnceValue(newClient),
		released: make(chan struct{}), ending: make(chan struct{}), closed: make(chan struct{}),
		messages: make(chan string, waitingMessages),
	}
}

// Release ends the hold unless it has ended already, and returns the exit status that counts, which is the first.
func (h *Hold) Release(exit *peer.Exit) *peer.Exit {
	h.once.Do(func() {
		h.exit = exit
		close(h.released)
	})
	return h.exit
}

// Released is closed when the hold has ended.
func (h *Hold) Released() <-chan struct{} { return h.released }

// ReleaseWhenClientGoes has the hold end as if by SIGKILL when its client has gone. It does not wait.
func (h *Hold) ReleaseWhenClientGoes() {
	go func() {
		select {
		case <-h.client().gone:
			h.Release(&peer.Exit{Signal: uint32(syscall.SIGKILL)})
		case <-h.closed:
		}
	}()
}

// AnnounceEnding tells the client why its job is being ended. It may be called once.
func (h *Hold) AnnounceEnding(outcome rpc.JobState) {
	h.outcome = outcome
	close(h.ending)
}

// Close ends the client's streams, which tells it that the attempt is over.
func (h *Hold) Close() { close(h.closed) }

// serve keeps one stream. It sends the job's variables once ready is closed.
func (h *Hold) serve(stream peer.StepService_HoldServer, ready <-chan struct{}, variables [][]byte) error {
	ended := h.client().track(func() error {
		for {
			request, err := stream.Recv()
			if err != nil {
				return err
			}
			if exit := request.GetRelease(); exit != nil {
				h.Release(exit)
				return nil
			}
		}
	})
	ending := h.ending
	var messages <-chan string // none comes before the variables
	for {
		var response *peer.HoldResponse
		select {
		case <-ready:
			ready, messages = nil, h.messages
			response = &peer.HoldResponse{Environment: variables}
		case <-ending:
			ready, ending = nil, nil
			response = &peer.HoldResponse{Ending: h.outcome}
		case text := <-messages:
			response = &peer.HoldResponse{Message: text}
		case <-h.closed:
			return nil
		case err := <-ended:
			return err
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}
