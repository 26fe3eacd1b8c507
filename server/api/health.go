package api

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/replica"
)

// health is the standard health service. A controller is serving while it leads or has a leader to
// forward to, and is not out of files.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	replica *replica.Replica
}

func answerFor(leadership replica.Leadership, service string) *grpc_health_v1.HealthCheckResponse {
	switch {
	case service != "" && !strings.HasPrefix(service, "quorate.v1."):
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVICE_UNKNOWN}
	case leadership.HasLeader() && quota.CheckFiles() == nil:
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}
	default:
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}
	}
}

func (h health) Check(_ context.Context, request *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	leadership, _ := h.replica.Leadership()
	answer := answerFor(leadership, request.Service)
	if answer.Status == grpc_health_v1.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Errorf(codes.NotFound, "there is no service %.64q", request.Service)
	}
	return answer, nil
}

func (h health) Watch(request *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	for {
		leadership, changed := h.replica.Leadership()
		if err := stream.Send(answerFor(leadership, request.Service)); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return nil
		}
	}
}
