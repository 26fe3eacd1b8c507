package membership

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// joinRetryTime is long enough for a controller to start, or for an election.
	joinRetryTime = 15 * time.Second
	joinTimeout   = 10 * time.Second
	joinPause     = 200 * time.Millisecond
)

// Join asks the cluster that a token is for to admit this host, and writes its keys into a directory.
// The token is shown only to a controller that has proved to be of that cluster.
func Join(ctx context.Context, request *peer.JoinRequest, keysDir string) (*peer.JoinResponse, error) {
	invitation, err := auth.ReadInvitation(request.Token)
	if err != nil {
		return nil, err
	}
	hostKey, err := auth.NewHostKey()
	if err != nil {
		return nil, err
	}
	request.PublicKey = hostKey.PublicKey
	for giveUp := time.Now().Add(joinRetryTime); ; time.Sleep(joinPause) {
		var causes []string
		wrongCluster := 0
		for _, address := range invitation.Controllers {
			joined, err := ask(ctx, invitation, peer.RemoteAddress(address), request)
			if err == nil {
				return joined, hostKey.Save(keysDir, joined.Grant)
			}
			if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
				return nil, err
			}
			cause := status.Convert(err).Message()
			if strings.Contains(cause, auth.ErrWrongCluster.Error()) { // gRPC keeps only the text of a handshake's error
				cause, wrongCluster = auth.ErrWrongCluster.Error(), wrongCluster+1
			}
			causes = append(causes, fmt.Sprintf("%s: %s", peer.RemoteAddress(address), cause))
		}
		if wrongCluster == len(causes) || time.Now().After(giveUp) {
			return nil, errors.New("no controller admits this host:\n  " + strings.Join(causes, "\n  "))
		}
	}
}

func ask(ctx context.Context, invitation *auth.Invitation, address string, request *peer.JoinRequest) (*peer.JoinResponse, error) {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(invitation.TLS())), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	return peer.NewJoinServiceClient(conn).Join(ctx, request)
}
