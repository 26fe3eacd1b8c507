package api

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/quota"
)

// Two bytes of a request can make a struct of hundreds. So a request stays encoded, as the unknown fields
// of an empty message, until its caller has been admitted and its entries have been counted.

type encodedKey struct{}

func encodedOf(ctx context.Context) *emptypb.Empty { return ctx.Value(encodedKey{}).(*emptypb.Empty) }

// undecoded registers services whose unary requests come to the gate blank, with encodedOf for content.
type undecoded struct{ server grpc.ServiceRegistrar }

func (u undecoded) RegisterService(desc *grpc.ServiceDesc, implementation any) {
	service := *desc
	service.Methods = slices.Clone(desc.Methods)
	for i, method := range desc.Methods {
		service.Methods[i].Handler = func(server any, ctx context.Context, receive func(any) error, gate grpc.UnaryServerInterceptor) (any, error) {
			encoded := new(emptypb.Empty)
			if err := receive(encoded); err != nil {
				return nil, err
			}
			return method.Handler(server, context.WithValue(ctx, encodedKey{}, encoded), func(any) error { return nil }, gate)
		}
	}
	u.server.RegisterService(&service, implementation)
}

func (s *admittedStream) RecvMsg(request any) error {
	encoded := new(emptypb.Empty)
	if err := s.receive(encoded); err != nil {
		return err
	}
	message := request.(proto.Message)
	if failure := decode(encoded, message); failure != nil {
		return failure.Err()
	}
	c := callOf(s.ctx)
	if c.term == nil || c.digest != 0 { // the leader knows a stream by its first message
		return nil
	}
	return c.checkRepeat(message)
}

func decode(encoded *emptypb.Empty, request proto.Message) *rpc.Failure {
	wire := encoded.ProtoReflect().GetUnknown()
	if len(wire) > limits.Entries {
		if entries, packed := quota.CountEntries(wire, request.ProtoReflect().Descriptor()); entries+packed > limits.Entries {
			return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "a request may hold at most %d messages and entries of lists", limits.Entries)
		}
	}
	if err := proto.Unmarshal(wire, request); err != nil {
		return invalid.Refuse("", "the request cannot be decoded: %v", err)
	}
	return nil
}
