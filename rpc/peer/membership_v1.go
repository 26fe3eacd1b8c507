package peer

import (
	"context"

	"google.golang.org/grpc"
)

// Releases of cluster version 1 know DaemonService.Sync by these names. The messages are the same on the wire.
const syncServiceV1, syncMethodV1 = "quorate.peer.v1.UpkeepService", "Attend"

// RegisterDaemonServiceServerV1 serves Sync under the name that daemons of cluster version 1 call. A finalized
// cluster needs it too, because the call's error is how such a daemon learns that it is too old.
func RegisterDaemonServiceServerV1(server grpc.ServiceRegistrar, service DaemonServiceServer) {
	sync := DaemonService_ServiceDesc.Streams[0]
	sync.StreamName = syncMethodV1
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: syncServiceV1, HandlerType: DaemonService_ServiceDesc.HandlerType, Streams: []grpc.StreamDesc{sync},
	}, service)
}

// NewDaemonServiceClientV1 returns a client for a leader of cluster version 1, which answers Sync with UNIMPLEMENTED.
func NewDaemonServiceClientV1(conn grpc.ClientConnInterface) DaemonServiceClient {
	return NewDaemonServiceClient(syncConnV1{conn})
}

// syncConnV1 opens every stream under version 1's name for Sync.
type syncConnV1 struct{ grpc.ClientConnInterface }

func (c syncConnV1) NewStream(ctx context.Context, desc *grpc.StreamDesc, _ string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.ClientConnInterface.NewStream(ctx, desc, "/"+syncServiceV1+"/"+syncMethodV1, options...)
}
