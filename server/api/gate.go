package api

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/parts"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/directory"
	"github.com/quorate/quorate/server/validate"
)

const (
	// The calls between daemons, which check the host themselves, and those of reflection and health.
	peerPrefix, standardPrefix = "/quorate.peer.", "/grpc."
	// adminPrefix begins the calls that all take an administrator.
	adminPrefix = "/quorate.v1.AdminService/"
	// forwardedKey marks a call that has been forwarded, and so must not be again.
	forwardedKey = "quorate-forwarded"
	// leaderWait is how long a watch waits out an election.
	leaderWait = 2 * time.Second
)

// claim is who a call says that it is from, by the word of a host or of a token.
type claim struct {
	caller auth.Caller
	token  *auth.Token
	bearer string
}

func (s *Server) claimOf(ctx context.Context) (claim, error) {
	bearer, given := auth.BearerOf(ctx)
	if _, err := auth.HostOf(ctx); err == nil && !given {
		caller, err := auth.CallerOf(ctx)
		return claim{caller: caller}, err
	}
	token, err := s.tokens.Verify(bearer)
	if err != nil {
		return claim{}, rpc.Problem_PROBLEM_INVALID_TOKEN.Refuse("", "%v", err).Err()
	}
	if token.SelfSigned {
		if err := s.resolveSelfSigned(ctx, token); err != nil {
			return claim{}, err
		}
	}
	return claim{caller: auth.Caller{UID: token.UID, GID: token.GID, HostOwner: token.HostOwner}, token: token, bearer: bearer}, nil
}

// passOn returns a context whose outgoing calls make the same claim.
func (c claim) passOn(ctx context.Context) context.Context {
	if c.token != nil {
		return auth.WithToken(ctx, c.bearer)
	}
	return auth.WithCaller(ctx, c.caller)
}

// gate lets a call through to its handler on the leader, decoded, and with the caller in its context.
func (s *Server) gate(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	message, ok := request.(proto.Message)
	if !ok || strings.HasPrefix(info.FullMethod, peerPrefix) {
		return handler(ctx, request)
	}
	claim := ctx.Value(claimKey{}).(claim)
	leadership, _ := s.replica.Leadership()
	local := info.FullMethod == rpc.ClusterService_GetStatus_FullMethodName || strings.HasPrefix(info.FullMethod, standardPrefix)
	if leadership.Term == nil && !local {
		return s.forward(ctx, claim, info.FullMethod, encodedOf(ctx))
	}

	_, writes := request.(change)
	c, err := s.admitCall(ctx, claim, info.FullMethod, writes)
	if err == nil {
		err = takeTurn(ctx, info.FullMethod, writes)
	}
	if err != nil {
		return nil, rpc.MarkNothingDone(err)
	}
	if failure := decode(encodedOf(ctx), message); failure != nil {
		return nil, failure.Err()
	}
	if failure := checkEnvelope(message); failure != nil {
		return nil, failure.Err()
	}
	c.term, c.request = termOf(leadership), message
	if err := c.checkRepeat(message); err != nil {
		return nil, err
	}
	s.Statistics.noteRequest(message)
	s.Statistics.calls.Add(1)
	defer s.Statistics.calls.Add(-1)
	defer s.Statistics.countCall(info.FullMethod, c.user, time.Now())
	response, err := handler(context.WithValue(ctx, callKey{}, c), request)
	if !c.proposed {
		err = rpc.MarkNothingDone(err)
	}
	return response, err
}

// streamGate admits a stream. Its call has a term only if this controller leads, and a handler that needs
// one forwards the stream itself.
func (s *Server) streamGate(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if strings.HasPrefix(info.FullMethod, peerPrefix) {
		return handler(server, stream)
	}
	streams := 1
	if strings.HasPrefix(info.FullMethod, standardPrefix) && info.IsClientStream {
		streams = reflectionStreams
	}
	ctx, err := s.begin(stream.Context(), streams)
	if err != nil {
		return err
	}
	defer quota.CallOf(ctx).End()
	leadership, _ := s.replica.Leadership()
	c, err := s.admitCall(ctx, ctx.Value(claimKey{}).(claim), info.FullMethod, false)
	if err != nil {
		return rpc.MarkNothingDone(err)
	}
	c.term = termOf(leadership)
	return peer.ShortenError(handler(server, &admittedStream{ServerStream: stream, ctx: context.WithValue(ctx, callKey{}, c)}))
}

type admittedStream struct {
	grpc.ServerStream
	ctx   context.Context
	begun bool // its first request has been read
}

func (s *admittedStream) Context() context.Context { return s.ctx }

func (s *Server) admitCall(ctx context.Context, claim claim, method string, writes bool) (*call, error) {
	view, _ := s.replica.State()
	namePatience := directory.BriefWait // reading needs no name, unless that decides what is hidden
	if writes || strings.HasPrefix(method, adminPrefix) || len(view.Config().GetPrivateData()) > 0 {
		namePatience = directory.FullWait
	}
	c, err := s.identify(ctx, view, claim, namePatience)
	if err != nil {
		return nil, err
	}
	// A read-only token gets nothing of AdminService either: a backup holds every user's scripts.
	c.method, c.joinsParts = method, parts.Accepted(ctx)
	administrative := strings.HasPrefix(method, adminPrefix)
	if administrative {
		err = c.needAdmin()
	}
	if err == nil && (administrative || writes) {
		err = c.needFullToken()
	}
	if err == nil {
		err = s.rates.admit(view.Config().GetRateLimit(), c, writes).Err()
	}
	return c, err
}

// forward passes a call to the leader. The reply comes back as the unknown fields of an empty
// message, which are sent on byte for byte.
func (s *Server) forward(ctx context.Context, claim claim, method string, request proto.Message) (proto.Message, error) {
	conn, ctx, done, err := s.toLeader(claim.passOn(ctx))
	if err != nil {
		return nil, err
	}
	defer done()
	reply := new(emptypb.Empty)
	var leader grpcpeer.Peer // gRPC fills it in only if the call had a connection to go out on
	err = conn.Invoke(ctx, method, request, reply, grpc.Peer(&leader))
	if leader.Addr == nil {
		err = rpc.MarkNothingDone(err)
	}
	return reply, err
}

// toLeader returns the connection to the leader, a context for passing an incoming call on to it, and a
// function to call when done.
func (s *Server) toLeader(ctx context.Context) (*grpc.ClientConn, context.Context, context.CancelFunc, error) {
	if len(metadata.ValueFromIncomingContext(ctx, forwardedKey)) > 0 {
		return nil, nil, nil, rpc.MarkNothingDone(status.Error(codes.Unavailable, "this controller does not lead"))
	}
	conn, ctx, done, err := s.link.LeaderForCall(ctx)
	if err != nil {
		return nil, nil, nil, rpc.MarkNothingDone(err)
	}
	return conn, metadata.AppendToOutgoingContext(parts.PassOn(ctx), forwardedKey, "1"), done, nil
}

// change is a request that changes something.
type change interface{ GetRequestId() string }

// checkEnvelope checks what all requests have in common.
func checkEnvelope(request proto.Message) *rpc.Failure {
	if r, ok := request.(change); ok && len(r.GetRequestId()) > limits.RequestID {
		return validate.TooLarge("request_id", "the request id", limits.RequestID)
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
