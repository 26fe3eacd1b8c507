package hosts

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

// attendee is one daemon's stream.
type attendee struct {
	register *Register
	member   auth.Enrolment
	stream   peer.UpkeepService_AttendServer
	bell     chan struct{}
	left     chan struct{}

	// Guarded by register.mu.
	said, inspected *peer.AttendRequest // its latest word, and its latest that answers an inspection
	orders          *peer.AttendResponse
	roster          *auth.Roster // as last sent
	clusterVersion  uint32       // that its program has been checked against
	certified       time.Time
}

func (a *attendee) wake() {
	select {
	case a.bell <- struct{}{}:
	default:
	}
}

func (a *attendee) serve(ctx context.Context) error {
	r := a.register
	if err := a.receive(); err != nil {
		return err
	}
	r.mu.Lock()
	r.attendees[a] = true
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.attendees, a)
		close(a.left)
		r.announce()
	}()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { // Recv can block until this function returns
		for ctx.Err() == nil {
			if err := a.receive(); err != nil {
				cancel(status.Errorf(codes.Unavailable, "the daemon has left: %v", err))
			}
		}
	}()
	for a.wake(); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-a.bell:
		}
		if ctx.Err() != nil {
			continue // a leader that is no more must send no roster
		}
		news, err := a.news()
		if err == nil && proto.Size(news) > 0 {
			err = a.stream.Send(news)
		}
		if err != nil {
			return err
		}
	}
}

func (a *attendee) receive() error {
	request, err := a.stream.Recv()
	if err != nil {
		return err
	}
	daemon := request.Daemon
	if daemon.GetInstance() == "" || daemon.Running == nil || proto.Size(request) > 8*limits.Label {
		return status.Error(codes.InvalidArgument, "a daemon must give its instance and its program, briefly")
	}
	daemon.Name = a.member.Name
	for role, certified := range Roles {
		if certified == a.member.Role {
			daemon.Role = role
		}
	}
	r := a.register
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.said = request; request.Inspection != 0 {
		a.inspected = request
		a.said = proto.CloneOf(request)
		a.said.Daemon.Installed, a.said.Daemon.InspectionError = nil, ""
		r.announce()
	}
	return nil
}

// news takes what the daemon is to be sent next.
func (a *attendee) news() (news *peer.AttendResponse, err error) {
	r := a.register
	view, _ := r.term.State()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := release.Check(a.said.Daemon.Running, view.ClusterVersion()); err != nil {
		r.service.log.Warn("turned a daemon away", "name", a.member.Name, "error", err)
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	if err := r.roster.Admits(a.member); err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	news, a.orders, a.clusterVersion = a.orders, new(peer.AttendResponse), view.ClusterVersion()
	if a.roster != r.roster {
		news.Roster, a.roster = r.roster, r.roster
	}
	if a.needsCertificate(view) {
		a.certified = time.Now()
		news.Certificate, err = r.service.authority.Certify(a.member, view.Config().CertificateLifetime.AsDuration())
	}
	return news, err
}

// needsCertificate reports whether half of the lifetime is left, or more than the document now allows.
// A daemon that cannot save one is offered it again after a hundredth of the lifetime.
func (a *attendee) needsCertificate(view *fsm.State) bool {
	lifetime := view.Config().CertificateLifetime.AsDuration()
	left := time.Until(a.said.Daemon.CertificateExpireTime.AsTime())
	return (left < lifetime/2 || left > lifetime+lifetime/10) && time.Since(a.certified) > lifetime/100
}
