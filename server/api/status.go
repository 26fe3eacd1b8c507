package api

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

// describeTimeout is how long a controller has to answer before it shows as unreachable.
const describeTimeout = 600 * time.Millisecond

// GetStatus implements rpc.ClusterServiceServer, on whichever controller is asked.
func (s *Server) GetStatus(ctx context.Context, _ *rpc.GetStatusRequest) (*rpc.GetStatusResponse, error) {
	controllers := s.describeAll(ctx)
	view, _ := s.replica.State()
	response := &rpc.GetStatusResponse{
		Cluster: view.Config().GetName(), ClusterVersion: view.ClusterVersion(), Controllers: controllers,
		Nodes: uint32(len(view.Layout().Machines)),
	}
	response.PendingJobs, response.RunningJobs = view.JobCounts()
	for node := range view.Nodes() {
		if node.InService() {
			response.NodesInService++
		}
	}

	var front uint64
	for _, controller := range controllers {
		front = max(front, controller.AppliedIndex)
	}
	leader := s.replica.Progress().Leader
	for _, controller := range controllers {
		if !controller.Reachable {
			continue
		}
		controller.Lag = front - controller.AppliedIndex
		if controller.Name == leader {
			response.Leader = leader
		}
	}
	return response, nil
}

func (s *Server) describeAll(ctx context.Context) []*rpc.Controller {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	rows := make([]*rpc.Controller, len(s.settings.Controllers))
	var asking sync.WaitGroup
	for i, controller := range s.settings.Controllers {
		asking.Go(func() {
			rows[i] = new(rpc.Controller)
			if controller.Name == s.settings.Name {
				rows[i] = s.describeSelf()
			} else if reply, err := peer.NewControllerServiceClient(s.link.Conn(controller.Address)).Describe(ctx, new(peer.DescribeRequest)); err == nil {
				rows[i] = reply.Controller
			}
			rows[i].Name, rows[i].Address, rows[i].RemoteAddress = controller.Name, controller.Address, peer.RemoteAddress(controller.Address)
		})
	}
	asking.Wait()
	return rows
}

func (s *Server) describeSelf() *rpc.Controller {
	view, _ := s.replica.State()
	progress := s.replica.Progress()
	return &rpc.Controller{
		Name: s.settings.Name, Reachable: true, Version: release.Version, Term: progress.Term,
		HistoryIndex: s.history.Index(), AppliedIndex: view.Index(), SnapshotIndex: progress.SnapshotIndex, Uptime: durationpb.New(time.Since(s.started)),
	}
}

// Describe implements peer.ControllerServiceServer.
func (s *Server) Describe(context.Context, *peer.DescribeRequest) (*peer.DescribeResponse, error) {
	return &peer.DescribeResponse{Controller: s.describeSelf()}, nil
}

// WatchLeader implements peer.ControllerServiceServer.
func (s *Server) WatchLeader(_ *peer.WatchLeaderRequest, stream peer.ControllerService_WatchLeaderServer) error {
	for {
		standing, changed := s.replica.Standing()
		response := &peer.WatchLeaderResponse{Following: standing.Following}
		if standing.Term != nil {
			response.LeadingTerm = standing.Term.Number
		}
		if err := stream.Send(response); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return nil
		}
	}
}
