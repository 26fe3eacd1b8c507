package upkeep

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

// The reasons for a daemon to end that are no fault.
var (
	// ErrRestart means that the daemon is to close everything and call Restart.
	ErrRestart = errors.New("the leader asked for a restart")
	// ErrDismissed means that the daemon is a controller that has been removed.
	ErrDismissed = errors.New("this controller has been removed from the cluster")
)

const shortestPause, longestPause = 20 * time.Millisecond, time.Second

type attendant struct {
	creds    *auth.Credentials
	link     *peer.Link
	log      *slog.Logger
	instance string
	started  *timestamppb.Timestamp
}

// Attend does as the leader says until ctx ends, and then returns nil. It returns an error if the
// daemon must end.
func Attend(ctx context.Context, creds *auth.Credentials, link *peer.Link, log *slog.Logger) error {
	a := &attendant{creds: creds, link: link, log: log, instance: rand.Text(), started: timestamppb.Now()}
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		begun := time.Now()
		switch err := a.attendOnce(ctx); {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrRestart), errors.Is(err, ErrDismissed):
			return err
		case status.Code(err) == codes.FailedPrecondition:
			return fmt.Errorf("the cluster turned this daemon away: %s", status.Convert(err).Message())
		default:
			log.Debug("stopped attending the leader", "error", err)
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

func (a *attendant) attendOnce(ctx context.Context) error {
	conn, ctx, done, err := a.link.Leader(ctx)
	if err != nil {
		return err
	}
	defer done()
	stream, err := peer.NewUpkeepServiceClient(conn).Attend(ctx)
	if err != nil {
		return err
	}
	for response := new(peer.AttendResponse); ; {
		_ = stream.Send(a.obey(ctx, response)) // Recv gives the cause
		switch response, err = stream.Recv(); {
		case err != nil:
			return err
		case response.Dismissed:
			return ErrDismissed
		case response.Restart:
			return ErrRestart
		}
	}
}

// obey acts on a response, and returns how the daemon stands afterwards.
func (a *attendant) obey(ctx context.Context, response *peer.AttendResponse) *peer.AttendRequest {
	if roster := response.Roster; roster != nil {
		if err := errors.Join(a.creds.Adopt(roster), a.link.SetControllers(roster.Controllers)); err != nil {
			a.log.Error("cannot keep the roster", "error", err)
		}
	}
	if response.Certificate != nil {
		if err := a.creds.Renew(response.Certificate); err != nil {
			a.log.Error("the certificate will expire", "at", a.creds.Expiry(), "error", err)
		} else {
			a.log.Info("renewed the certificate", "until", a.creds.Expiry())
		}
	}
	daemon := &rpc.Daemon{
		Instance: a.instance, Running: release.Program(), StartTime: a.started, CertificateExpireTime: timestamppb.New(a.creds.Expiry()),
	}
	if response.Inspection != 0 {
		var err error
		if daemon.Installed, err = inspect(ctx); err != nil {
			daemon.InspectionError = err.Error()
		}
	}
	return &peer.AttendRequest{Daemon: daemon, RosterRevision: a.creds.Roster().Revision, Inspection: response.Inspection}
}
