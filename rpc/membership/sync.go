package membership

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

// These errors end a daemon on the leader's order, and are not failures.
var (
	// ErrRestart means that the daemon is to close everything and call Restart.
	ErrRestart = errors.New("the leader asked for a restart")
	// ErrRemoved means that the daemon is a controller that has been removed.
	ErrRemoved = errors.New("this controller has been removed from the cluster")
)

const shortestPause, longestPause = 20 * time.Millisecond, time.Second

type syncer struct {
	creds    *auth.Credentials
	link     *peer.Link
	log      *slog.Logger
	instance string
	started  *timestamppb.Timestamp
}

// Sync keeps a stream to the leader and acts on its responses until ctx ends, and then returns nil. It returns an
// error if the daemon must end.
func Sync(ctx context.Context, creds *auth.Credentials, link *peer.Link, log *slog.Logger) error {
	s := &syncer{creds: creds, link: link, log: log, instance: rand.Text(), started: timestamppb.Now()}
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		begun := time.Now()
		err := s.syncOnce(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrRestart), errors.Is(err, ErrRemoved):
			return err
		case status.Code(err) == codes.FailedPrecondition:
			return fmt.Errorf("the cluster turned this daemon away: %s", status.Convert(err).Message())
		default:
			log.Debug("lost the stream to the leader", "error", err)
		}
		if time.Since(begun) > longestPause {
			pause = shortestPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (s *syncer) syncOnce(ctx context.Context) error {
	conn, ctx, done, err := s.link.Leader(ctx)
	if err != nil {
		return err
	}
	defer done()
	err = s.exchange(ctx, peer.NewDaemonServiceClient(conn))
	if status.Code(err) == codes.Unimplemented {
		return s.exchange(ctx, peer.NewDaemonServiceClientV1(conn))
	}
	return err
}

// exchange opens a stream, reports the daemon's state, and reports it again after acting on each response.
func (s *syncer) exchange(ctx context.Context, leader peer.DaemonServiceClient) error {
	stream, err := leader.Sync(ctx)
	if err != nil {
		return err
	}
	response := new(peer.SyncResponse)
	for {
		_ = stream.Send(s.apply(ctx, response)) // if it fails, Recv returns the cause
		response, err = stream.Recv()
		switch {
		case err != nil:
			return err
		case response.Removed:
			return ErrRemoved
		case response.Restart:
			return ErrRestart
		}
	}
}

// apply acts on a response, and returns the daemon's state afterwards.
func (s *syncer) apply(ctx context.Context, response *peer.SyncResponse) *peer.SyncRequest {
	if bundle := response.TrustBundle; bundle != nil {
		if err := errors.Join(s.creds.SetTrustBundle(bundle), s.link.SetControllers(bundle.Controllers)); err != nil {
			s.log.Error("cannot keep the trust bundle", "error", err)
		}
	}
	if response.Certificate != nil {
		if err := s.creds.Renew(response.Certificate); err != nil {
			s.log.Error("the certificate will expire", "at", s.creds.Expiry(), "error", err)
		} else {
			s.log.Info("renewed the certificate", "until", s.creds.Expiry())
		}
	}
	daemon := &rpc.Daemon{
		Instance: s.instance, Running: release.Program(), StartTime: s.started, CertificateExpireTime: timestamppb.New(s.creds.Expiry()),
	}
	if response.Inspection != 0 {
		var err error
		daemon.Installed, err = inspect(ctx)
		if err != nil {
			daemon.InspectionError = err.Error()
		}
	}
	return &peer.SyncRequest{Daemon: daemon, TrustRevision: s.creds.TrustBundle().Revision, Inspection: response.Inspection}
}
