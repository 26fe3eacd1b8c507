package step

import (
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// orderWait is how long a call waits for the agent's order for its job, which comes by another socket.
	orderWait = 3 * time.Second
	// stopWait is how long a keeper that is about to exit lets clients fetch their last messages.
	stopWait = 5 * time.Second
)

// Server serves StepService for the attempts of one keeper.
type Server struct {
	grpc *grpc.Server

	mu    sync.Mutex
	sets  map[uint64]*Set // of each job's latest attempt
	added chan struct{}   // closed and replaced at each Add
}

// Serve serves in the background until Stop. It trusts the callers that are named in the metadata, so only the agent may
// be able to reach the listener.
func Serve(listener net.Listener) *Server {
	s := &Server{grpc: grpc.NewServer(grpc.MaxRecvMsgSize(limits.Message)), sets: map[uint64]*Set{}, added: make(chan struct{})}
	peer.RegisterStepServiceServer(s.grpc, service{server: s})
	go func() { _ = s.grpc.Serve(listener) }() // It retries when descriptors run out, and returns only at Stop.
	return s
}

// Stop returns when every call has ended, or has been cut off after stopWait.
func (s *Server) Stop() {
	defer time.AfterFunc(stopWait, s.grpc.Stop).Stop()
	s.grpc.GracefulStop()
}

// Add lets calls reach an attempt's steps, in place of those of any earlier attempt of its job.
func (s *Server) Add(set *Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sets[set.attempt.Key.Job] = set
	close(s.added)
	s.added = make(chan struct{})
}

// Remove forgets an attempt.
func (s *Server) Remove(key wire.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if set := s.sets[key.Job]; set != nil && set.attempt.Key == key {
		delete(s.sets, key.Job)
	}
}

// find returns nil if the job has not been added within orderWait.
func (s *Server) find(job uint64) *Set {
	overdue := time.After(orderWait)
	for {
		s.mu.Lock()
		set, added := s.sets[job], s.added
		s.mu.Unlock()
		if set != nil {
			return set
		}
		select {
		case <-added:
		case <-overdue:
			return nil
		}
	}
}
