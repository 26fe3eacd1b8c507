package keeper

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// releaseWait is how long the client of an allocation that is being ended has for its exit status, once
// the steps on the first node have gone.
const releaseWait = 2 * time.Second

// hold stands in for the script of an allocation: the job lasts as long as its client.
type hold struct {
	client   func() *presence // is waited for from the first call
	released chan struct{}
	once     sync.Once
	exit     *peer.Exit // set before released is closed

	ending  chan struct{}
	outcome rpc.JobState // set before ending is closed
	over    chan struct{}
}

func newHold() *hold {
	return &hold{
		client:   sync.OnceValue(newPresence),
		released: make(chan struct{}), ending: make(chan struct{}), over: make(chan struct{}),
	}
}

func (h *hold) release(exit *peer.Exit) {
	h.once.Do(func() {
		h.exit = exit
		close(h.released)
	})
}

// runAllocation is runScript for a job that has none.
func (a *attempt) runAllocation() error {
	launch, h, begun := a.plan.GetLaunch(), a.hold, time.Now()
	if _, err := a.persona(launch.GetOwner(), 0); err != nil {
		return err
	}
	if err := a.permit(); err != nil {
		return err
	}
	detached := launch.GetSpec().GetDetached()
	if !detached {
		go func() {
			select {
			case <-h.client().gone:
				h.release(&peer.Exit{Signal: uint32(unix.SIGKILL)})
			case <-h.over:
			}
		}()
	}
	a.started.Store(&begun)
	a.result.Ran = true
	a.steps.open()
	a.announce(peer.Phase_PHASE_RUNNING)

	ending, err := a.supervise(h.released)
	if ending != peer.Ending_ENDING_UNSPECIFIED {
		h.outcome = a.outcomeOf(ending)
		close(h.ending)
		a.awaitAll(a.plan.GetKillWait().AsDuration(), a.steps.terminate(h.outcome))
		if !detached {
			a.awaitAll(releaseWait, h.released)
		}
	}
	a.result.RunTime = durationpb.New(time.Since(begun))
	<-a.steps.kill()
	h.release(&peer.Exit{})
	a.result.ExitCode, a.result.ExitSignal = h.exit.GetCode(), h.exit.GetSignal()
	if err != nil {
		return err
	}
	return a.memoryEnding(cgroup.NotKilled, h.exit.GetCode()+h.exit.GetSignal() != 0)
}

func (a *attempt) serveHold(stream peer.StepService_HoldServer) error {
	h := a.hold
	ended := h.client().attend(func() error {
		for {
			request, err := stream.Recv()
			if err != nil {
				return err
			}
			if exit := request.GetRelease(); exit != nil {
				h.release(exit)
				return nil
			}
		}
	})
	for ready, ending := a.steps.opened, h.ending; ; {
		var response *peer.HoldResponse
		select {
		case <-ready:
			ready, response = nil, &peer.HoldResponse{Environment: a.plan.GetJobEnvironment()}
		case <-ending:
			ready, ending, response = nil, nil, &peer.HoldResponse{Ending: h.outcome}
		case <-h.over:
			return nil
		case err := <-ended:
			return err
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}
