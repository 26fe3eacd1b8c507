package peer

import (
	"context"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/quota"
)

// StepRoute finds the server of a job's steps, and returns the context to call it with.
type StepRoute func(ctx context.Context, caller auth.Caller, job uint64) (context.Context, *grpc.ClientConn, error)

// ProcessLister answers ListProcesses, which is about no one job.
type ProcessLister func(ctx context.Context, caller auth.Caller, request *ListProcessesRequest) (*ListProcessesResponse, error)

// ServeSteps takes calls to StepService from the cluster's hosts and passes them on, half-closes
// included, until ctx ends.
func ServeSteps(ctx context.Context, listener *quota.Listener, creds *auth.Credentials, users *quota.Users, route StepRoute, list ProcessLister) error {
	server := grpc.NewServer(append(ServerOptions(),
		ServerTLS(creds.ServerTLS(auth.RoleController, auth.RoleNode, auth.RoleLogin)),
		grpc.ForceServerCodecV2(rawCodec{}),
		grpc.UnknownServiceHandler(func(_ any, incoming grpc.ServerStream) error {
			err := passStepCall(incoming, users, route, list)
			if err != nil && ctx.Err() != nil {
				return errStopping
			}
			return err
		}),
	)...)
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	err := server.Serve(listener)
	if ctx.Err() == nil {
		return err
	}
	return nil
}

func passStepCall(incoming grpc.ServerStream, users *quota.Users, route StepRoute, list ProcessLister) error {
	ctx := incoming.Context()
	method, _ := grpc.MethodFromServerStream(incoming)
	if !strings.HasPrefix(method, stepPrefix) {
		return status.Errorf(codes.Unimplemented, "a node does not serve %q", method)
	}
	caller, err := auth.CallerOf(ctx)
	if err != nil {
		return err
	}
	job, err := strconv.ParseUint(strings.Join(metadata.ValueFromIncomingContext(ctx, JobKey), ","), 10, 64)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "the metadata %s must hold one job's id", JobKey)
	}
	return passCounted(users, quota.User{UID: caller.UID}, incoming, func(incoming *countedStream) error {
		if method == StepService_ListProcesses_FullMethodName {
			return answerListProcesses(caller, incoming, list)
		}
		ctx, conn, err := route(ctx, caller, job)
		if err != nil {
			return err
		}
		return passToKeeper(ctx, conn, method, incoming)
	})
}

func answerListProcesses(caller auth.Caller, incoming *countedStream, list ProcessLister) error {
	encoded, err := incoming.next()
	if err != nil {
		return err
	}
	defer encoded.Free()
	request := new(ListProcessesRequest)
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded.Materialize(), request); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	response, err := list(incoming.Context(), caller, request)
	if err != nil {
		return err
	}
	answer, err := proto.Marshal(response)
	if err != nil {
		return err
	}
	return incoming.answer(mem.BufferSlice{mem.SliceBuffer(answer)})
}

func passToKeeper(ctx context.Context, keeper *grpc.ClientConn, method string, incoming *countedStream) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outgoing, err := keeper.NewStream(ctx, anyStream, method, passedOn...)
	if err == nil {
		go func() {
			if copyRequests(outgoing, incoming) != nil {
				cancel()
			}
		}()
		err = copyResponses(incoming, outgoing)
	}
	if status.Code(err) == codes.Canceled {
		return status.Error(codes.Unavailable, "the job's keeper has gone")
	}
	return err
}
