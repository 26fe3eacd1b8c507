package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/parts"
)

// statusWait is how long one controller has to answer GetStatus before the next is asked as well.
const statusWait = time.Second

// anyStream describes a call that streams both ways. Every other kind of call is a special case of that.
var anyStream = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

// passedOn are the options of a call that is passed on. gRPC keeps no copy of its requests, since the caller repeats it.
var passedOn = []grpc.CallOption{grpc.ForceCodecV2(rawCodec{}), grpc.MaxRetryRPCBufferSize(0)}

// proxy passes a local call on to the controllers. Of the caller's metadata, only whether it joins parts goes with it. Its
// deadline and its cancellation do too.
func (l *Link) proxy(method string, caller auth.Caller, local *countedStream) error {
	ctx := auth.WithCaller(parts.PassOn(local.Context()), caller)
	if method == rpc.ClusterService_GetStatus_FullMethodName {
		return l.askAny(ctx, method, local)
	}

	way, err := l.routeForCall(ctx)
	if err != nil {
		return rpc.MarkNothingDone(err)
	}
	ctx, cancel := way.bind(ctx)
	defer cancel()
	remote, err := way.conn.NewStream(ctx, anyStream, method, passedOn...)
	if err != nil {
		return rpc.MarkNothingDone(err)
	}
	go func() {
		if copyRequests(remote, local) != nil {
			cancel()
		}
	}()
	return copyResponses(local, remote)
}

// copyRequests fails only if the local side does. A remote failure is for copyResponses to find.
func copyRequests(remote grpc.ClientStream, local *countedStream) error {
	for {
		request, err := local.next()
		if errors.Is(err, io.EOF) {
			return remote.CloseSend()
		} else if err != nil {
			return err
		}
		if err := remote.SendMsg(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func copyResponses(local *countedStream, remote grpc.ClientStream) error {
	for {
		var response mem.BufferSlice
		if err := remote.RecvMsg(&response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := local.answer(response); err != nil {
			return err
		}
	}
}

// askAny serves a read that needs no leader. It asks the controllers in turn, moving on when one fails
// or is slow, and passes on the first answer.
func (l *Link) askAny(ctx context.Context, method string, local *countedStream) error {
	request := local.first.Materialize()
	type answer struct {
		response []byte
		err      error
	}
	routes := l.reachable()
	answers := make(chan answer, len(routes))
	ask := func(way *route) {
		ctx, cancel := way.bind(ctx)
		defer cancel()
		var a answer
		a.err = way.conn.Invoke(ctx, method, &request, &a.response, grpc.ForceCodecV2(rawCodec{}))
		answers <- a
	}

	err := status.Errorf(codes.Unavailable, "none of the %d controllers can be reached", l.size())
	for asked, failed := 0, 0; failed < len(routes); {
		var slow <-chan time.Time
		if asked < len(routes) {
			go ask(routes[asked])
			asked++
			slow = time.After(statusWait)
		}
		select {
		case <-slow:
		case a := <-answers:
			if a.err == nil {
				return local.answer(mem.BufferSlice{mem.SliceBuffer(a.response)})
			}
			err = a.err
			failed++
		}
	}
	return err
}

// rawCodec moves encoded messages without looking inside. A *mem.BufferSlice holds gRPC's own buffers, so
// nothing is copied, and it can be sent only once. A *[]byte can be kept.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(message any) (mem.BufferSlice, error) {
	switch encoded := message.(type) {
	case *mem.BufferSlice:
		return *encoded, nil
	case *[]byte:
		return mem.BufferSlice{mem.SliceBuffer(*encoded)}, nil
	}
	return nil, fmt.Errorf("a %T is not an encoded message", message)
}

func (rawCodec) Unmarshal(data mem.BufferSlice, message any) error {
	switch encoded := message.(type) {
	case *mem.BufferSlice:
		data.Ref()
		*encoded = data
	case *[]byte:
		*encoded = data.Materialize()
	default:
		return fmt.Errorf("a %T is not an encoded message", message)
	}
	return nil
}
