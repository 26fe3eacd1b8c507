package step

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

const (
	// orderWait is how long a call waits for the agent's order for its job, which comes by another socket.
	orderWait = 3 * time.Second
	// stopWait is how long a keeper that is about to exit lets clients fetch their last messages.
	stopWait = 5 * time.Second
)

// Server serves StepService for the attempts of one keeper.
type Server struct {
	grpc   *grpc.Server
	shares shares

	mu    sync.Mutex
	sets  map[uint64]*Set // of each job's latest attempt
	added chan struct{}   // closed and replaced at each Add
}

// Serve serves in the background until Stop. It trusts the callers that are named in the metadata, so only the agent may
// be able to reach the listener.
func Serve(listener net.Listener) *Server {
	s := &Server{sets: map[uint64]*Set{}, added: make(chan struct{})}
	s.grpc = grpc.NewServer(grpc.MaxRecvMsgSize(limits.Message), grpc.ForceServerCodecV2(boundedCodec{encoding.GetCodecV2(protocodec.Name)}),
		// A stream that waits for a task or a file holds its whole window, which gRPC would let grow to 16 MiB.
		grpc.StaticStreamWindowSize(peer.UserWindow), grpc.StaticConnWindowSize(limits.Window),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			response, err := handle(ctx, request)
			return response, peer.ShortenError(err)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			return peer.ShortenError(handle(server, stream))
		}))
	peer.RegisterStepServiceServer(s.grpc, service{server: s})
	go func() { _ = s.grpc.Serve(listener) }() // It retries when descriptors run out, and returns only at Stop.
	return s
}

// boundedCodec refuses a request that would decode to far more than its size.
type boundedCodec struct{ encoding.CodecV2 }

func (c boundedCodec) Unmarshal(data mem.BufferSlice, request any) error {
	if data.Len() > limits.Entries {
		entries, _ := quota.CountEntries(data.Materialize(), request.(proto.Message).ProtoReflect().Descriptor())
		if entries > limits.Entries {
			return fmt.Errorf("a request may hold at most %d messages and entries of lists", limits.Entries)
		}
	}
	return c.CodecV2.Unmarshal(data, request)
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
	s.sets[set.attempt.Key.Job], set.shares = set, &s.shares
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
