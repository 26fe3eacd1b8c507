package api

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	// forwardedKey marks a call that has been forwarded, and so must not be again.
	forwardedKey = "quorate-forwarded"
	// leaderWait is how long a call that is to be forwarded waits out an election.
	leaderWait = 2 * time.Second
)

// Gate lets a public call through to its handler on the leader, with the caller in its context.
func (s *Server) Gate(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	message, ok := request.(proto.Message)
	if !ok || !strings.HasPrefix(info.FullMethod, "/quorate.v1.") {
		return handler(ctx, request)
	}
	vouched, err := auth.CallerOf(ctx)
	if err != nil {
		return nil, err
	}
	if info.FullMethod == rpc.ClusterService_GetStatus_FullMethodName {
		return handler(ctx, request)
	}
	standing, _ := s.replica.Standing()
	if standing.Term == nil {
		return s.forward(ctx, vouched, info.FullMethod, message)
	}

	if err := checkEnvelope(message).Err(); err != nil {
		return nil, err
	}
	c, err := s.identify(ctx, standing.Term, vouched)
	if err != nil {
		return nil, err
	}
	s.Statistics.calls.Add(1)
	defer s.Statistics.calls.Add(-1)
	return handler(context.WithValue(ctx, callKey{}, c), request)
}

// forward passes a call to the leader. The reply comes back as the unknown fields of an empty
// message, which are sent on byte for byte.
func (s *Server) forward(ctx context.Context, vouched auth.Caller, method string, request proto.Message) (proto.Message, error) {
	if len(metadata.ValueFromIncomingContext(ctx, forwardedKey)) > 0 {
		return nil, status.Error(codes.Unavailable, "this controller does not lead")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	patience := time.AfterFunc(leaderWait, cancel)
	conn, ctx, done, err := s.link.Leader(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if !patience.Stop() {
		return nil, status.Error(codes.Unavailable, "there is no leader")
	}
	ctx = metadata.AppendToOutgoingContext(auth.Vouch(ctx, vouched), forwardedKey, "1")
	reply := new(emptypb.Empty)
	return reply, conn.Invoke(ctx, method, request, reply)
}

// checkEnvelope checks what all requests have in common.
func checkEnvelope(request proto.Message) *rpc.Failure {
	if r, ok := request.(interface{ GetRequestId() string }); ok && len(r.GetRequestId()) > limits.RequestID {
		return tooLarge("request_id", "the request id", limits.RequestID)
	}
	if name := withUnknownFields(request.ProtoReflect()); name != "" {
		return invalid.Refuse("", "%s has a field that this cluster's release of Quorate does not know", name)
	}
	return nil
}

// withUnknownFields names a message within m that has fields from a newer release, or returns "".
// Ignoring those would drop an option silently, and logging them would let controllers disagree.
func withUnknownFields(m protoreflect.Message) (name protoreflect.FullName) {
	if len(m.GetUnknown()) > 0 {
		return m.Descriptor().FullName()
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := 0; i < value.List().Len() && name == ""; i++ {
				name = withUnknownFields(value.List().Get(i).Message())
			}
		default:
			name = withUnknownFields(value.Message())
		}
		return name == ""
	})
	return name
}
