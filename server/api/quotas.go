package api

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

// reflectionStreams is how many streams one of reflection counts as. Its later requests are read without waiting for room.
const reflectionStreams = 8

type claimKey struct{}

// begin counts a call against its user, before any of its request is read. The context that it returns has the call and the claim.
func (s *Server) begin(ctx context.Context, streams int) (context.Context, error) {
	claim, err := s.claimOf(ctx)
	if err != nil {
		return nil, err
	}
	user := s.quotaUser(claim.caller)
	if _, err := auth.HostOf(ctx); err != nil { // The connection is the user's own.
		view, _ := s.replica.State()
		if err := claim.checkRevocation(view); err != nil {
			return nil, err
		}
		if err := s.quotas.Connect(quota.ConnOf(ctx), user); err != nil {
			return nil, err
		}
	}
	call, err := s.quotas.BeginStream(ctx, user, streams)
	if err != nil {
		return nil, err
	}
	return context.WithValue(call.Context(ctx), claimKey{}, claim), nil
}

func (s *Server) beginUnary(ctx context.Context) (context.Context, error) { return s.begin(ctx, 0) }

// beginJoin counts a call against the address that it comes from, since its token is in its request.
func (s *Server) beginJoin(ctx context.Context) (context.Context, error) {
	call, err := s.quotas.Begin(ctx, quota.ConnOf(ctx).Stranger())
	if err != nil {
		return nil, err
	}
	return call.Context(ctx), nil
}

// quotaUser believes a compute node only about users who have a job there, so that no node can use up another user's quota.
// Its other users count together, and its root apart from them.
func (s *Server) quotaUser(caller auth.Caller) quota.User {
	if caller.Via.Role == auth.RoleNode {
		if view, _ := s.replica.State(); caller.UID == 0 || jobOwnerOn(view, caller.Via.Name, caller.UID) == nil {
			return quota.User{Host: caller.Via.Name, Root: caller.UID == 0}
		}
	}
	return quota.User{UID: caller.UID}
}

// counted registers services whose unary calls are held to their users' quotas.
type counted struct {
	server grpc.ServiceRegistrar
	begin  func(context.Context) (context.Context, error)
}

func (c counted) RegisterService(desc *grpc.ServiceDesc, implementation any) {
	service := *desc
	service.Methods = slices.Clone(desc.Methods)
	for i, method := range desc.Methods {
		service.Methods[i].Handler = func(server any, ctx context.Context, receive func(any) error, gate grpc.UnaryServerInterceptor) (any, error) {
			ctx, err := c.begin(ctx)
			if err != nil {
				return nil, err
			}
			defer quota.CallOf(ctx).End()
			response, err := method.Handler(server, ctx, func(request any) error { return receiveCounted(ctx, receive, request) }, gate)
			if err != nil {
				return nil, peer.ShortenError(err)
			}
			return encodeCounted(ctx, response)
		}
	}
	c.server.RegisterService(&service, implementation)
}

func receiveCounted(ctx context.Context, receive func(any) error, request any) error {
	return quota.CallOf(ctx).Receive(ctx, func() (int, error) {
		err := receive(request)
		return proto.Size(request.(proto.Message)), err
	})
}

func encodeCounted(ctx context.Context, response any) (*mem.BufferSlice, error) {
	encoded, err := codec.Marshal(response)
	if err == nil {
		encoded, err = quota.CallOf(ctx).Answer(encoded)
	}
	return &encoded, err
}

// receive reads a request. The first waits for room, and then for a turn that lasts until the first answer.
func (s *admittedStream) receive(request any) error {
	if s.begun {
		return s.ServerStream.RecvMsg(request)
	}
	s.begun = true
	if err := receiveCounted(s.ctx, s.ServerStream.RecvMsg, request); err != nil {
		return err
	}
	return takeTurn(s.ctx, callOf(s.ctx).method, false)
}

func (s *admittedStream) SendMsg(response any) error {
	encoded, err := encodeCounted(s.ctx, response)
	quota.CallOf(s.ctx).EndTurn()
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(encoded)
}

// codec is gRPC's own for protobuf, except that it also sends what is encoded already.
var codec = encodedOrProto{encoding.GetCodecV2(protocodec.Name)}

type encodedOrProto struct{ encoding.CodecV2 }

func (c encodedOrProto) Marshal(message any) (mem.BufferSlice, error) {
	if encoded, ok := message.(*mem.BufferSlice); ok {
		return *encoded, nil
	}
	return c.CodecV2.Marshal(message)
}
