package srun

import (
	"os"
	"syscall"
	"time"

	"github.com/quorate/quorate/rpc/peer"
)

func (h *hub) onSignal(received os.Signal) {
	number, _ := received.(syscall.Signal)
	switch number {
	case syscall.SIGWINCH:
		if h.terminal != nil {
			h.broadcast(&peer.RunRequest{Resize: h.terminal.size()})
		}
	case syscall.SIGINT:
		h.onInterrupt()
	case syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT:
		if h.jobID != 0 {
			// When a job is cancelled, an srun in its script gets SIGTERM too. It must not kill the tasks before their
			// kill_wait is over.
			h.terminate()
		} else if !h.killed {
			h.force()
		}
	default:
		h.broadcast(&peer.RunRequest{Signal: uint32(number)})
	}
}

// onInterrupt handles Ctrl-C as Slurm does. The first does nothing to the tasks, a second within a second is passed on
// to them, and a third kills them.
func (h *hub) onInterrupt() {
	soon := time.Since(h.lastInterrupt) < time.Second
	h.lastInterrupt = time.Now()
	switch {
	case h.killed:
		// Some node does not answer. It ends its tasks by itself once srun has gone.
		h.fail(&peer.Exit{Signal: uint32(syscall.SIGKILL)})
		h.abandon()
	case h.quitOnInterrupt || soon && h.interrupted:
		h.force()
	case h.interrupt || soon:
		h.interrupted = true
		h.say("srun: sending Ctrl-C to StepId=" + h.name)
		h.broadcast(&peer.RunRequest{Signal: uint32(syscall.SIGINT)})
	default:
		h.interrupted = false
		h.say("srun: interrupt (one more within 1 sec to abort)")
	}
}

func (h *hub) force() {
	h.say("srun: forcing job termination")
	h.kill()
}
